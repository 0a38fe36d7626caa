"""The public NumPy functions. Each reads its arguments into an operation, and applies that."""
