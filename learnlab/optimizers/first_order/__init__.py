"""Gradient descent, momentum, and any optimizer of optax by name."""
