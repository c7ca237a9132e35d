"""Add attributes to images that lack them, by any generator."""
