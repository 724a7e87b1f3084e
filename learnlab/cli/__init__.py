"""The commands. This is the only code that knows Hydra; it imports JAX only once there is work to do."""

from learnlab.moved import keep_old_modules

keep_old_modules(__name__)
