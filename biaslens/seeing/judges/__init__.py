"""The vision-language models that can serve as the judge."""
