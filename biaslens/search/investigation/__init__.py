"""The loop that forms, tests and revises hypotheses."""
