"""Compare two runs: what became of each slice, and whether the newer model is worse anywhere."""
