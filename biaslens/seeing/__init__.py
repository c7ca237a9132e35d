"""Which images show a thing: vectors rank them all, and a vision-language model looks at a few."""
