"""A ridge or logistic regression, fitted on the host, as the parameters of a dense layer."""

import warnings

import numpy as np

from learnlab.interfaces import Params, Schema

PENALTIES = np.logspace(-3, 4, 15)  # on the summed squared errors; leaving one example out chooses among them


def linear_fit(x: np.ndarray, y: np.ndarray, schema: Schema) -> Params:
    """A class that these examples lack gets a very low score."""
    from sklearn.linear_model import LogisticRegression, RidgeCV

    x = x.reshape(len(x), -1)
    kernel, bias = np.zeros((x.shape[1], schema.outputs)), np.zeros(schema.outputs)
    if len(np.unique(y)) < 2:
        return {"kernel": kernel, "bias": bias}
    with warnings.catch_warnings(action="ignore"):  # a start need not have converged
        fit = (LogisticRegression(max_iter=300) if schema.classifies else RidgeCV(PENALTIES)).fit(x, y)
    columns = np.arange(1)
    if schema.task == "multiclass":
        bias[:] = -10
        bias[fit.classes_] = 0
        columns = fit.classes_[-len(fit.coef_) :]  # of two classes, only the second is scored
    kernel[:, columns], bias[columns] = np.atleast_2d(fit.coef_).T, fit.intercept_
    return {"kernel": kernel, "bias": bias}
