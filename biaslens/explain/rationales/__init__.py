"""`rationales`: a model's attributions against those of annotator groups."""
