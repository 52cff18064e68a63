"""Depth is a hyperparameter: compare networks by cross-validation."""
