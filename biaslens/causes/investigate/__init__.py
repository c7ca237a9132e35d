"""`investigate`: form, test and revise hypotheses about one class."""
