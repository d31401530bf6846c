"""The reads that every replica repeats, each for all streams at once."""
