"""Showing windows, estimates and labels to the rules."""
