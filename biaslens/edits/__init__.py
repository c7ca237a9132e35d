"""Subject masks, counterfactual generators, and the measures of an edit's quality."""
