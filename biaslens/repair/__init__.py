"""The training recipe, and last-layer refits."""
