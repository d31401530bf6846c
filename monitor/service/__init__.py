"""The work of the daemon, written against the protocols in `ports`."""
