"""The Llama against NumPy, PyTorch and `transformers`; attention's derivatives; mixed precision."""

import json
import runpy
import socket
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy import special
from support import OWN, flat, trial_of, write_tokenizer, write_words

from learnlab._system import hardware
from learnlab.engine.device import computing_in
from learnlab.engine.loader import BatchSampler
from learnlab.engine.profile import _equations
from learnlab.engine.sharding import named
from learnlab.errors import Refusal
from learnlab.models import attention, transformer_layers

TEXT = "dataset=corpus dataset.path=text.txt dataset.context=8"
TINY = f"{TEXT} model=llama model.layers=2 model.width=16 model.heads=2"
RESOLVE = socket.getaddrinfo  # before the tests' guard replaces it
LLAMA_3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.fixture(autouse=True)
def text_file(offline_in_an_empty_folder):
    write_words("text.txt")


def write_llama(**more):
    """In the Hugging Face layout, as two shards: 2 layers of width 32, with 4 heads and 2 of keys."""
    shapes = {"embed_tokens": (260, 32), "norm": (32,)}
    parts = {"self_attn.q_proj": (32, 32), "self_attn.k_proj": (16, 32), "self_attn.v_proj": (16, 32)}
    parts |= {"self_attn.o_proj": (32, 32), "mlp.gate_proj": (24, 32), "mlp.up_proj": (24, 32)}
    parts |= {"mlp.down_proj": (32, 24), "input_layernorm": (32,), "post_attention_layernorm": (32,)}
    shapes |= {f"layers.{n}.{name}": shape for n in range(2) for name, shape in parts.items()}
    rng = np.random.RandomState(0)
    w = {
        name: rng.normal(0, 0.4, shape).astype("f") for name, shape in (shapes | {"head": (260, 32)}).items()
    }
    Path("llama").mkdir()
    write_tokenizer("llama/tokenizer.json")
    save_file({f"model.{name}.weight": w[name] for name in shapes}, "llama/a.safetensors")
    save_file({"lm_head.weight": w["head"]}, "llama/b.safetensors")
    index = {"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}}
    Path("llama/model.safetensors.index.json").write_text(json.dumps(index))
    config = {"model_type": "llama", "hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 2}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rope_theta": 500.0, "rms_norm_eps": 1e-3}
    Path("llama/config.json").write_text(json.dumps(config | more))
    return w


def plain_llama(w, ids, is_scaled):
    """One sequence, a position and a head at a time, with RoPE as complex numbers."""
    frequencies = 500.0 ** (-np.arange(4) / 4)
    for number, frequency in enumerate(frequencies.copy()) if is_scaled else ():
        wavelength = 2 * np.pi / frequency
        share = 0 if wavelength > 64 else 1 if wavelength < 16 else (64 / wavelength - 1) / 3
        frequencies[number] = (1 - share) * frequency / 8 + share * frequency

    def norm(name, h):
        return h / np.sqrt((h**2).mean(axis=1, keepdims=True) + 1e-3) * w[name]

    def rotated(part):
        return (part[:, :4] + 1j * part[:, 4:]) * np.exp(1j * np.outer(np.arange(len(ids)), frequencies))

    h = w["embed_tokens"][ids].astype(float)
    for layer in ("layers.0", "layers.1"):
        normal, mixed = norm(f"{layer}.input_layernorm", h), np.zeros_like(h)
        q, k, v = (normal @ w[f"{layer}.self_attn.{name}_proj"].T for name in "qkv")
        for head in range(4):
            own, shared = slice(8 * head, 8 * head + 8), slice(8 * (head // 2), 8 * (head // 2) + 8)
            logits = (rotated(q[:, own]) @ rotated(k[:, shared]).conj().T).real / 8**0.5
            for t in range(len(ids)):
                mixed[t, own] = special.softmax(logits[t, : t + 1]) @ v[: t + 1, shared]
        h = h + mixed @ w[f"{layer}.self_attn.o_proj"].T
        normal = norm(f"{layer}.post_attention_layernorm", h)
        gate, up = (normal @ w[f"{layer}.mlp.{name}_proj"].T for name in ("gate", "up"))
        h = h + (gate * special.expit(gate) * up) @ w[f"{layer}.mlp.down_proj"].T
    return norm("norm", h) @ w["head"].T


def logits_at_the_start(line, ids):
    problem = trial_of(line).problem
    with computing_in(problem.precision):
        return np.asarray(jax.jit(lambda key: problem.scores(problem.init(key), ids))(jax.random.key(0)))


@pytest.mark.parametrize("is_scaled", [False, True], ids=["llama 2", "llama 3"])
def test_pretrained_weights_give_a_plain_llamas_logits(is_scaled):
    w = write_llama(rope_scaling=LLAMA_3 | {"rope_type": "llama3"} if is_scaled else None)
    ids = np.random.RandomState(1).randint(260, size=(2, 8)).astype(np.int32)
    found = logits_at_the_start(f"{TEXT} model=llama model.pretrained=llama", ids)
    np.testing.assert_allclose(found, [plain_llama(w, row, is_scaled) for row in ids], atol=2e-4)


@pytest.mark.parametrize(
    ("config", "keys", "message"),
    [
        ({}, "model=transformer", "has the form of model=llama"),
        ({}, "model=llama model.layers=9", "has model.layers="),
        ({"rope_scaling": {"type": "yarn"}}, "model=llama", "rope_type=yarn"),
        ({"intermediate_size": 48}, "model=llama", r"no layers\.0\.mlp\.gate_proj"),
    ],
)
def test_weights_that_do_not_suit_are_refused(config, keys, message):
    from learnlab.models.pretrained import architecture

    architecture.cache_clear()
    write_llama(**config)
    with pytest.raises(Refusal, match=message):
        trial_of(f"{TEXT} {keys} model.pretrained=llama")


@pytest.mark.long
@pytest.mark.parametrize("noise", ["model.dropout=0.2", "regularizer=dropout"])
def test_scanning_and_rematerialization_change_no_gradient(noise):
    def gradient(keys):
        problem = trial_of(f"{TINY} {noise} {keys} train.precision=float64").problem
        with computing_in("float64"):
            key = jax.random.key(0)
            step = jax.jit(lambda: problem.gradient(problem.init(key), problem.batch(jnp.arange(4)), key)[1])
            return flat(step())

    expected = gradient("model.scan=false")
    for keys in ("model.scan=true", "model.scan=true model.remat=true", "model.scan=false model.remat=true"):
        np.testing.assert_allclose(gradient(keys), expected, atol=1e-12)


def test_a_deep_model_traces_one_block_and_counts_all():
    shallow, deep = (trial_of(f"{TINY} model.layers={layers}").problem for layers in (10, 32))

    def matmuls(problem):
        jaxpr = jax.make_jaxpr(problem.scores)(problem.parameter_shapes(), np.zeros((2, 8), np.int32)).jaxpr
        return sum(equation.primitive.name == "dot_general" for equation in _equations(jaxpr))

    assert matmuls(deep) == matmuls(shallow) == 10
    layer = 2 * (4 * 16 * 16 + 3 * 16 * 32) + 4 * 8 * 16
    assert deep.network.graph.behaviour.flops == 8 * (32 * layer + 2 * 16 * deep.schema.outputs)


@pytest.mark.long
def test_the_speedruns_options_against_their_definitions():
    keys = "model.layers=1 model.activation=relu2 model.bias=true model.embedding_norm=true model.logit_cap=2"
    keys += " model.rope_fraction=0.5 model.rope_base=100 model.attention_scale=0.7 train.precision=float64"
    problem, rng = trial_of(f"{TINY} {keys}").problem, np.random.RandomState(0)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape), problem.parameter_shapes())
    w, ids = named(params, to_host=False), np.arange(8, dtype=np.int32)

    def unit(h):
        return h / np.sqrt((h**2).mean(axis=-1, keepdims=True) + 1e-5)

    def dense(name, h):
        return h @ w[f"{name}/kernel"] + w[f"{name}/bias"]

    h = unit(w["inputs/embedding"][ids]) * w["embedding_norm/scale"]
    normal = unit(h) * w["blocks/0/attention_norm/scale"]
    q, k, v = (dense(f"blocks/0/{name}", normal).reshape(8, 2, 8) for name in ("query", "key", "value"))
    turns = np.exp(1j * np.outer(ids, [1, 0.1, 0, 0]))[:, None]
    q, k = ((unit(part)[..., :4] + 1j * unit(part)[..., 4:]) * turns for part in (q, k))
    logits = np.where(np.tri(8), 0.7 * np.einsum("thd,shd->hts", q, k.conj()).real, -np.inf)
    mixed = np.einsum("hts,shd->thd", special.softmax(logits, axis=2), v).reshape(8, 16)
    h = h + dense("blocks/0/projection", mixed)
    inner = np.maximum(dense("blocks/0/up", unit(h) * w["blocks/0/mlp_norm/scale"]), 0) ** 2
    z = dense("output", unit(h + dense("blocks/0/down", inner)) * w["norm/scale"])
    with computing_in("float64"):
        np.testing.assert_allclose(problem.scores(params, ids[None])[0], 2 * z / np.hypot(z, 2), atol=1e-10)


def test_the_norms_derivatives_are_jaxs_to_second_order():
    z, weights = np.random.RandomState(0).normal(size=(2, 2, 5))
    norms = (
        lambda h: transformer_layers.rms_normalized(h, 0.1),
        lambda h: h / jnp.sqrt((h**2).mean(1, keepdims=True) + 0.1),
    )
    with jax.enable_x64(True):
        found, expected = (jax.jit(jax.hessian(lambda z, f=f: (f(z) ** 3 * weights).sum()))(z) for f in norms)
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_a_kernel_with_only_a_gradient_gains_every_derivative_and_keeps_its_own():
    def plain(q, k, v):
        return attention._in_xla(q, k, v, causal=True, scale=0.5)

    def opaque(function, like, *arguments):
        """Like a call into cuDNN, it has no derivative."""
        return jax.pure_callback(function, like, *arguments, vmap_method="sequential")

    calls = []

    def backward(qkv, cotangent):
        calls.append(1)
        return jax.vjp(plain, *qkv)[1](cotangent)

    kernel = jax.custom_vjp(lambda *qkv: opaque(plain, qkv[0], *qkv))
    kernel.defvjp(lambda *qkv: (kernel(*qkv), qkv), lambda qkv, own: opaque(backward, qkv, qkv, own))
    x, direction = jnp.asarray(np.random.RandomState(0).normal(size=(2, 1, 4, 2, 2)), "float32")

    def derivatives(attend):
        def loss(x):
            return jnp.sum(attend(x, jnp.sin(x), x**2) ** 3)

        def along(function, x):
            return jax.jvp(function, (x,), (direction,))[1]

        yield jax.jit(jax.grad(loss))(x)
        yield jax.jit(lambda x: along(loss, x))(x)
        yield jax.jit(lambda x: along(jax.grad(loss), x))(x)
        yield jax.jit(jax.grad(lambda x: jnp.sum(jax.grad(loss)(x) ** 2)))(x)
        yield jax.jit(jax.grad(lambda x: along(loss, x)))(x)
        yield jax.jit(jax.jacfwd(loss))(x)

    with pytest.raises(TypeError):
        list(derivatives(kernel))
    joined = derivatives(attention.with_all_derivatives(kernel, plain))
    for number, expected in enumerate(derivatives(plain)):
        calls.clear()
        np.testing.assert_allclose(next(joined), expected, rtol=2e-4, atol=2e-4)
        assert number or calls == [1]


@pytest.mark.parametrize("model", ["model=llama", "model=transformer", f"{OWN} model=decoder"])
def test_bfloat16_reaches_every_matrix_multiplication(model):
    problem, key = trial_of(f"{TEXT} {model} train.precision=bfloat16").problem, jax.random.key(0)
    traced = jax.make_jaxpr(lambda params: problem.gradient(params, problem.batch(jnp.arange(2)), key))
    jaxpr = traced(problem.parameter_shapes()).jaxpr
    operands = [e.invars for e in _equations(jaxpr) if e.primitive.name == "dot_general"]
    rounded = [all(one.aval.dtype == jnp.bfloat16 for one in pair) for pair in operands]
    # Flax's attention takes its logits in float32, and so their two gradients.
    assert rounded.count(False) <= (2 if "decoder" in model else 0) and len(rounded) > 10
    assert {one.aval.dtype.name for one in jaxpr.outvars} == {"float32"}


def test_precision_auto_is_bfloat16_only_for_a_language_model_on_an_accelerator(monkeypatch):
    assert trial_of(TINY).problem.precision == "float32"
    monkeypatch.setattr(hardware, "compute_capability", lambda: 7)  # a T4 has no bfloat16
    assert trial_of(TINY).problem.precision == "float32"
    monkeypatch.setattr(hardware, "compute_capability", lambda: 9)
    precisions = [trial_of(line).problem.precision for line in (TINY, "", f"{TINY} train.precision=float32")]
    assert precisions == ["bfloat16", "float32", "float32"]


@pytest.mark.long
def test_a_layer_named_value_is_not_taken_for_the_line_searchs(train):
    run = train(f"{TINY} model.layers=1 dataset.limit=16 optimizer=lbfgs train.batch_size=full train.steps=5")
    assert run.metrics["objective"].iloc[-1] < run.metrics["objective"][0] - 0.1


@pytest.mark.long
def test_200_steps_follow_a_pytorch_llama(train):
    torch = pytest.importorskip("torch")
    peer = runpy.run_path(Path(__file__).parents[2] / "scripts/benchmark/peer_transformer.py")
    line = f"{TINY} model.heads=4 model.kv_heads=2 train.steps=200 train.eval_every=50 optimizer.lr=0.003"
    line += " train.precision=float64"
    run, trial = train(line), trial_of(line)
    with computing_in("float64"):
        start = named(trial.problem.init(jax.random.fold_in(jax.random.key(0), 0)))
    w = {
        name: torch.tensor(own.T.copy() if "kernel" in name else own, requires_grad=True)
        for name, own in start.items()
    }

    def loss(x, y):
        logits = peer["llama_logits"](run.config.model, w, torch.tensor(x).long()).flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits, torch.tensor(y).long().flatten(), ignore_index=-2)

    (x, y), optimizer, losses = trial.problem.data.train, torch.optim.AdamW(w.values(), 0.003), []
    for step, rows in enumerate(BatchSampler([trial]).rows(0, 200, 200)[0], 1):
        optimizer.zero_grad()
        # The last window is padded. Each target has the same weight, whichever batch it is in.
        (loss(x[rows], y[rows]) * (y[rows] >= 0).mean() / np.mean(y >= 0)).backward()
        optimizer.step()
        losses += [loss(*map(np.asarray, trial.problem.data.val)).item()] if step % 50 == 0 else []
    np.testing.assert_allclose(run.metrics["val_loss"][1:], losses, atol=1e-6)
    assert losses[-1] < run.metrics["val_loss"][0] - 1


@pytest.mark.slow
def test_smollm2s_logits_are_those_of_transformers(monkeypatch):
    torch, library = pytest.importorskip("torch"), pytest.importorskip("transformers")
    monkeypatch.setattr(socket, "getaddrinfo", RESOLVE)
    name = "HuggingFaceTB/SmolLM2-135M"
    text = (
        "It is a truth universally acknowledged, that a single man in possession of a good fortune, must be"
    )
    ids = np.array([library.AutoTokenizer.from_pretrained(name)(text).input_ids[:16]], np.int32)
    theirs = library.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    expected = theirs(torch.tensor(ids).long()).logits.detach().numpy()
    problem = trial_of(f"{TEXT} dataset.context=16 model=llama model.pretrained={name}").problem
    found = jax.jit(problem.scores)(problem.start, ids)
    print(f"The greatest difference is {np.abs(found - expected).max():.2g}.")
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("causal", [True, False])
def test_padding_for_flash_attention_changes_nothing(causal, monkeypatch):
    """JAX's other implementation of the same call stands in for cuDNN's."""
    real, shapes = jax.nn.dot_product_attention, []

    def in_xla(q, k, v, **options):
        shapes.append(q.shape)
        return real(q, k, v, **options | {"implementation": "xla"})

    monkeypatch.setattr(jax.nn, "dot_product_attention", in_xla)
    qkv = [np.random.default_rng(heads).normal(size=(2, 7, heads, 6)).astype("float32") for heads in (4, 2)]
    qkv.append(qkv[1][::-1])
    (value, pullback), (expected, expected_pullback) = (
        jax.vjp(lambda *own, form=form: form(*own, causal, 0.4), *qkv)
        for form in (attention._in_cudnn, attention._in_xla)
    )
    assert shapes == [(2, 8, 4, 8)]
    for own, other in zip((value, *pullback(value)), (expected, *expected_pullback(value)), strict=True):
        np.testing.assert_allclose(own, other, atol=1e-5)
