"""Verdicts and speed-ups for runs that were made elsewhere, from a table of their results."""
