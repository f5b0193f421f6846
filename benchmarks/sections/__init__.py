"""The parts of the benchmark. Each has `run(options, page)`, which yields its Markdown tables by name."""
