"""Pools, tables and images: all checking of what users bring."""
