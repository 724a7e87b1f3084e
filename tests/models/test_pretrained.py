"""Models that `transformers` saved give its logits, or are refused by name."""

import itertools
import json
from pathlib import Path

import jax
import numpy as np
import pytest
from support import trial_of, write_tokenizer, write_words

from learnlab.errors import Refusal

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

pytestmark = pytest.mark.long

IDS = np.random.RandomState(0).randint(260, size=(2, 24)).astype(np.int32)
SIZES = {"vocab_size": 260, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"max_position_embeddings": 64, "initializer_range": 0.3, "bos_token_id": 0, "eos_token_id": 0}
TYINGS = ("tied", "untied", "own head marked tied", "equal head marked tied", "head alone")
SHORT = {"factor": 4.0, "original_max_position_embeddings": 16}
ROPES = {
    "default": {},
    "llama3": SHORT | {"low_freq_factor": 1.0, "high_freq_factor": 4.0},
    "linear": {"factor": 4.0},
    "dynamic": {"factor": 4.0},
    "yarn": SHORT,
    "longrope": SHORT | {"short_factor": [1.0] * 4, "long_factor": [2.0] * 4},
    "proportional": {"partial_rotary_factor": 0.5},
}


@pytest.fixture(autouse=True)
def text_file(offline_in_an_empty_folder):
    write_words("text.txt")


def save(kind, tying="tied", dtype="float32", is_sharded=False, rope="default", folder="model", **keys):
    if kind != "gpt2":
        keys |= {"intermediate_size": 24, "num_key_value_heads": 2, "head_dim": keys.get("head_dim", 8)}
        keys["rope_parameters"] = {"rope_type": rope, "rope_theta": 500.0} | ROPES[rope]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **keys, tie_word_embeddings=tying == "tied")
    model = transformers.AutoModelForCausalLM.from_config(config).to(getattr(torch, dtype))
    for parameter in model.parameters():  # biases and gains start at constants, which would hide a mix-up
        parameter.data += 0.1 * torch.randn_like(parameter)
    if tying == "equal head marked tied":
        model.lm_head.weight.data = model.get_input_embeddings().weight.data.clone()
    weights = model.state_dict()
    if tying == "head alone":
        weights = {
            name: own for name, own in weights.items() if not name.endswith(("wte.weight", "tokens.weight"))
        }
    model.save_pretrained(folder, state_dict=weights, max_shard_size="20KB" if is_sharded else "1GB")
    edit_config(folder, tie_word_embeddings=tying != "untied")
    write_tokenizer(f"{folder}/tokenizer.json")


def edit_config(folder="model", **keys):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def problem_of(kind, folder="model"):
    line = f"dataset=corpus dataset.path=text.txt dataset.context=24 model.pretrained={folder}"
    return trial_of(f"{line} model={'transformer' if kind == 'gpt2' else 'llama'}").problem


def assert_same_logits(kind, folder="model"):
    problem = problem_of(kind, folder)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = theirs(torch.tensor(IDS).long()).logits.detach().numpy()
    np.testing.assert_allclose(
        jax.jit(problem.scores)(problem.start, IDS), expected, atol=5e-4, err_msg=folder
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(problem.start)) == theirs.num_parameters() - (
        (64 - 24) * 32 if kind == "gpt2" else 0  # the positions beyond the context
    )


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
@pytest.mark.parametrize("tying", ["own head marked tied", "head alone"])
def test_the_head_is_the_one_that_the_file_holds(kind, tying):
    save(kind, tying)
    assert_same_logits(kind)


@pytest.mark.parametrize(
    ("config", "tensors", "message"),
    [
        ({"quantization_config": {"quant_method": "awq"}}, {}, "quantization_config.*quantized"),
        ({}, {"model.layers.0.mlp.up_proj.weight": "int8"}, r"up_proj\.weight in I8.*quantized"),
        ({}, {"model.layers.0.mlp.up_proj.weight": "float8_e4m3fn"}, r"up_proj\.weight in F8_E4M3"),
        ({}, {"model.layers.0.mlp.up_proj.qweight": "int32"}, "qweight in I32"),
        ({}, {"model.layers.0.mlp.up_proj.weight_scale": "float32"}, "weight_scale, which.*does not use"),
        ({}, {"model.layers.0.self_attn.q_proj.bias": "float32"}, r"q_proj\.bias, which"),
        ({"num_hidden_layers": 1}, {}, r"holds layers\.1\."),
        ({"is_causal": False}, {}, "is_causal=False"),
        ({"partial_rotary_factor": 0.5}, {}, "partial_rotary_factor=0.5"),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, {}, "rope_type=linear"),
        ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, {}, "auto_map"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(config, tensors, message):
    save("llama")
    edit_config(**config)
    more = {name: torch.ones(24, 32).to(getattr(torch, dtype)) for name, dtype in tensors.items()}
    safetensors.save_file(safetensors.load_file("model/model.safetensors") | more, "model/changed")
    Path("model/changed").replace("model/model.safetensors")
    with pytest.raises(Refusal, match=message):
        problem_of("llama")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3", "gpt2"])
def test_every_variant_gives_the_logits_of_transformers_or_is_refused_by_name(kind):
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    assert set(ROPE_INIT_FUNCTIONS) <= set(ROPES)
    dtypes, ropes = ("float32", "float16", "bfloat16", "float64"), ["default"] if kind == "gpt2" else ROPES
    counts = {"agree": 0, "refused": 0}
    for number, variant in enumerate(itertools.product(TYINGS, dtypes, (False, True), ropes)):
        save(kind, *variant, folder=(folder := f"model{number}"))
        assert Path(folder, "model.safetensors.index.json").exists() == variant[2]
        if kind in ("llama", "gpt2") and variant[3] in ("default", "llama3"):
            assert_same_logits(kind, folder)
            counts["agree"] += 1
            continue
        with pytest.raises(Refusal, match=f"of type {kind}|rope_type={variant[3]}|partial_rotary_factor"):
            problem_of(kind, folder)
        counts["refused"] += 1
    print(kind, counts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("llama", "attention_bias", True),
        ("llama", "mlp_bias", True),
        ("llama", "hidden_act", "gelu"),
        ("llama", "head_dim", 16),
        ("gpt2", "n_inner", 48),
        ("gpt2", "activation_function", "relu"),
        ("gpt2", "layer_norm_epsilon", 0.1),
        ("gpt2", "scale_attn_weights", False),
        ("gpt2", "scale_attn_by_inverse_layer_idx", True),
        ("gpt2", "add_cross_attention", True),
    ],
)
def test_another_architecture_is_refused_by_its_key(kind, key, value):
    save(kind, **{key: value})
    with pytest.raises(Refusal, match=f"{key}={value}"):
        problem_of(kind)
