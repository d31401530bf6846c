"""Single samples of stored windows: read again, shown to people, and labelled by them."""
