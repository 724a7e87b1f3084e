"""Compiles and runs groups of trials. It knows the interfaces, and names no method."""
