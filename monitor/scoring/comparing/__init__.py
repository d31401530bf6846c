"""Estimating and comparing models' accuracy on the same unlabelled inputs."""
