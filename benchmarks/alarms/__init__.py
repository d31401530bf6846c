"""False alarms, detection and the method's own experiments. See docs/benchmarks/alarms.md."""
