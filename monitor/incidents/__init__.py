"""Diagnosing an alert or some files, and writing reports of them."""
