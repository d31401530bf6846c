"""The running process: wiring adapters to the service, threads, signals and shutdown."""
