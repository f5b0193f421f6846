"""One module per family, with any of `WORKLOADS`, `SWEEP` and `GROWTH`."""
