"""Sources, and the formats of their records."""
