"""Encoders, the embedding cache, nearest neighbours, near-duplicates and the caption bank."""
