"""One example followed through a network, and short experiments."""
