"""Split the rows, cross-validate, and score a model against its baselines."""
