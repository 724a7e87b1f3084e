"""`learnlab compile`: what XLA's GPU compiler makes of real jobs. They need JAX's CUDA plugin, and no GPU."""

import json
import os
import re
from pathlib import Path

import pytest
from support import OWN, options, process

from learnlab.engine.kernels import summarize

pytestmark = pytest.mark.cuda

TINY = "dataset=fineweb dataset.vocabulary=256 dataset.context=32 model.layers=2 model.width=64 model.heads=2"
# These need a finite sum with a small table, full batches, or another kind of model.
NOT_FOR_TEXT = {"adaboost", "selfieboost", "geco", "catalyst", "sdca", "sag", "saga", "svrg"}
NOT_FOR_TEXT |= {"gd", "nesterov", "fista", "lbfgs", "optax"}
GIB = 2**30
BILLION = (
    "dataset=fineweb model.layers=16 model.width=2048 model.heads=16 model.kv_heads=4 model.mlp_width=7168"
)
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}


def compiled(line, status=0):
    """The compile.json of each program."""
    result = process(f"compile output=out {line}", env=ENVIRONMENT, timeout=1200)
    assert result.returncode == status and "Fits" in result.stdout, result.stderr
    paths = sorted(Path("out").rglob("compile.json"), key=lambda path: path.parent.name.zfill(3))
    return [json.loads(path.read_text()) for path in paths]


def matmuls(record):
    return {kind.split()[1]: count for kind, count in record["kernels"].items() if kind.startswith("matmul")}


def test_gpt2_is_in_bfloat16_with_fused_attention_and_little_traffic():
    (step,) = compiled("experiment=gpt2_small train.batch_size=16")
    assert step["bytes"] <= 11.5 * GIB and step["traffic"] <= 62e9 and step["fits"]
    assert matmuls(step) == {"bf16": 12 * 12 + 3}
    assert step["kernels"]["fused attention"] == step["kernels"]["fused attention backward"] == 12
    assert step["flops"] == pytest.approx(855e6 * 16 * 1024, rel=0.002) and not step["host_waits"]
    text = Path("out/train_step.hlo.txt").read_text()
    assert text.count('custom_call_target="__cudnn$fmhaSoftmax"') == 12
    assert "__cudnn$fmha" in Path("out/evaluate.hlo.txt").read_text()


def test_a_llama_of_a_billion_parameters_fits_eight_gpus_with_muon():
    (step,) = compiled(f"devices=8 {BILLION} optimizer=muon train.batch_size=32 train.clip=1")
    assert step["parameters"] > 1e9 and step["bytes"] <= 20 * GIB and step["shard"] == "fsdp"
    assert set(matmuls(step)) == {"bf16"} and step["kernels"]["fused attention"] == 16
    assert step["collectives"]["all-gather"] and step["collectives"].keys() & {"all-reduce", "reduce-scatter"}
    # Seven for each layer and one for the head, in three passes; and three shapes, in five iterations.
    assert matmuls(step)["bf16"] <= 3 * (7 * 16 + 1) + 3 * 5 * 3


def test_the_main_job_and_a_vmapped_sweep(mnist):
    (one,) = compiled("device=a100 optimizer=acc_sgd dataset=mnist")
    assert "A100" in one["device"] and set(matmuls(one)) == {"f32"} and not one["host_waits"]
    (sweep,) = compiled("-m optimizer=acc_sgd dataset=mnist optimizer.c=1,2,4,8 seed=range(16)")
    assert sweep["trials"] == 64 and sweep["flops"] == 64 * one["flops"]
    assert sum(matmuls(sweep).values()) == sum(matmuls(one).values()) and not sweep["host_waits"]


@pytest.mark.parametrize("half", [0, 1])
def test_every_optimizer_on_a_small_transformer_steps_without_the_host(half):
    names = sorted(set(options("optimizer")) - NOT_FOR_TEXT)[half::2]
    records = compiled(f"-m {TINY} optimizer={','.join(names)}")
    assert len(records) == len(names)
    for name, record in zip(names, records, strict=True):
        assert f"optimizer={name}" in record["overrides"]
        assert not record["host_waits"] and record["kernels"]["fused attention"], name
        assert set(matmuls(record)) == ({"bf16", "f32"} if name in ("soap", "shampoo") else {"bf16"}), name
    for path in Path("out").glob("*/occasional_step.hlo.txt"):
        # One for each side of each of the four or five shapes, where there are 16 matrices.
        assert 0 < len(re.findall(r'custom_call_target="\w*(syev|geqrf)', path.read_text())) <= 20


def test_the_other_optimizers_compile_on_their_own_problems():
    line = "model=linear regularizer=l2 dataset.limit=256 train.optimum=false dataset.positive=3"
    records = compiled(f"-m {line} optimizer=sdca,sag,saga,svrg,nesterov,lbfgs")
    assert [record["host_waits"] > 0 for record in records] == [False] * 5 + [True]  # a line search


def test_second_derivatives_and_a_users_module():
    (watched,) = compiled(f"{TINY} monitor=sharpness optimizer=optax optimizer.name=sophia")
    assert watched["kernels"]["fused attention"] and Path("out/monitors.hlo.txt").exists()
    images = "model=transformer model.layers=1 train.precision=bfloat16"
    assert len(compiled(f"-m {images} regularizer=bishop,input_gradient output=out/images")) == 3
    (*_, own) = compiled(f"{OWN} dataset=fineweb dataset.context=32 dataset.vocabulary=256 model=decoder")
    assert set(matmuls(json.loads(Path("out/compile.json").read_text()))) == {"bf16"}, own


def test_rematerialization_saves_memory_and_a_job_too_large_is_told_so():
    line = "dataset=fineweb dataset.vocabulary=256 model.layers=32 model.width=1024 model.heads=16"
    kept, recomputed = compiled(f"-m device=a100_40gb {line} train.batch_size=32 model.remat=false,true", 3)
    assert not kept["fits"] and recomputed["fits"] and recomputed["bytes"] < kept["bytes"] / 3
    assert recomputed["kernels"]["fused attention"] == 64 and kept["flops"] == recomputed["flops"]


def test_the_top_rung_of_the_standard_ladder_fits_under_mup():
    rungs = "~ladder.rungs.llama_30m ~ladder.rungs.llama_53m"
    _, top = compiled(f"ladder=standard {rungs} optimizer=muon")
    assert top["fits"] and 120e6 < top["parameters"] <= 124e6
    assert top["kernels"]["fused attention"] == 12 * 4  # layers times micro-batches
    assert set(matmuls(top)) == {"bf16"}


def test_fsdp_never_holds_a_billion_parameters_gathered():
    """With few tokens, all that a step holds beside its state is less than the parameters in bfloat16."""
    (step,) = compiled(f"devices=8 {BILLION} optimizer=adamw train.batch_size=8 dataset.context=128")
    state = 3 * 4 * step["parameters"] / 8
    assert step["parameters"] > 1e9 and step["shard"] == "fsdp"
    assert 0 < step["bytes"] - state < 0.7 * 2 * step["parameters"]


@pytest.mark.parametrize("model", ["llama", "llama model.tied_head=true", "transformer"])
def test_accumulated_gradients_are_reduced_once(model):
    line = f"{TINY} model={model} devices=8 train.shard=batch train.batch_size=64 train.accumulate=4"
    (step,) = compiled(f"{line} train.clip=1 optimizer=adamw")
    text = Path("out/train_step.hlo.txt").read_text()
    loops, entry = (re.findall(r"= (.*) all-reduce-start\(", part) for part in text.split("\nENTRY "))
    assert loops == ["f32[]"]  # the loss
    assert len(entry) == 1 and step["collectives"]["all-reduce"] == 1 + 4


def test_soap_and_shampoo_on_eight_gpus_use_no_tf32_and_no_large_batched_qr():
    line = f"-m devices=8 train.shard=fsdp {TINY} model.layers=8 model.width=160 optimizer=soap,shampoo"
    for number, step in enumerate(compiled(line)):
        text = Path(f"out/{number}/occasional_step.hlo.txt").read_text()
        assert set(matmuls(step)) == set(matmuls(summarize(text)._asdict())) == {"bf16", "f32"}
    shapes = re.findall(r"= \(f32\[([\d,]+)\].*geqrf", Path("out/0/occasional_step.hlo.txt").read_text())
    assert shapes and all(shape.count(",") == 1 for shape in shapes)
    (coarse,) = compiled(f"{TINY} train.precision=tensorfloat32 output=out/9")[2:]
    assert set(matmuls(coarse)) == {"tf32"}


def test_flash_attention_takes_odd_lengths_and_heads_up_to_256_and_says_when_it_cannot():
    records = compiled(f"-m {TINY} dataset.context=33 model.width=36,512")
    images = "model=transformer model.layers=2 model.patch=3 train.precision=bfloat16"  # 9 patches
    records += compiled(f"{images} output=out/9")[2:]
    assert [record["kernels"]["fused attention backward"] for record in records] == [2, 2, 2]
    result = process(f"compile {TINY} model.width=512 device=a100", env=ENVIRONMENT)
    assert result.stderr.count("heads of up to 128 features") == 1 and "fused" not in result.stdout


def test_a_step_on_several_gpus_is_found_in_the_compilation_cache():
    """JAX's key for a program is then the same in each process."""
    line = f"compile {TINY} devices=8 train.shard=batch output=out"
    for name in "ab":
        assert process(line, env=ENVIRONMENT | {"JAX_DUMP_IR_TO": name}).returncode == 0
    (first,), (second,) = (Path(name).glob("*train_step*compile.mlir") for name in "ab")
    assert "fmha" in first.read_text() and first.read_text() == second.read_text()
