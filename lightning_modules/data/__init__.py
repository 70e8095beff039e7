"""Training data in which every batch is a function of the seed and the step."""
