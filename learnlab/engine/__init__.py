"""Compiles and runs groups of trials. It knows the interfaces, and names no method."""

from learnlab.moved import keep_old_modules

keep_old_modules(__name__)
