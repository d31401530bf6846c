"""What the worker and the controller share: a stream's adapters, leases, clock and retries."""
