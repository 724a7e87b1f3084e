"""Regularizers, one a file. interfaces.Regularizer describes their slots."""
