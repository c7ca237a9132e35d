"""Which images show a phrase: vectors rank them all, and a vision-language model looks at a few."""
