"""Result types, shared type aliases, the run folder, errors and statistics."""
