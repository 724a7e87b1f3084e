"""Datasets: reading, splitting and normalizing examples, on the host."""

from learnlab.moved import keep_old_modules

keep_old_modules(__name__)
