"""The work of a host that does not lead: it repeats each computation that the leader tells it of."""

import functools
from pathlib import Path

from learnlab.config.spec import RunSpec
from learnlab.engine import multihost
from learnlab.engine.sharding import Placement
from learnlab.errors import Refusal
from learnlab.training.execution import GroupFactory
from learnlab.training.jobs import load_data, make_jobs


def follow() -> None:
    """It reads the data, and never a run's folder."""
    factory, load = GroupFactory(), functools.lru_cache(maxsize=1)(load_data)
    group, refusal = None, None
    while (message := multihost.listen())[0] != "dismiss":
        order, details, arrays = message
        if order != "make":
            getattr(group, order)(*details, **arrays)
            continue
        configs, checksums, width, shard = details
        try:
            jobs = make_jobs([RunSpec(Path(), config, []) for config in configs], load)
            if not jobs[0].has_inputs(checksums):
                raise Refusal("This host's data or code differs from host 0's. Give each host the same.")
        except Refusal as error:
            refusal = error
        if not multihost.failing(refusal is not None):
            group = factory.make(jobs, width, Placement(shard))
    if refusal:
        raise refusal
