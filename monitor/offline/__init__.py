"""What commands work out from files or stored history, without a daemon."""
