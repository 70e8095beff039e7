"""From a tidy table of results to statistics, and on to the terminal, CSV, Markdown, LaTeX and HTML."""
