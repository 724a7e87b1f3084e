"""Nesterov's method and accelerated SGD."""

from learnlab.moved import keep_old_names

keep_old_names(__name__)
