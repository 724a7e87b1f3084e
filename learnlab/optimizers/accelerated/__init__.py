"""Nesterov's method and accelerated SGD."""
