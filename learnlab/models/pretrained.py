"""Pretrained GPT-2 and Llama weights, in learnlab's layout. Only safetensors are read."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from learnlab.errors import Refusal
from learnlab.files import read_json
from learnlab.hub import extra, hub_file
from learnlab.interfaces import Params, Schema
from learnlab.memory import require_host_memory
from learnlab.models.transformer_layers import EPSILON

KEY = "model.pretrained"
MOST_PADDING = 1024  # rows that round an embedding up, as from 50,257 tokens to 50,304
OPTIONS = {"gpt2": "transformer", "llama": "llama"}  # the option of `model` that holds each `model_type`

Settings = dict[str, Any]  # values for a model's keys


@functools.cache
def architecture(source: str) -> tuple[str, Settings]:
    """Return the option of `model` that can hold these weights, and the values that its keys must have."""
    config = read_json(hub_file(source, "config.json", KEY))
    kind = config.get("model_type") if isinstance(config, dict) else None
    if kind not in OPTIONS:
        raise Refusal(f"{KEY}={source} is a model of type {kind}, and only gpt2 and llama can be loaded.")
    try:
        required, settings = _of_gpt2(config) if kind == "gpt2" else _of_llama(config)
    except KeyError as error:
        raise Refusal(f"{KEY}={source} has no {error.args[0]} in its config.json.") from error
    for name, (theirs, ours) in required.items():
        if theirs not in (None, ours):
            raise Refusal(f"{KEY}={source} has {name}={theirs}, and model={OPTIONS[kind]} has {ours}.")
    return OPTIONS[kind], settings


def settings_for(source: str, option: str) -> Settings:
    """The values that `model=option` needs for these weights. Refuses those of another family."""
    own, settings = architecture(source)
    if own != option:
        raise Refusal(f"{KEY}={source} has the form of model={own}, not of model={option}. Choose that.")
    return settings


def _of_gpt2(config: Settings) -> tuple[dict[str, tuple[Any, Any]], Settings]:
    """Each setting that learnlab has no key for, as given and as needed; and the values of the keys."""
    fixed = {
        "activation_function": "gelu_new",
        "layer_norm_epsilon": EPSILON,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "add_cross_attention": False,
        "tie_word_embeddings": True,
    }
    return {name: (config.get(name), ours) for name, ours in fixed.items()}, {
        "layers": config.get("n_layer", 12),
        "heads": config.get("n_head", 12),
        "width": config.get("n_embd", 768),
    }


def _of_llama(config: Settings) -> tuple[dict[str, tuple[Any, Any]], Settings]:
    """Like `_of_gpt2`."""
    width, heads = config["hidden_size"], config["num_attention_heads"]
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    rope_type = rope.get("rope_type", rope.get("type"))
    fixed = {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False, "head_dim": width // heads}
    required = {name: (config.get(name), ours) for name, ours in fixed.items()}
    scaling = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
    return required | {"rope_type": (rope_type, "llama3" if rope_type == "llama3" else "default")}, {
        "layers": config["num_hidden_layers"],
        "heads": heads,
        "width": width,
        "kv_heads": config.get("num_key_value_heads") or heads,
        "mlp_width": config["intermediate_size"],
        "activation": "swiglu",
        "qk_norm": False,
        "tied_head": config.get("tie_word_embeddings", False),
        "bias": False,
        "embedding_norm": False,
        "norm_eps": config.get("rms_norm_eps", 1e-6),
        "rope_base": rope.get("rope_theta") or config.get("rope_theta", 10_000),
        "rope_fraction": 1.0,
        "rope_scaling": [rope[name] for name in scaling] if rope_type == "llama3" else None,
        "attention_scale": "auto",
        "logit_cap": None,
    }


def gpt2_weights(source: str, model: Any, schema: Schema) -> Params:
    """The parameters of `model=transformer`. The positions beyond the data's context are left out."""
    stored, width = _Weights(source, "transformer", model, schema), model.width

    def norm(name: str) -> Params:
        return {"scale": stored.array(f"{name}.weight", width), "bias": stored.array(f"{name}.bias", width)}

    def linear(name: str, inputs: int, outputs: int) -> Params:
        kernel = stored.array(f"{name}.weight", inputs, outputs)
        return {"kernel": kernel, "bias": stored.array(f"{name}.bias", outputs)}

    tokens, positions = stored.table("wte.weight", width), stored.array("wpe.weight", None, width)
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
        for number in range(model.layers)
    }
    embeddings = {"inputs": {"embedding": tokens}, "positions": {"embedding": positions[: schema.shape[0]]}}
    return embeddings | {"blocks": blocks, "norm": norm("ln_f")}


def llama_weights(source: str, model: Any, schema: Schema) -> Params:
    """The parameters of `model=llama`."""
    stored, width, inner = _Weights(source, "llama", model, schema), model.width, model.inner_width
    keys = model.key_heads * model.head_width

    def norm(name: str) -> Params:
        return {"scale": stored.array(f"{name}.weight", width)}

    def linear(name: str, inputs: int, outputs: int) -> Params:
        return {"kernel": stored.array(f"{name}.weight", outputs, inputs).T}

    blocks = {
        number: {
            "attention_norm": norm(f"layers.{number}.input_layernorm"),
            "query": linear(f"layers.{number}.self_attn.q_proj", width, width),
            "key": linear(f"layers.{number}.self_attn.k_proj", width, keys),
            "value": linear(f"layers.{number}.self_attn.v_proj", width, keys),
            "projection": linear(f"layers.{number}.self_attn.o_proj", width, width),
            "mlp_norm": norm(f"layers.{number}.post_attention_layernorm"),
            "gate": linear(f"layers.{number}.mlp.gate_proj", width, inner),
            "up": linear(f"layers.{number}.mlp.up_proj", width, inner),
            "down": linear(f"layers.{number}.mlp.down_proj", inner, width),
        }
        for number in range(model.layers)
    }
    params = {"inputs": {"embedding": stored.table("embed_tokens.weight", width)}, "blocks": blocks}
    head = {} if model.tied_head else {"output": {"kernel": stored.table("lm_head.weight", width).T}}
    return params | head | {"norm": norm("norm")}


class _Weights:
    """The arrays of a pretrained model, in float32. Refuses a model or data that they do not suit."""

    def __init__(self, source: str, option: str, model: Any, schema: Schema) -> None:
        self._source, self._schema = source, schema
        if not schema.next_token:
            raise Refusal(f"{KEY} is a language model. Train it on dataset=corpus or tiny_shakespeare.")
        for name, held in settings_for(source, option).items():
            if (given := getattr(model, name)) != (tuple(held) if isinstance(held, list) else held):
                raise Refusal(f"{KEY}={source} has model.{name}={held}, not {given}. Leave that key unset.")
        paths, reader = _files(source), extra("safetensors", KEY)
        size = sum(path.stat().st_size for path in paths)
        require_host_memory(3 * size, f"Reading {KEY}={source} needs", "Choose a smaller model.")
        self._arrays: dict[str, np.ndarray] = {}
        for path in paths:
            try:
                with reader.safe_open(path, "numpy") as file:
                    for name in file.keys():  # noqa: SIM118 - it is no dictionary
                        short = name.removeprefix("transformer.").removeprefix("model.")
                        self._arrays[short] = file.get_tensor(name).astype(np.float32, copy=False)
            except reader.SafetensorError as error:
                raise Refusal(f"{path} cannot be read: {error}.") from error

    def array(self, name: str, *sizes: int | None) -> np.ndarray:
        """None allows any size."""
        found = self._arrays.get(name)
        if (
            found is None
            or found.ndim != len(sizes)
            or any(a not in (None, b) for a, b in zip(sizes, found.shape, strict=True))
        ):
            raise Refusal(f"{KEY}={self._source} has no {name} of the shape that its config.json implies.")
        return found

    def table(self, name: str, width: int) -> np.ndarray:
        """An array with a row for each token, without the rows that pad the vocabulary."""
        rows, vocabulary = self.array(name, None, width), self._schema.outputs
        if not 0 <= len(rows) - vocabulary <= MOST_PADDING:
            raise Refusal(
                f"{KEY}={self._source} knows {len(rows):,} tokens, and the dataset has {vocabulary:,}. The "
                "tokenizer must be the model's own, as with dataset.tokenizer=auto."
            )
        return rows[:vocabulary]


def _files(source: str) -> list[Path]:
    """One file, or the shards that an index lists."""
    try:
        return [hub_file(source, "model.safetensors", KEY)]
    except Refusal as missing:
        try:
            index = read_json(hub_file(source, "model.safetensors.index.json", KEY))
        except Refusal:
            raise missing from None
    return [hub_file(source, Path(name).name, KEY) for name in sorted(set(index["weight_map"].values()))]
