"""One module per record format. Each turns bytes into a `Content`, or raises `BadRecord`."""
