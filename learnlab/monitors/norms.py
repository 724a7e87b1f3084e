"""The norms of the gradient, of the next update and of the weights: in all, and layer by layer.

The gradient is the sample's, before any clipping. The update is the one that the optimizer would now make on
a batch from the sample. A layer's norm is over its arrays together, such as a kernel and its bias.
"""

from collections import defaultdict

import jax
import optax

from learnlab.interfaces import Metrics, Params, View
from learnlab.monitors.base import OnSample


class Norms(OnSample):
    def measure(self, view: View) -> Metrics:
        update = optax.tree.sub(view.stepped(), view.params)
        trees = {
            "gradient_norm": view.gradient(view.params),
            "update_norm": update,
            "weight_norm": view.params,
        }
        found: Metrics = {}
        for name, tree in trees.items():
            found[name] = optax.tree.norm(tree)
            found |= {
                f"{name}/{layer}": optax.tree.norm(own) for layer, own in _layers(tree).items() if layer
            }
        return found


def _layers(tree: Params) -> dict[str, list[jax.Array]]:
    layers = defaultdict(list)
    for path, leaf in jax.tree.leaves_with_path(tree):
        layers[jax.tree_util.keystr(path[:-1] or path, simple=True, separator=".")].append(leaf)
    return layers
