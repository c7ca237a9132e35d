"""Find the slices of a run among other images."""
