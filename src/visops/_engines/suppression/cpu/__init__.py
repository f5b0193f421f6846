"""Greedy suppression on the CPU. `classes.py` holds the kernels, and `greedy.py` the search within a class."""
