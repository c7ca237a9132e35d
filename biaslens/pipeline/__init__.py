"""One pass over a pool, in this process or on Ray, ending in `Records`."""
