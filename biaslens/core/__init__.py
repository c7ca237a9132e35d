"""Result types, the run folder, errors and statistics."""
