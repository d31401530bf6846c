"""Ways to run a model and measure its layers. Nothing above them knows which is in use."""
