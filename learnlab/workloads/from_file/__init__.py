"""`workload=FILE.py`: a user's model, batches, loss and metrics, in JAX or PyTorch."""
