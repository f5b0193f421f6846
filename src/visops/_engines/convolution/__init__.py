"""Convolutions that sample their input in a way of their own."""
