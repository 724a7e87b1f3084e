"""Public datasets, and their downloads."""
