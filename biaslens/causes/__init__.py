"""Counterfactual pairs, the effects that they show, and the verdicts."""
