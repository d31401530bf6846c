"""An eager PyTorch module, measured through hooks."""
