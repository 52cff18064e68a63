"""The members: their defaults, their training, their weights and calibration, and the linear part."""
