"""Questions put to a scan: queries, and the search for causes."""
