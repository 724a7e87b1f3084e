"""`learnlab compile`."""

import logging
import os
from pathlib import Path
from typing import Annotated, Any

import pydantic
from omegaconf import DictConfig

from learnlab._system.files import absolute
from learnlab.config.arguments import arguments_of
from learnlab.config.composition import grid, is_multirun, plain, run_spec, sweep_specs, task_overrides
from learnlab.errors import Refusal, UnmetRequirement, suggest

_OWN_KEYS = ("device", "devices", "output", "ladder")


def task(config: DictConfig) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"  # a GPU that is there stays free
    logging.getLogger("jax._src.xla_bridge").setLevel(logging.CRITICAL)  # the plugin finds no device
    import jax

    jax.config.update("jax_platforms", "cpu")  # an optimizer's file may have imported it already
    from learnlab._system import hardware
    from learnlab.api.compile import compile_specs
    from learnlab.config.ladders import rung_specs
    from learnlab.settings import Component, construct

    class Settings(Component):
        device: str
        devices: Annotated[int, pydantic.Field(gt=0, le=512)]
        output: str | None

    own = construct(Settings, plain(config, _OWN_KEYS[:-1]), "")
    if own.device.lower() not in hardware.GPUS:
        raise Refusal(f"device={own.device} is not known. {suggest(own.device, hardware.GPUS)}")
    arguments, output = arguments_of(config), absolute(own.output or config.hydra.run.dir)
    overrides = [word for word in task_overrides(config.hydra) if word.partition("=")[0] not in _OWN_KEYS]
    job = arguments._replace(overrides=overrides, multirun=is_multirun(config))
    with hardware.compiling_for(hardware.GPUS[own.device.lower()], own.devices):
        if config.get("ladder"):
            specs = rung_specs(config, job)
        elif is_multirun(config):
            swept = grid(arguments.loader(), overrides)
            specs = sweep_specs(arguments.loader(), job.compose_command("train"), swept, 0)
        else:
            specs = [run_spec(job.compose_command("train"))]
        too_large = []
        for folder, record in compile_specs(specs, output):
            _print(record, folder, is_sweep=is_multirun(config) and len(specs) > 1)
            too_large += [] if record["fits"] else [str(folder)]
    if too_large:
        raise UnmetRequirement(f"The job does not fit device={own.device}. See {', '.join(too_large)}.")


def _print(record: dict[str, Any], folder: Path, is_sweep: bool) -> None:
    from learnlab.engine.compile import STEP_REMEDY

    def counts(kind: str) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in record[kind].items()) or "none"

    step, evaluation, usable = (record[key] / 2**30 for key in ("bytes", "evaluation_bytes", "device_bytes"))
    sharding = f", train.shard={record['shard']}" if record["devices"] > 1 else ""
    lines = {
        "Trials": is_sweep and f"{record['trials']} at once, such as {' '.join(record['overrides'])}",
        "Devices": f"{record['devices']} x {record['device']}{sharding}",
        "Parameters": record["parameters"] and f"{record['parameters']:,}",
        "Precision": record["precision"],
        "Memory": f"{step:,.2f} GiB a device to train, {evaluation:,.2f} to evaluate, of {usable:.1f}",
        "FLOPs": record["flops"] and f"{record['flops']:.3g} a step, in the model",
        "Traffic": f"{record['traffic'] / 1e9:,.2f} GB a step on each device",
        "Kernels": counts("kernels"),
        "Collectives": record["devices"] > 1 and counts("collectives"),
        "Host waits": record["host_waits"] and f"{record['host_waits']} a step, at branches or open loops",
        "Fits": "yes" if record["fits"] else f"no. {STEP_REMEDY}",
        "Written to": folder,
    }
    print("\n".join(f"{title:<12}{text}" for title, text in lines.items() if text), end="\n\n", flush=True)
