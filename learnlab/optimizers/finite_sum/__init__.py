"""Variance-reduced methods for a finite sum."""
