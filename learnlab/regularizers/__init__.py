"""Regularizers, one a file. interfaces.Regularizer describes their slots."""

from learnlab.moved import keep_old_modules

keep_old_modules(__name__)
