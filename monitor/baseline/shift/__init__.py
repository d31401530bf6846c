"""Tests of whether a window has shifted from the reference."""
