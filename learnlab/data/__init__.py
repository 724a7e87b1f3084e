"""Datasets: reading, splitting and normalizing examples, on the host."""
