"""Greedy suppression of any kind of box."""
