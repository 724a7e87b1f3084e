"""Hyperparameter search: the tuner, its search spaces and its surrogate model."""
