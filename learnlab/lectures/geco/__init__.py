"""Greedy training of a polynomial network."""
