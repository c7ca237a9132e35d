"""Encoders, the embedding cache, nearest neighbours and the caption bank."""
