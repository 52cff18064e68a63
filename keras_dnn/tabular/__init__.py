"""From a table to a model: file → typed table → encoded matrix → members → model file."""
