"""One pass over the pool: decode, embed, score."""
