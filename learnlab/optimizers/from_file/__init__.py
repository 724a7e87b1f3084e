"""`optimizer=FILE.py`: an optax function or a PyTorch optimizer, as its author wrote it."""
