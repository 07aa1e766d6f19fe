"""Experiments, benchmarks and the demo, all run on the production stages."""
