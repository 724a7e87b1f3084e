"""AdamW with Nesterov momentum (Dozat, 2016), from optax."""

import optax


def nadamw(learning_rate=0.001, b1=0.9, b2=0.999, weight_decay=0.01):
    return optax.nadamw(learning_rate, b1, b2, weight_decay=weight_decay)
