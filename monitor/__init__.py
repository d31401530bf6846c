"""Drift Monitor: label-free drift detection from BatchNorm statistics, and model swaps."""
