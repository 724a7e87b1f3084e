"""Pretrained weights of the GPT-2 family, as `model=transformer` holds them. Only safetensors are read."""

import functools
from typing import Any, NamedTuple

import numpy as np

from learnlab.errors import Refusal
from learnlab.files import read_json
from learnlab.hub import extra, hub_file
from learnlab.interfaces import Params, Schema
from learnlab.memory import require_host_memory
from learnlab.models.transformer_layers import EPSILON

KEY = "model.pretrained"
MOST_PADDING = 1024  # rows that round an embedding up, as from 50,257 tokens to 50,304
# The settings in config.json that change the mathematics, each as this model has it.
_FORM = {
    "activation_function": "gelu_new",
    "layer_norm_epsilon": EPSILON,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
}


class Shape(NamedTuple):
    layers: int
    heads: int
    width: int


@functools.cache
def shape_of(source: str) -> Shape:
    config = read_json(hub_file(source, "config.json", KEY))
    kind = config.get("model_type") if isinstance(config, dict) else None
    if kind != "gpt2":
        raise Refusal(f"{KEY}={source} is a model of type {kind}, and only gpt2 can be loaded.")
    for name, ours in _FORM.items():
        if config.get(name, ours) != ours:
            raise Refusal(f"{KEY}={source} has {name}={config[name]}, and model=transformer has {ours}.")
    return Shape(config.get("n_layer", 12), config.get("n_head", 12), config.get("n_embd", 768))


def weights(source: str, shape: Shape, schema: Schema) -> Params:
    """The positions beyond the data's context are left out, and so are the rows that pad the vocabulary."""
    if not schema.next_token:
        raise Refusal(f"{KEY} is a language model. Train it on dataset=corpus or tiny_shakespeare.")
    for name, given, held in zip(shape._fields, shape, shape_of(source), strict=True):
        if given != held:
            raise Refusal(f"{KEY}={source} has model.{name}={held}, not {given}. Leave that key unset.")
    arrays, width = _arrays(source), shape.width

    def array(name: str, *sizes: int | None) -> np.ndarray:
        found = arrays.get(name)
        if (
            found is None
            or found.ndim != len(sizes)
            or any(a not in (None, b) for a, b in zip(sizes, found.shape, strict=True))
        ):
            raise Refusal(f"{KEY}={source} has no {name} of the shape that its config.json implies.")
        return found

    def norm(name: str) -> Params:
        return {"scale": array(f"{name}.weight", width), "bias": array(f"{name}.bias", width)}

    def linear(name: str, inputs: int, outputs: int) -> Params:
        return {"kernel": array(f"{name}.weight", inputs, outputs), "bias": array(f"{name}.bias", outputs)}

    tokens, positions = array("wte.weight", None, width), array("wpe.weight", None, width)
    if not 0 <= len(tokens) - schema.outputs <= MOST_PADDING:
        raise Refusal(
            f"{KEY}={source} knows {len(tokens):,} tokens, and dataset.tokenizer gives "
            f"{schema.vocabulary:,}. The tokenizer must be the model's own, as with dataset.tokenizer=auto."
        )
    if len(positions) < schema.shape[0]:
        raise Refusal(f"{KEY}={source} knows {len(positions):,} positions. Lower dataset.context to that.")
    blocks = {
        number: {
            "attention_norm": norm(f"h.{number}.ln_1"),
            "qkv": linear(f"h.{number}.attn.c_attn", width, 3 * width),
            "projection": linear(f"h.{number}.attn.c_proj", width, width),
            "mlp_norm": norm(f"h.{number}.ln_2"),
            "up": linear(f"h.{number}.mlp.c_fc", width, 4 * width),
            "down": linear(f"h.{number}.mlp.c_proj", 4 * width, width),
        }
        for number in range(shape.layers)
    }
    embeddings = {
        "inputs": {"embedding": tokens[: schema.outputs]},
        "positions": {"embedding": positions[: schema.shape[0]]},
    }
    return embeddings | {"blocks": blocks, "norm": norm("ln_f")}


def _arrays(source: str) -> dict[str, Any]:
    path, reader = hub_file(source, "model.safetensors", KEY), extra("safetensors", KEY)
    require_host_memory(3 * path.stat().st_size, f"Reading {KEY}={source} needs", "Choose a smaller model.")
    try:
        with reader.safe_open(path, "numpy") as file:
            return {
                name.removeprefix("transformer."): file.get_tensor(name).astype(np.float32, copy=False)
                for name in file.keys()  # noqa: SIM118 - it is no dictionary
            }
    except reader.SafetensorError as error:
        raise Refusal(f"{path} cannot be read: {error}.") from error
