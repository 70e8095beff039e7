"""What `init` writes: a first experiment file, from a guess at the user's data."""
