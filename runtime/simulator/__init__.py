"""A simulated site that stands in for hardware in the demo, the tests and the benchmarks."""
