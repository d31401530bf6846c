"""The commands, a module to a subject."""
