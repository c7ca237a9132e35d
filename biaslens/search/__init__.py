"""Text and image queries, and the Optuna search over combinations of attributes."""
