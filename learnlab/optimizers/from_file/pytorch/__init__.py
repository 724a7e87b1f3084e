"""A PyTorch optimizer, in the training loop that it was written for."""
