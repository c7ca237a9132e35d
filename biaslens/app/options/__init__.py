"""Each command's options, declared once. See `core/arguments.py` for how."""
