"""The search page's server."""
