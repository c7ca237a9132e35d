"""Image files and subject masks."""
