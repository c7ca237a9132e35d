"""The names and figures of the slices that passed."""
