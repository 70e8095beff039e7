"""Sources, tokenizers and the task catalogue."""
