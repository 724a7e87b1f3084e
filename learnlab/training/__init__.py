"""From a config to a finished run folder: the checks, the training loop, and the verdict on its result."""
