"""Imitating a shift on the reference, and teaching a model to see through it."""
