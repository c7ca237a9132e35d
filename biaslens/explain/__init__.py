"""Saliency, interventions, groups, rationales, training and repair."""
