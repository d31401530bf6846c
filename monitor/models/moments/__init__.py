"""From the inputs of layers to standardised moments, whichever backend ran them."""
