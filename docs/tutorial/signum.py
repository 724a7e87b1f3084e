"""Signum (Bernstein et al., 2018): steps by the sign of the momentum."""

import optax


def signum(learning_rate, momentum=0.9):
    return optax.chain(optax.trace(momentum), optax.sign_sgd(learning_rate))
