"""From configs to run folders, and from run folders back into Python."""

from learnlab.moved import keep_old_modules

keep_old_modules(__name__)
