"""PSGD Kron (Li, 2018), from the package psgd-jax 0.2.9, with its own schedule of preconditioner updates."""

import importlib
import sys

import optax

sys.modules.setdefault("optax._src.clipping", optax)  # the package imports it, and optax has moved it
package = importlib.import_module("psgd_jax.kron")

LARGEST_FACTOR = 255  # so the vocabulary of 256 bytes has a diagonal factor, as a large model's has


def kron(learning_rate=0.001, b1=0.9, weight_decay=0.01, rate=0.1):
    """`rate` is the preconditioner's learning rate.

    This is the package's `kron`. That branches on `b1` and `weight_decay`, and would compile for each value.
    """
    return optax.chain(
        optax.ema(b1),
        package.scale_by_kron(b1=0, preconditioner_lr=rate, max_size_triangular=LARGEST_FACTOR),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(learning_rate),
    )


SEARCH = {"rate": {"low": 0.03, "high": 0.5}}
