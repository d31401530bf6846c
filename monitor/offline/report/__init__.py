"""One self-contained HTML file about an alert, a time range or some files."""
