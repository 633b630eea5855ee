"""The simulated insurance claims process used by the demo, the tests and the benchmarks."""
