"""The vocabulary that every other package shares: plain values, no I/O."""
