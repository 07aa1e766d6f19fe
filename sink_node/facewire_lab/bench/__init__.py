"""Benchmarks. Each is a module whose `run` returns the rows of a table."""
