"""Variance-reduced methods for a finite sum."""

from learnlab.moved import keep_old_names

keep_old_names(__name__)
