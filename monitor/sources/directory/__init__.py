"""A watched directory."""
