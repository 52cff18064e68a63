"""Someone else's Keras model: check that it is a chain of known layers, and rebuild it in NumPy."""
