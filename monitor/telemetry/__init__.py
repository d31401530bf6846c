"""What the daemon says about itself: metrics, logs and signs of life."""
