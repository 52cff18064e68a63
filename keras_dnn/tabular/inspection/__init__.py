"""Look into a model and its data: importance, attributions, intervals, drift and leakage."""
