import jax.numpy as jnp


def penalty(model, x, y, key, weight=0.01):
    features = model.features(x)
    covariance = jnp.cov(features.reshape(-1, features.shape[-1]), rowvar=False, bias=True)
    return weight * (jnp.sum(covariance**2) - jnp.sum(jnp.diag(covariance) ** 2)) / 2
