"""Which candidates differ from their class, with family-wise error control."""
