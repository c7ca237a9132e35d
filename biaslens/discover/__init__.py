"""Propose slices, test them and name them."""
