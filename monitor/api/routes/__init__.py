"""The routes, a module to a subject."""
