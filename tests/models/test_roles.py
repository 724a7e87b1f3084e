"""Parameters' roles and axes, and the optimizers that read them."""

import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx, traverse_util
from support import OWN, TINY_MODEL, trial_of, write_words

import learnlab
from learnlab.errors import Refusal
from learnlab.interfaces import Role
from learnlab.models.roles import layer_roles

VECTOR = Role("vector")


def roles_of(line):
    return traverse_util.flatten_dict(trial_of(line).problem.roles(), sep=None)


def names(line):
    return {"/".join(map(str, path)): role.name for path, role in roles_of(line).items() if role.is_matrix}


def test_the_built_in_models():
    assert names("model.hidden=[10,10]") == {
        f"layers/{n}/kernel": name for n, name in enumerate(["hidden", "hidden", "head"])
    }
    assert names("model=linear") == {"output/kernel": "head"}
    assert [path for path, name in names("model=resnet").items() if name != "hidden"] == ["output/kernel"]
    assert roles_of("model=cnn")["convolutions", 0, "kernel"] == Role("hidden", (0, 1, 2), (3,))
    write_words("a.txt")
    tied = names(f"dataset=corpus dataset.path=a.txt {TINY_MODEL}")
    assert [tied.pop(f"{name}/embedding") for name in ("inputs", "positions")] == ["embedding"] * 2
    assert list(tied.values()) == ["hidden"] * 4
    assert names("model=transformer")["output/kernel"] == "head"


@pytest.mark.parametrize("model", ["mlp", "cnn", "resnet", "polynomial", "transformer"])
def test_a_built_in_models_axes_are_those_with_which_stored_runs_were_trained(model):
    assert roles_of(f"model={model}") == jax.tree.map(
        Role.without_layer,
        roles_of(f"model={model}"),
        traverse_util.flatten_dict(trial_of(f"model={model}").problem.parameter_shapes()),
    )


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (lambda r: nnx.LinearGeneral((2, 3), (4, 5), axis=(-2, -1), rngs=r), (2, 3)),
        (lambda r: nnx.Einsum("...d,hdk->...hk", (4, 6, 5), (4, 5), rngs=r), (6,)),
        (lambda r: nnx.Einsum("bhk,dhk->bd", (7, 2, 3), rngs=r), (2, 3)),
        (lambda r: nnx.Conv(2, 5, 3, padding="VALID", rngs=r), (3, 2)),
        (lambda r: nnx.ConvTranspose(2, 5, 1, transpose_kernel=True, rngs=r), (1, 2)),
    ],
)
def test_a_kernel_as_a_matrix_is_its_layers_jacobian(make, inputs):
    layer = make(nnx.Rngs(0))
    roles, kernel = layer_roles(layer).roles, layer.kernel[...]
    matrix = roles["kernel",].as_matrices(kernel)
    jacobian = jax.jacobian(lambda x: layer(x.reshape(1, *inputs)).ravel())(jnp.zeros(np.prod(inputs)))
    np.testing.assert_allclose(matrix, jacobian.T, atol=1e-6)
    np.testing.assert_array_equal(roles["kernel",].from_matrices(matrix, kernel.shape), kernel)
    assert roles.get(("bias",), VECTOR) == VECTOR


class Block(nnx.Module):
    def __init__(self, rngs):
        self.attention = nnx.MultiHeadAttention(2, 6, rngs=rngs)
        self.norm, self.gain = nnx.LayerNorm(6, rngs=rngs), nnx.Param(jnp.ones(6))
        self.experts = nnx.Einsum("bed,edh->beh", (4, 6, 8), rngs=rngs)


def test_stacked_layers_recurrent_cells_and_bare_arrays():
    module = nnx.Dict(
        blocks=nnx.vmap(lambda key: Block(nnx.Rngs(key)))(jax.random.split(jax.random.key(0), 3)),
        cell=nnx.OptimizedLSTMCell(6, 5, rngs=nnx.Rngs(0)),
        token=nnx.Param(jnp.zeros((1, 1, 6))),
        bare=nnx.Param(jnp.zeros((3, 6))),
        positions=nnx.Param(jnp.zeros((3, 6)), role="embedding"),
        transposed=nnx.Param(jnp.zeros((3, 6)), input_axes=(1,), output_axes=(0,)),
    )
    found = layer_roles(module)
    matrices = {
        "/".join(path): role.matrix_shape(found.shapes[path])
        for path, role in found.roles.items()
        if role.is_matrix
    }
    assert matrices == {
        **{f"blocks/attention/{name}/kernel": (3, 6, 6) for name in ("query", "key", "value", "out")},
        "blocks/experts/kernel": (3, 4, 6, 8),
        "cell/dense_i/kernel": (6, 20),
        "cell/dense_h/kernel": (5, 20),
        "bare": (3, 6),
        "positions": (3, 6),
        "transposed": (6, 3),
    }
    assert found.roles["positions",].name == "embedding"


@pytest.mark.parametrize(
    ("metadata", "message"), [({"role": "tail"}, "The roles are"), ({"input_axes": (1,)}, "all different")]
)
def test_a_wrong_declaration_is_refused(metadata, message):
    with pytest.raises(Refusal, match=f"parameter w, of shape .*{message}"):
        layer_roles(nnx.Dict(w=nnx.Param(jnp.zeros((2, 3)), **metadata)))


@pytest.mark.long
@pytest.mark.parametrize(
    "keys",
    [
        "optimizer=muon optimizer.weight_decay=0.5 optimizer.matrices=hidden",
        "optimizer=soap optimizer.frequency=2 optimizer.weight_decay=0.5 optimizer.spare_vectors=true",
        "optimizer=shampoo",
        "optimizer=adamw optimizer.weight_decay=5 optimizer.spare_vectors=true",
        "optimizer=sgd regularizer=l2 regularizer.l2.weight=0.5 regularizer.l2.spare_vectors=true",
    ],
)
def test_stacked_multi_head_attention_trains_as_plain_linear_layers_do(train, keys):
    line = f"{OWN} model=attending {keys} train.steps=4 train.precision=float64 dataset.limit=256"
    stacked, plain = (train(f"{line} model.plain={plain}") for plain in ("false", "true"))
    for layer, own in plain.params["layers"].items():
        for name, arrays in own.items():
            for kind, array in arrays.items():
                found = stacked.params["layers"][name][kind][int(layer)]
                np.testing.assert_allclose(found.reshape(array.shape), array, atol=1e-5)
    assert stacked.results["train_loss"] == pytest.approx(plain.results["train_loss"], rel=1e-5)


@pytest.mark.long
def test_a_stored_run_goes_on_with_the_axes_that_it_was_trained_with(monkeypatch):
    """Version 0.1 wrote this folder, with Muon on `own_attention.py`. Never remake or edit either."""
    tests = Path(__file__).parents[1]
    monkeypatch.syspath_prepend(tests / "own")
    stored = shutil.copytree(tests / "runs/format_1_attention", Path("stored"))
    run = learnlab.resume(stored / "run", steps=4, trust=True, quiet=True)
    assert run.results == pytest.approx(json.loads((stored / "longer.json").read_text()), rel=1e-3)
