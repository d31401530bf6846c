"""Deriving a model for inputs that no model fits, and keeping the derived models."""
