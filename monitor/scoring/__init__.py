"""A model with its baseline and estimator: from samples to scores."""
