"""Seeded measurements behind docs/benchmarks. Run each as `python -m benchmarks.NAME`."""
