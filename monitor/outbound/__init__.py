"""Calls to other systems that end on time and keep secrets out of their errors."""
