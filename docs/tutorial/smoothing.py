import optax

SEARCH = {"amount": {"low": 0.01, "high": 0.7}}


def loss(logits, y, amount=0.1):
    return optax.softmax_cross_entropy(logits, (1 - amount) * y + amount / y.shape[-1])
