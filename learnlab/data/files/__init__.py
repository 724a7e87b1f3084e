"""Readers of users' files, and the encoding of their columns and words."""
