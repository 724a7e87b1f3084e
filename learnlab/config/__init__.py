"""Overrides in, a checked plain config out. This is the one adapter to Hydra."""
