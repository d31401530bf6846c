"""The HTTP API, the probes, the metrics and the dashboard."""
