"""Methods that step. interfaces.Optimizer describes their contract."""

from learnlab.moved import keep_old_modules

keep_old_modules(__name__)
