"""Tables in; pictures and text out. Nothing here trains."""

from learnlab.moved import keep_old_modules

keep_old_modules(__name__)
