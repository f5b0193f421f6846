"""visops beside its peers. Run ``python -m benchmarks --help``; docs/benchmarks.md gives the method."""
