"""Real sink and sensor processes and a simulated node, for the demo, the benchmarks and the tests."""
