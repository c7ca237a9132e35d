"""The public API, the command line and the demo."""
