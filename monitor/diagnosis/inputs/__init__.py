"""The plain properties of each form of input, and what their movements mean."""
