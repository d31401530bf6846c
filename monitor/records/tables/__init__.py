"""Tables: rows of named features, or of text."""
