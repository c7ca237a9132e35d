"""Candidate slices, made without a look at the scores."""
