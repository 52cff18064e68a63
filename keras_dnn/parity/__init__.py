"""Compare two traces, and prove our own network equal in NumPy and in Keras."""
