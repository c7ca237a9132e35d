"""Subject masks, counterfactual generators, their measures, and the verdict rules."""
