import numpy as np
import pytest
from scipy.special import expit


class Logistic:
    """An L2-regularized logistic loss in five dimensions, with its constants."""

    mu = 0.05

    def __init__(self):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(40, 5))
        self.rows = x * np.sign(x[:, :1] + rng.normal(size=(40, 1)))
        self.smoothness = np.linalg.norm(x, 2) ** 2 / 160 + self.mu
        self.start, self.minimizer = rng.normal(size=5), np.zeros(5)
        for _ in range(20):
            self.minimizer -= np.linalg.solve(self.hessian(self.minimizer), self.gradient(self.minimizer))

    def value(self, w):
        return np.logaddexp(0, -self.rows @ w).mean() + self.mu / 2 * w @ w

    def gap(self, w):
        return self.value(w) - self.value(self.minimizer)

    def gradient(self, w):
        return self.mu * w - expit(-self.rows @ w) @ self.rows / 40

    def hessian(self, w):
        p = expit(self.rows @ w)
        return self.rows.T * (p * (1 - p)) @ self.rows / 40 + self.mu * np.eye(5)

    def hessian_product(self, w, u):
        return self.hessian(w) @ u


@pytest.fixture(scope="session")
def logistic():
    return Logistic()
