"""What exported graphs share, whichever runtime runs them."""
