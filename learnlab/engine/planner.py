"""Groups trials that can share a program, and cuts each group into pieces that run at once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from learnlab import memory
from learnlab.engine import device
from learnlab.engine.profile import evaluation_bytes, profile
from learnlab.engine.program import program
from learnlab.engine.trial import Trial

MAX_AUTO_WIDTH = 128  # each running trial holds a file open
TINY_STEP_BYTES = 2**14  # below this a CPU spends its time on dispatch, which vmap shares


class Piece(NamedTuple):
    members: list[int]  # positions in the list of trials
    width: int  # equal for a group's pieces, so that they share a program; the last one is padded


def plan(trials: Sequence[Trial]) -> list[Piece]:
    """Refuses a trial that cannot fit. The plan depends only on the trials and the kind of device."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, trial in enumerate(trials):
        rhythm = trial.budget, trial.eval_every, trial.checkpoint_every, trial.width
        groups[id(trial.problem.data), trial.signature, rhythm].append(number)
    pieces = []
    for members in groups.values():
        count = -(-len(members) // _most_at_once(trials[members[0]], len(members)))
        width = -(-len(members) // count)
        pieces += [Piece(members[start : start + width], width) for start in range(0, len(members), width)]
    return pieces


def _most_at_once(trial: Trial, waiting: int) -> int:
    costs = profile(trial.signature)
    asked = 1 if trial.width == "auto" else min(trial.width, waiting)
    memory.require_memory(
        costs.data_bytes + 2 * asked * costs.state_bytes,  # a checkpoint copies the state
        "The data, the model and the optimizer's state need",
        "Lower the model's size, dataset.limit or train.width.",
    )
    if costs.data_bytes + asked * costs.step_bytes > memory.memory_bytes():
        # That is an overestimate. Compiling finds the true need, and refuses it if it is too much.
        program(trial.signature, asked, trial.period is not None)
    if trial.width != "auto" or waiting == 1:
        return asked
    if device.is_cpu():
        # Beyond tiny steps, vmap saves a CPU no arithmetic and overflows its caches.
        return MAX_AUTO_WIDTH if costs.step_bytes < TINY_STEP_BYTES else 1
    each = 2 * costs.state_bytes + max(costs.step_bytes, evaluation_bytes(trial.signature))
    return max(1, min(MAX_AUTO_WIDTH, int(0.8 * memory.memory_bytes() - costs.data_bytes) // each))
