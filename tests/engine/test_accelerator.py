"""An accelerator's code path, taken on the CPU; and its programs, lowered for CUDA."""

import dataclasses
import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from omegaconf import OmegaConf
from support import SMALL, assert_identical, flat, trial_of

import learnlab
from learnlab._system import memory
from learnlab.api import launch
from learnlab.config.composition import requests_gpu
from learnlab.engine import compile as chunks
from learnlab.engine import device, multihost, scheduler
from learnlab.engine.compile import compiler_options, program
from learnlab.engine.device import computing_in
from learnlab.engine.group import TrialGroup
from learnlab.engine.profile import profile
from learnlab.engine.step import StepFunctions
from learnlab.errors import Refusal

LINE = f"{SMALL} optimizer=adam train.steps=120 train.eval_every=50"


@pytest.fixture
def accelerator(monkeypatch):
    """Calling it makes the engine take the CPU for one."""

    def pretend():
        monkeypatch.setattr(device, "is_cpu", lambda: False)
        program.cache_clear()

    yield pretend
    program.cache_clear()


def test_the_clock_never_changes_which_steps_form_blocks():
    rng = np.random.default_rng(0)
    for _ in range(300):
        start, length, block = rng.integers(100), rng.integers(1, 200), 2 ** rng.integers(5)
        step, stop, found = start, start + length, []
        while step < stop:
            count = chunks.chunk_length(step, rng.integers(1, 40), stop - step, block)
            assert 0 < count < 40
            found += [(step + done, size) for done, size in chunks.calls(step, count, block)]
            step += count
        assert found == [(start + done, size) for done, size in chunks.calls(start, length, block)]
        assert sum(size for _, size in found) == length
        assert sum(size == 1 for _, size in found) <= (2 * block - 2 if block > 1 else length)


def test_blocks_give_what_one_loop_gives_and_resume_exactly(train, accelerator):
    expected = train(LINE)
    accelerator()
    found = train(LINE)
    np.testing.assert_allclose(flat(found.params), flat(expected.params), atol=1e-5)
    assert found.metrics["grad_evals"].tolist() == [0, 1600, 3200, 3840]
    halted = train(LINE.replace("steps=120", "steps=50"))
    assert_identical(learnlab.resume(halted.path, steps=120, quiet=True), found)


def test_the_next_chunk_is_sent_before_the_last_is_read(accelerator):
    accelerator()
    trial = trial_of(LINE)
    group = TrialGroup([trial], trial.arrays())
    group.start()
    group.take_steps(16)
    assert np.isnan(group.loss).all()  # not read yet
    group.take_steps(16)
    of_the_first = group.loss[0]
    assert group.position(0).grad_evals == 32 * 32  # which waits for both
    assert group.loss[0] < of_the_first


def lowered_for_cuda(line, name):
    signature = trial_of(line).signature
    functions = StepFunctions(signature)
    function = functions.train_steps if name == "loop" else lambda *own: functions.train_block(16, *own)
    with computing_in(signature.precision):
        traced = jax.jit(function).trace(*profile(signature).arguments)
        return traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("line", [LINE, "model=linear regularizer=l2 optimizer=saga train.optimum=false"])
def test_a_block_for_cuda_is_a_loop_of_known_length_that_never_calls_the_host(line):
    def first_limit(text):
        condition = text[text.index("stablehlo.while") :].partition("} do {")[0]
        return re.findall(r"constant dense<(\d+)>", condition)

    block = lowered_for_cuda(line, "block")
    assert first_limit(block) == ["16"] and not first_limit(lowered_for_cuda(line, "loop"))
    assert not re.search("callback|infeed|outfeed|stablehlo.case", block)


@pytest.mark.parametrize(
    ("precision", "asked"), [("float32", "HIGHEST"), ("tensorfloat32", "HIGH"), ("bfloat16", "DEFAULT")]
)
def test_each_precision_asks_cuda_for_its_products(precision, asked):
    text = lowered_for_cuda(f"{LINE} train.precision={precision}", "block")
    assert set(re.findall(r"precision = \[(\w+),", text)) == {asked}


@pytest.mark.parametrize("model", ["linear", "mlp", "cnn", "transformer model.layers=1"])
def test_bfloat16_does_not_round_the_scores(model):
    problem, rng = trial_of(f"model={model} train.precision=bfloat16").problem, np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.1, leaf.shape).astype("f"), problem.parameter_shapes())
    scores = jax.jit(problem.scores)(params, problem.data.train.x[:8])
    assert np.mean(scores != scores.astype("bfloat16").astype("float32")) > 0.9


def test_deterministic_is_a_compiler_option_that_xla_knows(train, accelerator):
    assert not compiler_options(trial_of(f"{LINE} train.deterministic=true").signature, "train")
    accelerator()
    options = compiler_options(trial_of(f"{LINE} train.deterministic=true").signature, "measure")
    assert options == {"xla_gpu_deterministic_ops": True}
    assert not compiler_options(trial_of(LINE).signature, "measure")
    assert jax.jit(abs).lower(-1.0).compile(options)(-1.0) == 1


def seeds(line, count):
    trial = trial_of(line)
    return [dataclasses.replace(trial, parts=trial.parts._replace(seed=seed)) for seed in range(count)]


def test_small_convolutional_trials_run_side_by_side(accelerator):
    accelerator()
    assert [piece.width for piece in scheduler.plan(seeds("model=cnn", 8))] == [8]


def test_the_compiler_is_asked_when_the_estimate_does_not_fit(accelerator, monkeypatch):
    accelerator()
    trials = seeds(LINE, 64)
    room = profile(trials[0].signature).data_bytes + 2 * scheduler._trial_bytes(trials[0])
    monkeypatch.setattr(memory, "memory_bytes", lambda: int(room / 0.8))
    width = scheduler.plan(trials)[0].width
    assert 2 < width < 64
    assert program(trials[0].signature, width, False).peak_bytes("train", "measure") <= room


def test_a_linear_model_needs_no_cpu_device(train, monkeypatch):
    def only_the_default(*arguments, backend=None, real=jax.local_devices):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return real(*arguments)

    monkeypatch.setattr(jax, "local_devices", only_the_default)
    run = train("model=linear regularizer=l2 regularizer.l2.weight=0.0123 dataset.limit=99 train.steps=2")
    assert run.results["gap"] > 0


@pytest.mark.parametrize(
    ("variables", "own"),
    [
        ("SLURM_NTASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_LOCALID=0 CUDA_VISIBLE_DEVICES=0,1,2,3", [0, 1, 2, 3]),
        ("SLURM_NTASKS=4 SLURM_STEP_NUM_NODES=2 SLURM_LOCALID=1 CUDA_VISIBLE_DEVICES=4,5,6,7", [2, 3]),
        ("SLURM_NTASKS=4 SLURM_STEP_NUM_NODES=1 SLURM_LOCALID=3 CUDA_VISIBLE_DEVICES=3", [0]),
        ("SLURM_NTASKS=2 SLURM_GPUS_PER_TASK=2 SLURM_LOCALID=1 CUDA_VISIBLE_DEVICES=2,3", [0, 1]),
        ("SLURM_NTASKS=2 SLURM_LOCALID=1", None),
    ],
)
def test_slurm_tasks_share_all_of_a_nodes_gpus(variables, own, monkeypatch):
    monkeypatch.setattr(
        multihost, "os", SimpleNamespace(environ=dict(v.split("=") for v in variables.split()))
    )
    assert multihost.own_gpus() == own


@pytest.mark.parametrize(
    ("keys", "requested"),
    [
        ({"gpus_per_node": 1}, True),
        ({"gres": "gpu:a100:2"}, True),
        ({"additional_parameters": {"gpus": 2}}, True),
        ({"gpus_per_node": None, "gres": "tmp:10G", "additional_parameters": {}}, False),
    ],
)
def test_a_launcher_requests_a_gpu_by_any_of_its_keys(keys, requested):
    assert requests_gpu(OmegaConf.create({"hydra": {"launcher": keys}})) == requested


def test_a_job_that_was_meant_for_a_gpu_does_not_train_on_a_cpu_in_silence(
    train, monkeypatch, caplog, tmp_path
):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # as submitit_local leaves it
    with pytest.raises(Refusal, match="JAX finds none"):
        launch._job(tmp_path, None, True, ["2", "5"], OmegaConf.create({"job": 1}))
    assert multihost.os.environ["CUDA_VISIBLE_DEVICES"] == "5"
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    train("dataset=quadratic train.steps=2")
    assert "JAX finds none" in caplog.text
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert multihost.unused_gpu(True) is None


@pytest.mark.parametrize("name", ["soap", "shampoo"])
def test_steps_with_occasional_work_have_a_program_of_their_own(train, accelerator, name):
    line = f"{SMALL} optimizer={name} optimizer.frequency=3 train.steps=12 train.precision=float64"
    expected = train(line)
    accelerator()
    np.testing.assert_allclose(flat(train(line).params), flat(expected.params), atol=1e-9)
    texts = {
        name: own.as_text() for name, own in program(trial_of(line).signature, 1, False).compiled.items()
    }
    assert " conditional(" in texts["train_occasional"] and " conditional(" not in texts["train"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_micro_batch_size_accumulates_the_same_gradient(train, stream):
    line = f"{LINE} train.steps=8 train.stream={stream} train.precision=float64"
    found, expected = train(f"{line} train.micro_batch_size=5"), train(line)
    assert found.results == pytest.approx(expected.results, rel=1e-9)
    small, whole = (
        profile(trial_of(f"{line} {keys}").signature) for keys in ("train.micro_batch_size=8", "")
    )
    assert small.least_step_bytes < whole.least_step_bytes


def test_a_cuda_plugin_that_an_upgrade_left_behind_is_refused(train, monkeypatch, tmp_path):
    (info := tmp_path / "site/jax_cuda12_plugin-0.5.3.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: jax-cuda12-plugin\nVersion: 0.5.3\n")
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    with pytest.raises(Refusal, match=r"pip install 'jax\[cuda12\]=="):
        train("dataset=quadratic train.steps=2")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert train("dataset=quadratic train.steps=2").status == "finished"
