"""Greedy training of a polynomial network."""

from learnlab.moved import keep_old_names

keep_old_names(__name__)
