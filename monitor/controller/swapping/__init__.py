"""Bringing events to the swap machine, and carrying out its effects."""
