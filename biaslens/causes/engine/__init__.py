"""From pairs of pictures to a verdict, whichever intervention made them."""
