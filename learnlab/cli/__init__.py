"""The commands. This is the only code that knows Hydra; it imports JAX only once there is work to do."""
