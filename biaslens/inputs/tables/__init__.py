"""Tables of any format, as people save them."""
