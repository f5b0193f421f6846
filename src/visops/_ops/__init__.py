"""The operator families, one folder each."""
