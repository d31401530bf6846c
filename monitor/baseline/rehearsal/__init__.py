"""Shifts that calibration plays on a labelled reference, to learn how a model fails."""
