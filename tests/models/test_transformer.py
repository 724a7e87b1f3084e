"""The transformer against a plain NumPy one, and as a language model in the runner."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx
from safetensors.numpy import save_file
from scipy import special
from support import LEARNLAB, assert_identical, command, flat, trial_of, write_tokenizer

import learnlab
from learnlab.errors import Refusal
from learnlab.interfaces import Schema
from learnlab.models import transformer_layers
from learnlab.models.network import make_network
from learnlab.models.transformer import Transformer

TEXT = "the cat sat on the mat.\n" * 40
TINY = "dataset=corpus dataset.path=text.txt dataset.context=8 model.layers=1 model.width=16 model.heads=2"
RESOLVE = socket.getaddrinfo  # before the tests' guard replaces it


@pytest.fixture(autouse=True)
def text_file(offline_in_an_empty_folder):
    Path("text.txt").write_text(TEXT)


def network(precision="float64", context=6, width=8):
    model = Transformer(layers=2, heads=2, width=width, dropout=0.0, patch="auto", pretrained=None)
    text = {"vocabulary": 11, "positions": context, "next_token": True}
    return make_network(
        model, Schema(task="multiclass", shape=(context,), classes=(), pixel_max=None, **text), precision
    )


def gpt2_arrays(vocabulary, width, layers, rng):
    shapes = {"wte.weight": (vocabulary, width), "wpe.weight": (12, width)}
    parts = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for name in ("ln_f", *(f"h.{n}.ln_{k}" for n in range(layers) for k in (1, 2))):
        shapes |= {f"{name}.weight": (width,), f"{name}.bias": (width,)}
    for n in range(layers):
        for name, (a, b) in parts.items():
            shapes |= {f"h.{n}.{name}.weight": (a * width, b * width), f"h.{n}.{name}.bias": (b * width,)}
    return {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}


def plain_gpt2(w, ids, layers, heads):
    """One sequence, a position and a head at a time."""

    def norm(name, h):
        standard = (h - h.mean(axis=1, keepdims=True)) / np.sqrt(h.var(axis=1, keepdims=True) + 1e-5)
        return standard * w[f"{name}.weight"] + w[f"{name}.bias"]

    def dense(name, h):
        return h @ w[f"{name}.weight"] + w[f"{name}.bias"]

    h = w["wte.weight"][ids].astype(float) + w["wpe.weight"][: len(ids)]
    for n in range(layers):
        q, k, v = np.split(dense(f"h.{n}.attn.c_attn", norm(f"h.{n}.ln_1", h)), 3, axis=1)
        mixed = np.zeros_like(h)
        for own in np.split(np.arange(h.shape[1]), heads):
            for t in range(len(ids)):
                mixed[t, own] = (
                    special.softmax(k[: t + 1, own] @ q[t, own] / len(own) ** 0.5) @ v[: t + 1, own]
                )
        h = h + dense(f"h.{n}.attn.c_proj", mixed)
        z = dense(f"h.{n}.mlp.c_fc", norm(f"h.{n}.ln_2", h))
        h = h + dense(f"h.{n}.mlp.c_proj", z / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3))))
    return norm("ln_f", h) @ w["wte.weight"].T


@pytest.fixture
def pretrained():
    Path("gpt").mkdir()
    write_tokenizer("gpt/tokenizer.json")
    arrays = gpt2_arrays(260, 8, 2, np.random.RandomState(0))
    save_file({f"transformer.{name}": array for name, array in arrays.items()}, "gpt/model.safetensors")
    Path("gpt/config.json").write_text(
        json.dumps({"model_type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 8})
    )
    return arrays


def test_no_position_sees_a_later_token_or_another_example(monkeypatch):
    monkeypatch.setattr(transformer_layers, "PARALLEL_VALUES", 1)
    rng, net = np.random.RandomState(0), network("float32")
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype("float32"), net.graph.params)
    scores, x = jax.jit(lambda x: net.scores(params, {}, x)), rng.randint(11, size=(3, 6)).astype(np.int32)
    for row, place in np.ndindex(x.shape):
        other = x.copy()
        other[row, place] = (x[row, place] + 1) % 11
        expected = np.zeros(x.shape, bool)
        expected[row, place:] = True
        np.testing.assert_array_equal((scores(other) != scores(x)).any(axis=2), expected)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (transformer_layers.gelu, jax.nn.gelu),
        (transformer_layers.standardized, lambda h: jax.nn.standardize(h, epsilon=1e-5)),
    ],
)
def test_own_derivatives_are_jaxs_to_second_order(ours, theirs):
    z, weights = np.random.RandomState(0).normal(size=(2, 2, 5))
    with jax.enable_x64(True):
        found, expected = (
            jax.jit(jax.hessian(lambda z, f=f: (f(z) ** 2 * weights).sum()))(z) for f in (ours, theirs)
        )
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.long
def test_pretrained_weights_give_a_plain_gpt2s_scores_and_the_run_outlives_them(train, pretrained):
    line = "dataset=corpus dataset.path=text.txt dataset.context=8 model.pretrained=gpt train.steps=1"
    run = train(f"{line} optimizer=sgd optimizer.lr=1e-30 train.batch_size=2")
    for keys, message in {
        "model.layers=3": "has model.layers=2",
        "dataset.context=13": "knows 12 positions",
        "dataset.tokenizer=bytes": "must be the model's own",
    }.items():
        with pytest.raises(Refusal, match=message):
            trial_of(f"{line} {keys}")
    Path("gpt/model.safetensors").rename("gpt/pytorch_model.bin")
    with pytest.raises(Refusal, match=r"holds no model\.safetensors"):
        trial_of(line)
    Path("gpt").rename("gone")
    ids = np.random.RandomState(1).randint(260, size=(2, 8))
    expected = [plain_gpt2(pretrained, row, layers=2, heads=2) for row in ids]
    np.testing.assert_allclose(learnlab.load(run.path).scores(ids), expected, atol=1e-4)


@pytest.mark.long
def test_rows_that_pad_a_pretrained_embedding_are_no_tokens(train, pretrained):
    arrays = gpt2_arrays(320, 8, 2, np.random.RandomState(0))
    save_file(arrays, "gpt/model.safetensors")
    line = "dataset=corpus dataset.path=text.txt dataset.context=8 model.pretrained=gpt train.steps=1"
    run, ids = train(f"{line} optimizer=sgd optimizer.lr=1e-30"), np.arange(252, 260)
    expected = plain_gpt2(arrays, ids, layers=2, heads=2)[:, :260]
    np.testing.assert_allclose(run.scores(ids[None])[0], expected, atol=1e-4)
    with pytest.raises(Refusal, match="must be the model's own"):
        trial_of(f"{line} dataset.tokenizer=bytes")


@pytest.mark.long
def test_a_language_model_learns_a_text_and_writes_it(train):
    run = train(f"{TINY} dataset.stride=1 optimizer=muon optimizer.adam_lr=0.01 train.steps=150")
    assert run.results["val_loss"] < 0.3
    assert run.results["test_perplexity"] == pytest.approx(np.exp(run.results["test_loss"]))
    # Every held-out token counts once, whatever the padding of the last window.
    x, y = map(np.asarray, trial_of(TINY).problem.data.val)
    chances = np.take_along_axis(special.log_softmax(run.scores(x), axis=2), y.clip(0)[..., None], axis=2)
    assert (y < 0).any() and run.results["val_loss"] == pytest.approx(-chances[y >= 0].mean(), rel=1e-4)
    Path("text.txt").unlink()
    written = command(
        [
            "eval",
            f"run={run.path}",
            "analysis=sample",
            "analysis.prompt=the cat sat",
            "analysis.temperature=0",
        ]
    )
    assert TEXT[:100] in written.stdout
    assert (run.path / "eval/sample/samples.txt").read_text().startswith(TEXT[:100])
    assert (
        "character ':' is not in"
        in command(["eval", f"run={run.path}", "analysis=sample", "analysis.prompt=a: b, ${c}"]).stderr
    )
    with pytest.raises(Refusal, match="analysis=sample"):
        run.predict("the cat")


def test_muon_leaves_embeddings_and_the_output_layer_to_adam():
    def moved(line):
        trial = trial_of(f"{line} optimizer=muon")
        names = [
            jax.tree_util.keystr(p, simple=True, separator="/")
            for p, _ in jax.tree.leaves_with_path(trial.problem.parameter_shapes())
        ]
        return [
            name
            for name, moves in zip(names, trial.parts.optimizer._moves(trial.problem), strict=True)
            if moves
        ]

    blocks = [f"blocks/0/{name}/kernel" for name in ("down", "projection", "qkv", "up")]
    assert moved(TINY) == moved("model=transformer model.layers=1 model.width=10 model.heads=2") == blocks
    assert moved("model.hidden=[10] optimizer.matrices=hidden") == ["layers/0/kernel"]
    assert moved("model.hidden=[10]") == ["layers/0/kernel", "layers/1/kernel"]


def test_patches_are_squares_of_the_image():
    layer = transformer_layers.PatchEmbedding(2, 3, 4, nnx.Rngs(0))
    image = np.random.RandomState(0).rand(3, 5, 3).astype("float32")
    padded = np.pad(image, [(0, 1), (0, 1), (0, 0)])
    squares = [padded[i : i + 2, j : j + 2].ravel() for i in (0, 2) for j in (0, 2, 4)]
    np.testing.assert_allclose(layer(image[None])[0], np.array(squares) @ layer.embedding[...], atol=1e-6)


@pytest.mark.long
def test_streaming_a_sweep_and_resuming_change_nothing(train):
    line = f"{TINY} model.dropout=0.1 regularizer=[l2,dropout] train.eval_every=4 train.eval_examples=9"
    whole = train(f"{line} train.steps=12")
    assert_identical(learnlab.resume(train(f"{line} train.steps=5").path, steps=12, quiet=True), whole)
    for other in (
        train(f"{line} train.steps=12 train.stream=true"),
        train(f"-m {line} train.steps=12 seed=0,1 train.width=2")[0],
    ):
        np.testing.assert_allclose(
            other.metrics.drop(columns="seconds"), whole.metrics.drop(columns="seconds"), rtol=1e-4
        )


@pytest.mark.long
def test_it_classifies_images(train):
    run = train("model=transformer model.layers=2 model.width=32 optimizer=adamw optimizer.lr=0.003")
    assert run.results["test_accuracy"] > 0.9


@pytest.fixture
def shakespeare():
    if not Path(os.environ.get("LEARNLAB_DATA_DIR", ""), "tiny_shakespeare").is_dir():
        pytest.skip("LEARNLAB_DATA_DIR does not hold tiny_shakespeare/")


@pytest.mark.slow
def test_the_preset_resumes_exactly_after_a_kill(train, shakespeare):
    line = "experiment=shakespeare_char train.steps=60 dataset.validation=0.01 train.checkpoint_every=20"
    with subprocess.Popen([*LEARNLAB, "train", *line.split(), "hydra.run.dir=killed"]) as process:
        while not Path("killed/checkpoints/20").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert learnlab.load("killed").status == "killed"
    assert_identical(learnlab.resume("killed", quiet=True), train(line))


@pytest.mark.slow
def test_distilgpt2_has_the_logits_of_transformers_and_fine_tunes(shakespeare, monkeypatch):
    """This one downloads the model from the hub."""
    torch, transformers = (pytest.importorskip(name) for name in ("torch", "transformers"))
    monkeypatch.setattr(socket, "getaddrinfo", RESOLVE)
    line = "dataset=tiny_shakespeare model.pretrained=distilbert/distilgpt2"
    line += " dataset.validation=0.004 dataset.test=0"
    problem = trial_of(line).problem
    x = problem.data.val.x[:3]
    with torch.no_grad():
        reference = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
        expected = reference(torch.tensor(x).long()).logits.numpy()
    error = np.abs(problem.network.scores(problem.start, {}, x) - expected).max()
    keys = "optimizer.lr=1e-4 train.steps=12 train.batch_size=4 train.eval_examples=8"
    run = learnlab.train(f"{line} {keys}".split(), quiet=True)
    losses = run.metrics["val_loss"].tolist()
    print(f"The logits differ by at most {error:.1e}; the validation loss goes {losses}.")
    assert error < 1e-3 and losses[-1] < losses[0] - 0.2 and np.isfinite(flat(run.params)).all()
