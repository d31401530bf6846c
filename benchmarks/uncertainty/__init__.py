"""Uncertainty methods compared on images, on real regression data and on toy problems."""
