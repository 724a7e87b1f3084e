"""Generalization bounds: Rademacher complexity, margins and PAC-Bayes."""
