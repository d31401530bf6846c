"""Whether the daemon is watching, and how each stream stands."""
