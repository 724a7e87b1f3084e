"""Compiles a job for GPUs that need not be there, and says what it would need of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from learnlab._system import hardware
from learnlab._system.files import write_json, write_text
from learnlab.config.spec import RunSpec
from learnlab.data.dataset import Data, Dataset
from learnlab.engine.compile import program
from learnlab.engine.kernels import summarize
from learnlab.engine.scheduler import GroupPlan, plan
from learnlab.training.jobs import Job, load_data, make_jobs
from learnlab.training.throughput import step_flops

_FILES = {"train": "train_step", "train_occasional": "occasional_step", "observe": "monitors"}


def compile_specs(specs: Sequence[RunSpec], output: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Inside `hardware.compiling_for`: yield the folder and the compile.json of each distinct program.

    One program is written to `output`, and several to numbered folders in it.
    """
    loaded: dict[tuple[Dataset, bool], Data] = {}

    def load(dataset: Dataset, stream: bool) -> Data:
        if (dataset, stream) not in loaded:
            loaded[dataset, stream] = load_data(dataset.for_compiling(), stream)
        return loaded[dataset, stream]

    jobs = make_jobs(specs, load, warn=True)
    distinct: dict[Any, GroupPlan] = {}
    for group in plan([job.trial for job in jobs]):
        distinct.setdefault((jobs[group.members[0]].trial.signature, group.width, group.placement), group)
    for number, group in enumerate(distinct.values()):
        folder = output / str(number) if len(distinct) > 1 else output
        yield folder, _compiled(jobs[group.members[0]], group, folder)


def _compiled(job: Job, group: GroupPlan, folder: Path) -> dict[str, Any]:
    trial, described = job.trial, hardware.described()
    assert described
    made = program(trial.signature, group.width, trial.period is not None, group.placement)
    evaluation = "sums" if trial.signature.example else "measure"
    names = _FILES | {evaluation: "evaluate"}
    texts = {name: made.compiled[name].as_text() for name in names.keys() & made.compiled.keys()}
    evaluation_bytes = made.peak_bytes(*made.compiled.keys() - {"train", "train_occasional"})
    flops = step_flops(trial)
    record = {
        "overrides": job.spec.overrides,
        "device": described.gpu.kind,
        "devices": group.placement.devices,
        "shard": group.placement.shard,
        "trials": group.width,
        "precision": trial.problem.precision,
        "parameters": trial.problem.parameters,
        "flops": flops and flops * group.width,
        "bytes": made.step_bytes,
        "evaluation_bytes": evaluation_bytes,
        "device_bytes": described.usable_bytes,
        "fits": max(made.step_bytes, evaluation_bytes) <= described.usable_bytes,
    } | summarize(texts["train"])._asdict()
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        write_text(folder / f"{names[name]}.hlo.txt", text)
    write_json(folder / "compile.json", record)
    return record
