"""A classifier's outputs, matched to a pool's labels."""
