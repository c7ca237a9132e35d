"""Account for a slice's gap by exchanging parts of the picture with the rest of its class. No name is needed."""
