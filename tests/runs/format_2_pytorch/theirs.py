from torch.optim import AdamW  # noqa: F401
