"""Deciding when to compare models, and comparing them."""
