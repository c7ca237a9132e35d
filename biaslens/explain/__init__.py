"""Saliency, interventions and rationales."""
