"""Shapes in plain PyTorch. Their coordinates lie along the last dimension, and the others broadcast."""
