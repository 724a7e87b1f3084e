"""Analyses of a stored run, one a file. They return data, which report/ draws."""
