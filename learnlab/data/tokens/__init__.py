"""Texts as tokens, for language models."""
