"""Sophia-H (Liu et al., 2023), from optax. It estimates the Hessian's diagonal in every tenth step."""

import optax


def sophia(learning_rate=0.001, b1=0.965, b2=0.99, weight_decay=0.01, gamma=0.01):
    return optax.contrib.sophia(learning_rate, b1, b2, weight_decay=weight_decay, gamma=gamma)


SEARCH = {"gamma": {"low": 0.003, "high": 0.3, "expands": ["low", "high"]}}
