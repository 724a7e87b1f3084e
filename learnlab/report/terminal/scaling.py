"""What a scaling study prints: its cost before it starts, and its answer at the end."""

from pathlib import Path

import jax

from learnlab._system import hardware
from learnlab.engine import device
from learnlab.report import remarks, scaling_text
from learnlab.report.terminal.results import print_paragraphs, print_table
from learnlab.report.terminal.verdicts import on_reuse
from learnlab.studies.scaling.findings import changes_ratio
from learnlab.studies.scaling.folder import LadderPlan, ScalingTables
from learnlab.studies.scaling.study import Cost, Scaling

# For the estimate of the time.
CORE_FLOPS, UNKNOWN_PEAK, UTILIZATION = 4e10, 1e14, 0.3
RUN_SECONDS, COMPILE_SECONDS = 0.3, 8.0


def announcement(study: Scaling) -> str:
    plan, cost = study.plan, study.cost()
    size = (
        f"{len(plan.extent.methods)} methods on {len(plan.workloads)} rungs, {plan.settings.seeds} repeats. "
        f"In all, about {cost.runs:,} runs and {cost.flops:.2g} FLOPs to train: roughly {_duration(cost)} on "
        "this machine, or more for an optimizer with costly steps."
    )
    ratio = scaling_text.on_ratio(study.sizes)
    if study.axis == "parameters" and changes_ratio(study.sizes):
        first = study.sizes.iloc[0]
        tokens = (study.sizes["parameters"] * first["tokens"] / first["parameters"]).map("{:.0f}".format)
        ratio = f"Warning: {ratio} To keep the first rung's, give them {', '.join(tokens)} tokens."
    return "\n".join([size, ratio, *on_reuse(study)])


def _duration(cost: Cost) -> str:
    peak = hardware.peak_flops(jax.devices()[0].device_kind) or UNKNOWN_PEAK
    rate = CORE_FLOPS * device.cores() if device.is_cpu() else UTILIZATION * peak * jax.device_count()
    minutes = (cost.flops / rate + RUN_SECONDS * cost.runs + COMPILE_SECONDS * cost.programs) / 60
    return f"{max(1, minutes):.0f} min" if minutes < 120 else f"{minutes / 60:,.0f} hours"


def print_scaling(tables: ScalingTables, plan: LadderPlan, path: Path) -> None:
    speedups = tables.speedups
    shown = scaling_text.cells(speedups)
    print_table(list(shown.columns), shown.to_numpy().tolist())
    warnings = [*scaling_text.on_bounds(speedups), *scaling_text.warnings(tables, plan)]
    print_paragraphs(
        [scaling_text.on_method(plan), scaling_text.on_ratio(tables.scaling), *remarks.on_versions(plan)],
        list(scaling_text.backtests(speedups)),
        [f"Warning: {text}" for text in warnings],
        list(scaling_text.answers(speedups, plan.settings.reference)),
    )
    print(f"\nScaling folder: {path}")
