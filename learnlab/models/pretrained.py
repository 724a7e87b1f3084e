"""Pretrained GPT-2 and Llama weights, in learnlab's layout. Only safetensors are read.

Every tensor is used or accounted for, and every key of the config that changes the logits is honoured or
refused.
"""

import functools
import itertools
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnlab._system.files import read_json
from learnlab._system.hub import extra, hub_file
from learnlab._system.memory import require_host_memory
from learnlab.errors import Refusal
from learnlab.interfaces import Params, Schema
from learnlab.models.transformer_layers import EPSILON

KEY = "model.pretrained"
MOST_PADDING = 1024  # rows that round an embedding up, as from 50,257 tokens to 50,304
OPTIONS = {"gpt2": "transformer", "llama": "llama"}  # the option of `model` that holds each `model_type`
HEAD, EMBEDDINGS = "lm_head.weight", {"transformer": "wte.weight", "llama": "embed_tokens.weight"}
_FLOATS = ("F64", "F32", "F16", "BF16")
_BUFFERS = re.compile(r".*\.attn\.(masked_)?bias|.*rotary_emb\.inv_freq")  # causal masks and RoPE's angles
_REFUSED_KEYS = {
    **dict.fromkeys(
        ("quantization_config", "quantization", "compression_config"),
        "its weights are quantized. Give the original model",
    ),
    "auto_map": "it has code of its own, which learnlab does not run",
    "transformers_weights": "only model.safetensors and its shards are read",
}

Settings = dict[str, Any]  # values for a model's keys


@functools.cache
def architecture(source: str) -> tuple[str, Settings]:
    """Return the option of `model` that can hold these weights, and the values that its keys must have."""
    config = read_json(hub_file(source, "config.json", KEY))
    kind = config.get("model_type") if isinstance(config, dict) else None
    if kind not in OPTIONS:
        raise Refusal(f"{KEY}={source} is a model of type {kind}, and only gpt2 and llama can be loaded.")
    for name in filter(config.get, _REFUSED_KEYS):
        raise Refusal(f"{KEY}={source} has {name} in its config.json: {_REFUSED_KEYS[name]}.")
    try:
        required, settings = _of_gpt2(config) if kind == "gpt2" else _of_llama(config)
    except KeyError as error:
        raise Refusal(f"{KEY}={source} has no {error.args[0]} in its config.json.") from error
    for name, (theirs, ours) in (required | {"is_causal": (config.get("is_causal"), True)}).items():
        if theirs not in (None, ours):
            raise Refusal(f"{KEY}={source} has {name}={theirs}, and model={OPTIONS[kind]} has {ours}.")
    is_tied = config.get("tie_word_embeddings", kind == "gpt2") and not _has_own_head(source, OPTIONS[kind])
    return OPTIONS[kind], settings | {"tied_head": bool(is_tied)}


def settings_for(source: str, option: str) -> Settings:
    """The values that `model=option` needs for these weights. Refuses those of another family."""
    own, settings = architecture(source)
    if own != option:
        raise Refusal(f"{KEY}={source} has the form of model={own}, not of model={option}. Choose that.")
    return settings


def _of_gpt2(config: Settings) -> tuple[dict[str, tuple[Any, Any]], Settings]:
    """Each setting that learnlab has no key for, as given and as needed; and the values of the keys."""
    width = config.get("n_embd", 768)
    fixed = {
        "n_inner": 4 * width,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": EPSILON,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "add_cross_attention": False,
    }
    return {name: (config.get(name), ours) for name, ours in fixed.items()}, {
        "layers": config.get("n_layer", 12),
        "heads": config.get("num_attention_heads") or config.get("n_head", 12),
        "width": width,
    }


def _of_llama(config: Settings) -> tuple[dict[str, tuple[Any, Any]], Settings]:
    """Like `_of_gpt2`."""
    width, heads = config["hidden_size"], config["num_attention_heads"]
    rope = config | (config.get("rope_scaling") or config.get("rope_parameters") or {})
    rope_type = rope.get("rope_type", rope.get("type"))
    fixed = {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False, "head_dim": width // heads}
    fixed |= {"partial_rotary_factor": 1, "rope_interleaved": False}
    required = {name: (rope.get(name), ours) for name, ours in fixed.items()}
    scaling = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
    return required | {"rope_type": (rope_type, "llama3" if rope_type == "llama3" else "default")}, {
        "layers": config["num_hidden_layers"],
        "heads": heads,
        "width": width,
        "kv_heads": config.get("num_key_value_heads") or heads,
        "mlp_width": config["intermediate_size"],
        "activation": "swiglu",
        "qk_norm": False,
        "bias": False,
        "embedding_norm": False,
        "norm_eps": config.get("rms_norm_eps", 1e-6),
        "rope_base": rope.get("rope_theta") or 10_000,
        "rope_fraction": 1.0,
        "rope_scaling": [config.get(name) or rope[name] for name in scaling]
        if rope_type == "llama3"
        else None,
        "attention_scale": "auto",
        "logit_cap": None,
    }


def weights(source: str, option: str, model: Any, schema: Schema) -> Params:
    """The parameters of `model=option`. Refuses weights that the model would misread."""
    if not schema.next_token:
        raise Refusal(f"{KEY} is a language model. Train it on dataset=corpus or tiny_shakespeare.")
    for name, held in settings_for(source, option).items():
        if (given := getattr(model, name)) != (tuple(held) if isinstance(held, list) else held):
            raise Refusal(f"{KEY}={source} has model.{name}={held}, not {given}. Leave that key unset.")
    _require_floats(source)
    stored = Weights(source, option, model, schema)
    params = stored.params()
    if unused := sorted(stored.unused - {HEAD}):
        raise Refusal(
            f"{KEY}={source} holds {unused[0]}, which the model of its config.json does not use "
            f"({len(unused)} such tensors in all). Save it as a plain causal language model."
        )
    return params


def _gpt2_body(stored: "Weights") -> Params:
    """The positions beyond the data's context are left out."""
    width, context = stored.model.width, stored.schema.shape[0]

    def norm(name: str) -> Params:
        return {"scale": stored.array(f"{name}.weight", width), "bias": stored.array(f"{name}.bias", width)}

    def linear(name: str, inputs: int, outputs: int) -> Params:
        kernel = stored.array(f"{name}.weight", inputs, outputs)
        return {"kernel": kernel, "bias": stored.array(f"{name}.bias", outputs)}

    positions = stored.array("wpe.weight", None, width)
    if len(positions) < context:
        raise Refusal(
            f"{KEY}={stored.source} knows {len(positions):,} positions. Lower dataset.context to that."
        )
    blocks = {
        number: {
            "attention_norm": norm(f"h.{number}.ln_1"),
            "qkv": linear(f"h.{number}.attn.c_attn", width, 3 * width),
            "projection": linear(f"h.{number}.attn.c_proj", width, width),
            "mlp_norm": norm(f"h.{number}.ln_2"),
            "up": linear(f"h.{number}.mlp.c_fc", width, 4 * width),
            "down": linear(f"h.{number}.mlp.c_proj", 4 * width, width),
        }
        for number in range(stored.model.layers)
    }
    return {"positions": {"embedding": positions[:context]}, "blocks": blocks, "norm": norm("ln_f")}


def _llama_body(stored: "Weights") -> Params:
    width, inner = stored.model.width, stored.model.inner_width
    keys = stored.model.key_heads * stored.model.head_width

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
        for number in range(stored.model.layers)
    }
    return {"blocks": blocks, "norm": norm("norm")}


class Weights:
    """The arrays of a pretrained model, in float32. Refuses those that lack the model's shapes."""

    def __init__(self, source: str, option: str, model: Any, schema: Schema) -> None:
        self.source, self.option, self.model, self.schema = source, option, model, schema
        size = sum(path.stat().st_size for path in _files(source))
        require_host_memory(3 * size, f"Reading {KEY}={source} needs", "Choose a smaller model.")
        tensors = _tensors(source).items()
        self._arrays = {name: tensor.read().astype(np.float32, copy=False) for name, tensor in tensors}
        self.unused = set(self._arrays)

    def params(self) -> Params:
        """Of two tied matrices, a file may hold either."""
        name, is_tied = EMBEDDINGS[self.option], self.model.tied_head
        inputs = {"embedding": self._table(HEAD if is_tied and name not in self._arrays else name)}
        body = _llama_body(self) if self.option == "llama" else _gpt2_body(self)
        head = {} if is_tied else {"output": {"kernel": self._table(HEAD).T}}
        return {"inputs": inputs} | body | head

    def array(self, name: str, *sizes: int | None) -> np.ndarray:
        """None allows any size."""
        found = self._arrays.get(name)
        self.unused.discard(name)
        if (
            found is None
            or found.ndim != len(sizes)
            or any(a not in (None, b) for a, b in zip(sizes, found.shape, strict=True))
        ):
            raise Refusal(f"{KEY}={self.source} has no {name} of the shape that its config.json implies.")
        return found

    def _table(self, name: str) -> np.ndarray:
        """An array with a row for each token, without the rows that pad the vocabulary."""
        rows, vocabulary = self.array(name, None, self.model.width), self.schema.outputs
        if not 0 <= len(rows) - vocabulary <= MOST_PADDING:
            raise Refusal(
                f"{KEY}={self.source} knows {len(rows):,} tokens, and the dataset has {vocabulary:,}. The "
                "tokenizer must be the model's own, as with dataset.tokenizer=auto."
            )
        return rows[:vocabulary]


def _has_own_head(source: str, option: str) -> bool:
    """Whether the files hold a head that differs from their embedding. `transformers` then unties the two."""
    _require_floats(source)
    head, embedding = map(_tensors(source).get, (HEAD, EMBEDDINGS[option]))
    return bool(head and embedding and not np.array_equal(head.read(), embedding.read()))


def _require_floats(source: str) -> None:
    for file, name in _tensors(source).values():
        if (dtype := file.get_slice(name).get_dtype()) not in _FLOATS:
            raise Refusal(
                f"{KEY}={source} has {name} in {dtype}: its weights are quantized. Give the original model."
            )


class _Tensor(NamedTuple):
    file: Any  # which stays mapped for as long as it is referred to
    name: str

    def read(self) -> np.ndarray:
        return self.file.get_tensor(self.name)


def _tensors(source: str) -> dict[str, _Tensor]:
    """Each weight, by its name without the model's prefix."""
    reader, tensors = extra("safetensors", KEY), {}
    for path in _files(source):
        try:
            file = reader.safe_open(path, "numpy")
        except reader.SafetensorError as error:
            raise Refusal(f"{path} cannot be read: {error}.") from error
        for name in itertools.filterfalse(_BUFFERS.fullmatch, file.keys()):
            tensors[name.removeprefix("transformer.").removeprefix("model.")] = _Tensor(file, name)
    return tensors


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
