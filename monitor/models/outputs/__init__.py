"""What a network returns, read as predictions and their signals."""
