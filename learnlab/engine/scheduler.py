"""Decides which trials share a program, how many run at once, and on which devices."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax

from learnlab._system import memory
from learnlab.engine import device, multihost
from learnlab.engine.compile import STEP_REMEDY, program
from learnlab.engine.profile import evaluation_bytes, profile
from learnlab.engine.sharding import ONE_DEVICE, Placement
from learnlab.engine.trial import Trial
from learnlab.errors import Refusal

MAX_AUTO_WIDTH = 128  # each running trial holds a file open
MAX_LANES = 8  # beyond this, they wait for Python
TINY_STEP_BYTES = 2**14  # below this a CPU spends its time on dispatch, which vmap shares
# A step above this fills an accelerator alone, and vmap would only turn its convolutions into grouped ones.
LARGE_STEP_BYTES = 2**31
FSDP_SHARE = 0.1  # train.shard=auto shards a state that would take more of a device's memory


class GroupPlan(NamedTuple):
    """Trials that are to run at once."""

    members: list[int]  # positions in the list of trials
    width: int  # equal for all groups of one program; the last one is padded
    placement: Placement = ONE_DEVICE


def groups(trials: Sequence[Trial]) -> list[list[int]]:
    """The positions of trials that can advance in lockstep through one program."""
    found: dict[Hashable, list[int]] = defaultdict(list)
    for number, trial in enumerate(trials):
        rhythm = (
            trial.budget,
            trial.eval_every,
            trial.checkpoint_every,
            trial.width,
            trial.shard,
            trial.keeps_best,
            trial.metric,
            trial.guards_start,
            trial.stable_until,
            trial.debugs,
        )
        found[id(trial.problem.data), trial.signature, rhythm].append(number)
    return list(found.values())


def plan(trials: Sequence[Trial]) -> list[GroupPlan]:
    """Refuses a trial that cannot fit. The plan depends only on the trials and the devices."""
    plans = []
    for members in groups(trials):
        lead = trials[members[0]]
        placement = _placement(lead, len(members))
        sharers = placement.devices if placement.shard == "trials" else 1
        most = sharers * _most_on_a_device(lead, math.ceil(len(members) / sharers), placement)
        count = math.ceil(len(members) / most)
        width = sharers * math.ceil(len(members) / (count * sharers))
        starts = range(0, len(members), width)
        plans += [GroupPlan(members[start : start + width], width, placement) for start in starts]
    return plans


def lanes(trials: Sequence[Trial], plans: Sequence[GroupPlan]) -> int:
    """How many groups run at once, each from a thread of its own. This changes no bit of a result.

    A CPU's cores share one small step badly, and wait whenever Python writes a folder or traces a program.
    """
    if len(plans) < 2 or not device.is_cpu() or len(multihost.devices()) > 1:
        return 1
    leads = [trials[own.members[0]] for own in plans]
    if any(lead.width != "auto" or own.width > 1 for lead, own in zip(leads, plans, strict=True)):
        return 1
    if any(lead.runs_on_host for lead in leads):  # PyTorch has one random generator
        return 1
    each = max(profile(lead.signature).data_bytes + _trial_bytes(lead) for lead in leads)
    return max(1, min(MAX_LANES, device.cores(), len(plans), memory.memory_bytes() // (2 * each)))


def _placement(trial: Trial, waiting: int) -> Placement:
    shard, count, batch_size = trial.shard, len(multihost.devices()), trial.budget.batch_size
    divides = trial.problem.size is not None and (batch_size or count) % count == 0
    if shard in ("batch", "fsdp") and trial.problem.size is None:
        raise Refusal(f"train.shard={shard} divides a batch of examples, and this dataset has none.")
    if shard in ("batch", "fsdp") and not divides:
        raise Refusal(
            f"train.shard={shard} needs train.batch_size={batch_size} to be a multiple of {count} devices."
        )
    if count == 1 or trial.runs_on_host:
        return ONE_DEVICE
    if shard != "auto":
        return Placement(shard)
    costs = profile(trial.signature)
    if divides and costs.state_bytes > FSDP_SHARE * memory.memory_bytes():
        return Placement("fsdp")
    if waiting > 1 and trial.width in ("auto", 1):
        return Placement("trials")
    # Data parallelism slows a small model down. Whoever starts several hosts has a large one.
    is_large = costs.step_bytes > LARGE_STEP_BYTES or (
        jax.process_count() > 1 and count > jax.local_device_count()
    )
    return Placement("batch" if is_large and divides else "none")


def _most_on_a_device(trial: Trial, waiting: int, placement: Placement) -> int:
    costs = profile(trial.signature)
    is_alone = trial.runs_on_host
    asked = 1 if trial.width == "auto" or is_alone else min(trial.width, waiting)
    state_bytes = costs.state_bytes // (placement.devices if placement.shard == "fsdp" else 1)
    memory.require_memory(
        costs.data_bytes + 2 * asked * state_bytes,  # a checkpoint copies the state
        "The data, the model and the optimizer's state need",
        "Lower the model's size, dataset.limit or train.width, or set train.stream=true.",
    )
    sharers = placement.devices if placement.is_data_parallel else 1
    memory.require_memory(
        costs.data_bytes + asked * (state_bytes + costs.least_step_bytes // sharers),
        "A training step needs at least",
        STEP_REMEDY,
    )
    if trial.signature.example:
        evaluation_bytes(trial.signature)  # tracing refuses a method whose own metrics need all the data
    if costs.data_bytes + asked * costs.step_bytes > memory.memory_bytes():
        # That is an overestimate. Compiling finds the true need, and refuses it if it is too much.
        width = asked * (placement.devices if placement.shard == "trials" else 1)
        program(trial.signature, width, trial.period is not None, placement)
    if trial.width != "auto" or waiting == 1 or placement.shard == "fsdp" or is_alone:
        return asked
    most = max(1, MAX_AUTO_WIDTH // placement.devices)
    if device.is_cpu():
        # Beyond tiny steps, vmap saves a CPU no arithmetic and overflows its caches.
        return most if costs.step_bytes < TINY_STEP_BYTES else 1
    if costs.convolves and costs.step_bytes > LARGE_STEP_BYTES:
        return 1
    room = int(0.8 * memory.memory_bytes() - costs.data_bytes)
    if min(most, waiting) * _trial_bytes(trial) <= room:
        return most
    alone = program(trial.signature, 1, trial.period is not None, ONE_DEVICE)
    each = alone.peak_bytes("train", "measure") - costs.data_bytes + costs.state_bytes
    return max(1, min(most, room // max(each, 2 * costs.state_bytes, 1)))


def _trial_bytes(trial: Trial) -> int:
    """An overestimate that needs no compilation."""
    costs = profile(trial.signature)
    return 2 * costs.state_bytes + max(costs.step_bytes, evaluation_bytes(trial.signature))
