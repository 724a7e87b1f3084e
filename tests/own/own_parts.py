"""Components as users write them. This folder is their --config-dir."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from sklearn.datasets import load_digits

from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.interfaces import Loss, Model
from learnlab.losses import Squared
from learnlab.regularizers.l2 import L2


class Counter(nnx.Variable):
    pass


class Layered(nnx.Module):
    def __init__(self, first, middle, rngs):
        self.first, self.middle, self.last = first, middle, nnx.Linear(8, 10, rngs=rngs)

    def __call__(self, x):
        return self.last(self.middle(jnp.tanh(self.first(x.reshape(len(x), -1)))))


class Recurrent(nnx.Module):
    def __init__(self, rngs):
        self.rnn, self.last = nnx.RNN(nnx.GRUCell(8, 8, rngs=rngs)), nnx.Linear(8, 10, rngs=rngs)

    def __call__(self, x):
        return self.last(self.rnn(x[..., 0]).mean(axis=1))


class Counting(nnx.Module):
    """A whole number and a plain Variable that change, and a bare array that does not."""

    def __init__(self, rngs):
        self.calls, self.mean = Counter(jnp.zeros((), jnp.int32)), nnx.Variable(jnp.zeros(8))
        self.signs, self.deterministic = jax.random.rademacher(rngs(), (8,), jnp.float32), False

    def __call__(self, x):
        self.seen = nnx.Intermediate(x)
        if not self.deterministic:
            self.calls[...] += 1
            self.mean[...] += jax.lax.stop_gradient(x.mean(axis=0) - self.mean[...]) / self.calls[...]
        return (x - self.mean[...]) * self.signs


class Told(Layered):
    """It is told its mode and given its streams in each call."""

    def __call__(self, x, mask=None, train=False, *, rngs):
        assert mask is None
        return self.last(self.middle(self.first(x.reshape(len(x), -1)), deterministic=not train, rngs=rngs))


class Hooked(Layered):
    def __call__(self, x, hook=None):
        return self.last(hook(self.first(x.reshape(len(x), -1))))


class Own(Model):
    kind: str
    rate: float = 0.25

    def module(self, schema, rngs):
        first = nnx.Linear(64, 8, rngs=rngs)
        return {
            "dropout": lambda: Layered(
                first, nnx.Dropout(self.rate, rngs=rngs) if self.rate else jnp.tanh, rngs
            ),
            "gru": lambda: Recurrent(rngs),
            "spectral": lambda: Layered(nnx.SpectralNorm(first, rngs=rngs), jnp.tanh, rngs),
            "batch_norm": lambda: Layered(first, nnx.BatchNorm(8, momentum=0.9, rngs=rngs), rngs),
            "counting": lambda: Layered(first, Counting(rngs), rngs),
            "told": lambda: Told(first, nnx.Dropout(self.rate), rngs),
            "hooked": lambda: Hooked(first, None, rngs),
            "sequential": lambda: nnx.Sequential(
                lambda x: x.reshape(len(x), -1), first, nnx.Dropout(self.rate), nnx.Linear(8, 10, rngs=rngs)
            ),
            "rounding": lambda: nnx.Sequential(
                lambda x: jnp.round(16 * x.reshape(len(x), -1)) / 16, first, nnx.Linear(8, 10, rngs=rngs)
            ),
            "narrow": lambda: nnx.Sequential(lambda x: x.reshape(len(x), -1), first),
        }[self.kind]()


class Arrays(Dataset):
    """The digits' whole numbers from 0 to 16, as a table."""

    dtype: str = "uint8"
    pixel_max: int | None = None
    labels: str = "plain"

    def read(self):
        x, y = load_digits(return_X_y=True)
        y = {
            "plain": y,
            "column": y[:, None],
            "one_hot": np.eye(10)[y],
            "deep": y[:, None, None],
            "few": y[1:],
        }
        return Stored(Split(x.astype(self.dtype), y[self.labels]), pixel_max=self.pixel_max)


class Elastic(L2):
    def penalty(self, params):
        return super().penalty(params) + 0.01 * optax.tree.norm(params, ord=1)


class SparingBiases(L2):
    def penalty(self, params):
        return self.weight / 2 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params) if leaf.ndim > 1)


class Ridge(L2):
    def penalty(self, params):
        return self.weight / 2 * sum(jnp.vdot(leaf, leaf) for leaf in jax.tree.leaves(params))


class Quartic(Squared):
    def __call__(self, scores, y):
        return super().__call__(scores, y) ** 2


class Broadcasting(Loss):
    def __call__(self, scores, y):
        return (scores - y) ** 2
