"""The `speed` command: our training, decoding and sweeps, timed beside what stock libraries give."""
