"""Keeping tables bounded and baselines present."""
