"""Checks a run's monitors, and chooses the sample of examples that they see."""

from collections.abc import Sequence

from learnlab.engine.trial import Watch
from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Context, Monitor, Problem
from learnlab.problems.blocks import BLOCK, block_rows
from learnlab.problems.examples import OnExamples
from learnlab.problems.risk import EmpiricalRisk

SAMPLE_BLOCKS = 2  # in the sample of a run in batches, unless a monitor asks for another size


def watch_of(
    monitors: Sequence[Monitor], problem: Problem, budget: Budget, period: int | None
) -> Watch | None:
    if not monitors:
        return None
    schema = problem.schema if isinstance(problem, OnExamples) else None
    for monitor in monitors:
        name = f"monitor={monitor.option_name()}"
        monitor.check_needs(name, Context(schema, problem, budget))
        if monitor.fills("score") and not (isinstance(problem, OnExamples) and len(problem.sizes) > 1):
            raise Refusal(f"{name} scores predictions on validation or test examples, and this run has none.")
        if monitor.fills("score") and schema and schema.next_token:
            raise Refusal(f"{name} takes all of a split's scores at once, and a text has too many.")
        if monitor.fills("measure") and schema and not isinstance(problem, EmpiricalRisk):
            raise Refusal(f"{name} looks into training, and this model's solver fits in one step.")
    monitors = tuple(monitor.prepare(problem, budget) for monitor in monitors)
    block, size = block_rows(schema) if schema else BLOCK, problem.size or 1
    usual = SAMPLE_BLOCKS * block if budget.batch_size else size
    sizes = tuple(min(size, one.sample_size() or usual) for one in monitors if one.fills("measure"))
    sample = max([budget.batch_size or 1, *sizes]) if problem.size else None
    return Watch(monitors, sample, sizes, block, period)
