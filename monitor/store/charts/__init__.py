"""Roll-ups, and the reads behind the dashboard and the metrics."""
