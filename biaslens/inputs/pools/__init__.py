"""Pools: images with their labels, from folders, tables and Python objects."""
