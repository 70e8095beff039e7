"""What a worker does: prepare, train, predict and score."""
