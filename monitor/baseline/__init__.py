"""What is learnt from a reference, and what it says of a window. Pure, like `drift`."""
