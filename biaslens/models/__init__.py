"""Classifiers behind one protocol, the captioner, and the check of a model against a run."""
