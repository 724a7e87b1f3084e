"""Models that fit in their own way. solver.Solver describes their contract."""
