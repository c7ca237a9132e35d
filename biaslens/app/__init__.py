"""`scan` and `Run`, the command line, the search page and the demo. It wires the other folders together."""
