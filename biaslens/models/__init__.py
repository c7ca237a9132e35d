"""Classifiers behind one protocol, the language model's endpoint, and the check of a model against a run."""
