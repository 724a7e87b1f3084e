"""A Gaussian process for one search's loss as a function of its hyperparameters.

It is scikit-learn's, with a Matérn kernel that has a length scale for each hyperparameter. A search has too
few runs to determine those, so they get log-normal priors. Good settings lie along ridges: the best learning
rate falls with more momentum, for one. So the kernel sees the learning rate less a fitted multiple of each
other hyperparameter. `scripts/benchmark/tuners.py` measures the result.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from learnlab.studies.search import LEARNING_RATE, Candidate, Choices, Range, Space, primary_keys

# The priors' medians. A length is a share of a range, and a variance is that of the standardized losses.
PRIMARY_LENGTH, SECONDARY_LENGTH, SIGNAL_VARIANCE, NOISE_VARIANCE = 0.35, 0.9, 1.5, 0.005
PRIOR_DEVIATION = 0.9  # of their logarithms
SLOPE_DEVIATION = 0.5  # of the normal prior on each ridge's slope
SLOPE_NOISE_VARIANCE = 0.02  # that is assumed while the slopes are fitted
CURVATURE = 12.0  # over the number of runs: of the prior mean, which is least mid-way in each secondary range
UNTRIED_QUANTILE = 0.8  # of the losses: what is expected far from every run
LINEAR_QUANTILE = 0.5  # of the losses: worse ones are modelled by their logarithm
FAILURE_MARGIN = 0.3  # by which a failed run is worse than the worst sound one, on that scale
SAMPLES = 256


class Surrogate:
    """Predictions are on a standardized, logarithmic scale. A loss of NaN is a failed run's."""

    def __init__(self, space: Space, candidates: Sequence[Candidate], losses: np.ndarray) -> None:
        from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

        self._space, primary = space, primary_keys(space)
        columns = [(key, span) for key, span in space.items() for _ in getattr(span, "choices", [key])]
        self._keys, self._least = [key for key, _ in columns], np.nanmin(losses)
        is_primary = np.array([key in primary for key, _ in columns])
        self._is_curved = ~is_primary & [not isinstance(span, Choices) for _, span in columns]

        excess, self._unit = losses - self._least, _unit(losses[np.isfinite(losses)])
        logarithms = np.log1p(excess / self._unit)
        logarithms = np.nan_to_num(logarithms, nan=np.nanmax(logarithms) + FAILURE_MARGIN)
        self._deviation = logarithms.std() or 1.0
        self._level = np.quantile(logarithms, UNTRIED_QUANTILE) / self._deviation

        lengths = np.where(is_primary, PRIMARY_LENGTH, SECONDARY_LENGTH)
        kernel = ConstantKernel(SIGNAL_VARIANCE) * Matern(lengths, nu=2.5) + WhiteKernel(NOISE_VARIANCE)
        self._is_rate = np.array([key == LEARNING_RATE and isinstance(span, Range) for key, span in columns])
        self._inputs, self._curvature = self.encode(candidates), CURVATURE / len(candidates)
        self._residuals = logarithms / self._deviation - self._prior_mean(self._inputs)
        self._slopes = self._most_probable_slopes(kernel.k1)
        secondary = [key for (key, _), is_curved in zip(columns, self._is_curved, strict=True) if is_curved]
        # How far the best learning rate moves with each of these, both in shares of their ranges.
        self.slopes = dict(zip(secondary, self._slopes, strict=True))
        self._fit(kernel, _most_probable)

    def encode(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """A row a candidate: its share of each range, and a one-hot vector for each choice."""
        columns = []
        for key, span in self._space.items():
            values = [candidate[key] for candidate in candidates]
            if isinstance(span, Choices):
                columns += [[0.5 * (value == choice) for value in values] for choice in span.choices]
            else:
                columns.append(span.share(np.array(values, float)))
        return np.column_stack(columns)

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and standard deviation of the expected loss."""
        mean, deviation = self._process.predict(self._sheared(inputs, self._slopes), return_std=True)
        variance = deviation**2 - self._process.kernel_.k2.noise_level
        return mean + self._prior_mean(inputs), np.sqrt(variance.clip(0))

    def effective_rates(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """Their learning rates as shares of the range, less what their other hyperparameters account for."""
        return self._sheared(self.encode(candidates), self._slopes) @ self._is_rate

    def assume_tried(self, inputs: np.ndarray) -> None:
        """Take the predictions there as observed, so that a batch does not try one place twice."""
        self._residuals = np.concatenate(
            [self._residuals, self._process.predict(self._sheared(inputs, self._slopes))]
        )
        self._inputs = np.concatenate([self._inputs, inputs])
        self._fit(self._process.kernel_, None)

    def expected_regret(self, inputs: np.ndarray, rng: np.random.Generator) -> float:
        """The posterior mean of the first row's loss less the best row's, in the loss's own units."""
        mean, covariance = self._process.predict(self._sheared(inputs, self._slopes), return_cov=True)
        covariance -= (self._process.kernel_.k2.noise_level - 1e-8) * np.eye(len(inputs))
        draws = rng.multivariate_normal(mean, covariance, SAMPLES, method="cholesky")
        excess = self._unit * np.expm1((draws + self._prior_mean(inputs)) * self._deviation)
        return float(np.mean(excess[:, 0] - excess.min(axis=1)))

    def profile(self, key: str, values: Sequence[Any], others: Sequence[Candidate]) -> np.ndarray:
        """The loss at each value of one hyperparameter, with the rest as in the best of `others` there.

        The three rows are the posterior median and the ends of its 95% credible interval.
        """
        inputs, columns = self.encode(others), [own == key for own in self._keys]
        grid = np.repeat(inputs[None], len(values), axis=0)
        grid[:, :, columns] = self.encode([others[0] | {key: value} for value in values])[:, None, columns]
        mean, deviation = self.predict(grid.reshape(-1, inputs.shape[1]))
        ends = (mean + np.outer([0, -1.96, 1.96], deviation)).reshape(3, len(values), len(others))
        # By the upper end, since the mean can dip far from every run.
        logarithms = ends[:, range(len(values)), ends[2].argmin(axis=1)] * self._deviation
        return self._least + self._unit * np.expm1(logarithms)

    def _prior_mean(self, inputs: np.ndarray) -> np.ndarray:
        return self._level + self._curvature * np.minimum((inputs[:, self._is_curved] - 0.5) ** 2, 1).sum(
            axis=1
        )

    def _sheared(self, inputs: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return inputs - np.outer(inputs[:, self._is_curved] @ slopes, self._is_rate)

    def _most_probable_slopes(self, kernel: Any) -> np.ndarray:
        noise, flat = SLOPE_NOISE_VARIANCE * np.eye(len(self._inputs)), np.zeros(self._is_curved.sum())

        def negative_log_posterior(slopes: np.ndarray) -> float:
            factor = np.linalg.cholesky(kernel(self._sheared(self._inputs, slopes)) + noise)
            whitened = scipy.linalg.solve_triangular(factor, self._residuals, lower=True)
            prior = slopes @ slopes / SLOPE_DEVIATION**2
            return float((whitened @ whitened + prior) / 2 + np.log(factor.diagonal()).sum())

        if not (self._is_rate.any() and flat.size):
            return flat
        return scipy.optimize.minimize(
            negative_log_posterior, flat, method="L-BFGS-B", options={"maxiter": 5}
        ).x

    def _fit(self, kernel: Any, optimizer: Callable[..., Any] | None) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessRegressor

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of a value at its bound
            self._process = GaussianProcessRegressor(kernel, optimizer=optimizer)
            self._process.fit(self._sheared(self._inputs, self._slopes), self._residuals)


def _unit(losses: np.ndarray) -> float:
    """The excess over the least loss up to which the model's scale is nearly linear."""
    best = losses.min()
    if not len(gaps := losses[losses > best] - best):
        return 1e-12
    usual = max(np.quantile(losses, LINEAR_QUANTILE) - best, gaps.min())
    return float(min(usual, abs(best) or usual))


def _most_probable(objective: Callable[..., Any], start: np.ndarray, bounds: Any) -> tuple[np.ndarray, float]:
    """The kernel's log-parameters of greatest posterior density, under normal priors centred on `start`."""

    def with_prior(theta: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), distance = objective(theta), (theta - start) / PRIOR_DEVIATION
        return value + distance @ distance / 2, gradient + distance / PRIOR_DEVIATION

    found = scipy.optimize.minimize(with_prior, start, jac=True, bounds=bounds, options={"ftol": 1e-4})
    return found.x, found.fun
