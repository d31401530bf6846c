"""How a swap reaches the system that really serves: publishers and targets."""
