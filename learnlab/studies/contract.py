"""The contract suite: what any optimizer, model, regularizer and dataset must do together."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from learnlab.config.plain import Config
from learnlab.config.spec import RunSpec
from learnlab.engine.compile import program
from learnlab.engine.device import compilation_cache, computing_in
from learnlab.engine.group import TrialGroup
from learnlab.engine.step import StepFunctions
from learnlab.errors import Broken
from learnlab.studies.plain_loop import distance_from_plain_loop
from learnlab.studies.search import search_space
from learnlab.studies.tuning.effects import keys_without_effect
from learnlab.studies.workload_clauses import WorkloadClauses
from learnlab.training.jobs import make_jobs, reload_data
from learnlab.workloads.from_file.workload import file_workload_of

TOLERANCE = 1e-6  # between a trial alone and under vmap, in float64, relative to the largest value


class Finding(NamedTuple):
    clause: str
    passed: bool
    detail: str


def check(spec: RunSpec, beside_plain_loop: Config | None = None) -> Iterator[Finding]:
    """One finding for each clause. If the state's shape is unsound, nothing else can be tried.

    `beside_plain_loop` is for an optimizer's file: see `studies.plain_loop`.
    """
    suite = _Suite(spec)
    clauses: dict[str, Callable[[], str]] = {
        "keeps its state's shape": suite.stable_state,
        "makes progress": suite.progress,
        "resumes exactly": suite.resumes,
        "is the same in a batch": suite.batches,
    }
    if workload := file_workload_of(suite.trial.problem):
        del clauses["is the same in a batch"]  # its precision is the file's own, in which that is not exact
        clauses |= WorkloadClauses(suite.trial, workload).by_name()
    if beside_plain_loop:
        clauses["follows a plain loop"] = functools.partial(_follows_plain_loop, beside_plain_loop)
        clauses["reads its tuned hyperparameters"] = suite.reads_hyperparameters
    for number, (clause, test) in enumerate(clauses.items()):
        try:
            with compilation_cache():
                finding = Finding(clause, True, test())
        except Broken as error:
            finding = Finding(clause, False, str(error))
        except jax.errors.JAXTypeError as error:
            detail = (
                "it uses a traced value as a Python one. Real-valued settings are traced: use jnp.where, "
                f"or decide in `prepare`. JAX says: {' '.join(str(error).splitlines()[:2])}"
            )
            finding = Finding(clause, False, detail)
        yield finding
        if number == 0 and not finding.passed:
            return


class _Suite:
    def __init__(self, spec: RunSpec) -> None:
        self.spec = spec
        self.trial = make_jobs([spec])[0].trial

    def stable_state(self) -> str:
        functions = StepFunctions(self.trial.signature)
        with computing_in(self.trial.problem.precision):
            arrays, traced, (state, tally), rows, whole, _ = functions.step_arguments()
            after = {
                "step": jax.eval_shape(
                    functions.train_step, arrays, traced, (state, tally), rows, whole, whole
                )[0],
                "refresh": jax.eval_shape(functions.refresh, arrays, traced, state, whole)[0],
                "review": jax.eval_shape(functions.review, arrays, traced, state, whole)[0],
            }
        for name, changed in after.items():
            before, now = _shapes(state.optimizer), _shapes(changed.optimizer)
            for path in sorted(before.keys() | now.keys()):
                if before.get(path) != now.get(path):
                    raise Broken(f"`{name}` turns state{path} from {before.get(path)} into {now.get(path)}.")
        return f"{len(jax.tree.leaves(state))} arrays"

    def progress(self) -> str:
        start = TrialGroup.started(self.trial).evaluate()[0].metrics["objective"]
        end = self.alone.evaluate()[0].metrics["objective"]
        change = f"the objective goes from {start:.4g} to {end:.4g} in {self.alone.step} steps"
        if not end < (start if self.spec.value("workload") else 0.9 * start):  # whose least may be anywhere
            raise Broken(
                f"{change}. Check the update's sign and `params`, or add a learning rate under `check:`."
            )
        return change

    def resumes(self) -> str:
        stopped = TrialGroup.started(self.trial).run(self.trial.budget.steps // 3)
        state = {name: array[0] for name, array in stopped.snapshot()["state"].items()}
        # As a new process would: read the data again, and trace everything again.
        expected, again = self.alone.snapshot(), make_jobs([self.spec])[0]
        if not all(map(np.array_equal, again.trial.arrays(), self.trial.arrays())):
            raise Broken("the dataset gives other examples each time it is read. Seed it from a setting.")
        program.cache_clear()
        resumed = TrialGroup([again.trial], again.trial.arrays())
        resumed.restore([state], [stopped.position(0)])
        if name := _differs(resumed.run().snapshot(), expected, 0, 0.0):
            raise Broken(
                f"{name} differs after a resume. Keep all state in the state, and draw from the keys given."
            )
        return f"from step {stopped.step}"

    def batches(self) -> str:
        if self.trial.runs_on_host:
            return "not tried, since it steps on the host, one trial at a time"
        parts = self.trial.parts._replace(seed=self.trial.parts.seed ^ 1)
        pair = TrialGroup.started(dataclasses.replace(self.trial, parts=parts), self.trial).run()
        if name := _differs(pair.snapshot(), self.alone.snapshot(), 1, TOLERANCE):
            raise Broken(f"{name} differs when the trial runs under vmap beside another.")
        return f"within {TOLERANCE:g}"

    def reads_hyperparameters(self) -> str:
        space = search_space({"optimizer": self.spec.config["optimizer"]})
        if keys := keys_without_effect(self.spec.config, space, functools.cache(reload_data)):
            raise Broken(f"{', '.join(keys)} has no effect here. If that is meant, give it None in SEARCH.")
        return ", ".join(space) or "it has none"

    @functools.cached_property
    def alone(self) -> TrialGroup:
        return TrialGroup.started(self.trial).run()


def _follows_plain_loop(config: Config) -> str:
    distance, allowed = distance_from_plain_loop(config)
    detail = f"the weights differ by {distance:.1g} of the distance trained"
    if not distance <= allowed:
        raise Broken(f"{detail}, where rounding explains {allowed:.1g}.")
    return detail + (", though rounding alone can change this method's path" if allowed > 0.1 else "")


def _shapes(tree: Any) -> dict[str, str]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path): f"{leaf.dtype}{list(leaf.shape)}" for path, leaf in leaves}


def _differs(found: Any, expected: Any, slot: int, tolerance: float) -> str | None:
    """The name of the first of the model's arrays that is not as expected."""
    for name, array in expected["model"].items():
        limit = tolerance * max(1, np.abs(np.nan_to_num(array)).max())
        if not np.allclose(found["model"][name][slot], array[0], rtol=0, atol=limit, equal_nan=True):
            return name
    return None
