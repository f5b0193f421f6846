"""Other libraries' names and conventions, on visops' kernels."""
