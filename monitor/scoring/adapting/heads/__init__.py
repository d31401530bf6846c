"""Fitting the last dense layer afresh, to labels or to the clusters of the inputs."""
