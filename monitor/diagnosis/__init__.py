"""Saying in plain words what changed in the inputs, and what to do about it."""
