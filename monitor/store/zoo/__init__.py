"""What is stored of a stream's models."""
