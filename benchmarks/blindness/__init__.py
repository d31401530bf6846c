"""Ways for a daemon to go blind or stall, and what its health then says."""
