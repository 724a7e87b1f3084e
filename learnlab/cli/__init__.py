"""The commands. They import JAX only once there is work to do."""
