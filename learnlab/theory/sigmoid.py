"""A sigmoid network as a square network, to within a given error on inputs in [-1, 1].

Each sigmoid becomes a Chebyshev interpolant. One layer of squares doubles the degree at hand, through

    T_2j = 2 T_j^2 - 1;     T_2j+1 = 2 T_j T_j+1 - T_1;     pq = ((p + q)^2 - (p - q)^2) / 4

so degree k takes ceil(log2 k) layers. Outside [-1, 1] the result is useless: the polynomials explode.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import expit

from learnlab.errors import Refusal
from learnlab.theory.networks import Affine, Network, require_size

MAX_DEGREE = 511
LEAST_ERROR = 1e-12  # below this, float64's rounding in the squares would be the greater error


def interpolant(reach: float, error: float) -> np.ndarray:
    """Chebyshev coefficients, of the least odd degree, within `error` of sigmoid(reach z) on [-1, 1]."""
    if not error >= LEAST_ERROR:
        raise Refusal(
            f"Each sigmoid would need an error of {error:g}, below {LEAST_ERROR:g}. Allow more error."
        )
    for degree in range(1, MAX_DEGREE + 1, 2):
        coefficients = chebyshev.chebinterpolate(lambda z: expit(reach * z), degree)
        # The error is odd, and oscillates evenly in the angle.
        z = np.cos(np.linspace(0, np.pi / 2, 1000 + 32 * degree))
        if abs(chebyshev.chebval(z, coefficients) - expit(reach * z)).max() <= error:
            return coefficients
    raise Refusal(
        f"Weights of l1 norm {reach:g} need a degree above {MAX_DEGREE}. "
        "Allow more error, or train with regularizer=l1_ball."
    )


def chebyshev_network(coefficients: np.ndarray) -> Network:
    """The square network of one input that computes sum_j coefficients[j] T_j, of degree 1 or more."""
    degree, layers = len(coefficients) - 1, []
    # Row j gives T_j as an affine function of the latest layer's units, with the constant last.
    t = np.array([[0.0, 1.0], [1.0, 0.0]])
    while len(t) <= degree:
        top = min(degree, 2 * (len(t) - 1))
        units: list[np.ndarray] = []
        following = np.zeros((top + 1, top // 2 + 2 * ((top + 1) // 2) + 1))
        following[0, -1] = 1
        for n in range(1, top + 1):
            j, place = n // 2, len(units)
            if n % 2 == 0:
                units.append(t[j])
                following[n, [place, -1]] = 2, -1
            else:
                units += [t[j + 1] + t[j], t[j + 1] - t[j]]
                following[n, [place, place + 1]] = 1 / 4, -1 / 4
                if n > 1:
                    following[n] = 2 * following[n] - following[1]
        layers.append(Affine.from_rows(units))
        t = following
    return Network([*layers, Affine.from_rows([coefficients @ t])], "square")


def to_squares(network: Network, error: float) -> Network:
    """A square network whose outputs are within `error` of a sigmoid network's, for inputs in [-1, 1].

    With L the greatest l1 norm of a neuron's weights and bias, a sigmoid layer multiplies an earlier
    error by L / 4 at most, and the output layer by L.
    """
    if network.activation != "sigmoid":
        raise Refusal(f"Only a sigmoid network can be converted, not a {network.activation} one.")
    if not 0 < error < math.inf:
        raise Refusal(f"error={error} must be a positive number.")
    first, *later = network.layers
    if not later:
        return Network([first], "square")
    norm = np.max([1.0, *((abs(kernel).sum(axis=0) + abs(bias)).max() for kernel, bias in network.layers)])
    if not np.isfinite(norm):
        raise Refusal("The network's weights are not all finite.")
    reach, growth = norm * (1 + error), norm * np.sum((norm / 4) ** np.arange(len(later)))
    neuron = chebyshev_network(interpolant(reach, error / growth))
    hidden = [len(layer.kernel) * len(part.bias) for layer in later for part in neuron.layers[:-1]]
    require_size([len(first.kernel), *hidden, len(later[-1].bias)], "Allow more error, or use fewer neurons.")
    layers = [first]
    for layer in later:
        count = len(layer.kernel)
        copies = [
            Affine(np.kron(np.eye(count), kernel), np.tile(bias, count)) for kernel, bias in neuron.layers
        ]
        inputs = layers.pop()
        layers += [Affine(inputs.kernel / reach, inputs.bias / reach).then(copies[0]), *copies[1:]]
        layers.append(layers.pop().then(layer))
    return Network(layers, "square")
