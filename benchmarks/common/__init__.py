"""What the benchmarks share: images, corruptions, small networks and a cached zoo."""
