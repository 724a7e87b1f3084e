"""Methods that step. interfaces.Optimizer describes their contract."""
