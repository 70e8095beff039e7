"""Model families. Each owns how a pair is laid out, masked, scored and decoded."""
