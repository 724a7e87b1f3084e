"""Makes placer with their data on the devices: on this host, and at its word on the others."""

import functools
import signal
import threading
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from learnlab.engine import device, hosts
from learnlab.engine.group import TrialGroup
from learnlab.engine.sharding import ONE_DEVICE, Placement, place
from learnlab.errors import Refusal
from learnlab.runs.jobs import Job, Request, load_data, make_jobs


class GroupPlacer:
    def __init__(self, at_once: int = 1) -> None:
        self.at_once = at_once
        self._resident: dict[Hashable, tuple[Any, list[Any]]] = {}
        self._sending = threading.Lock()

    def make(self, jobs: Sequence[Job], width: int, placement: Placement) -> TrialGroup:
        """The first trial fills any slots that are left."""
        if placement != ONE_DEVICE and hosts.is_leader():
            configs = [job.request.config for job in jobs]
            hosts.tell("make", configs, jobs[0].checksums, width, placement.shard)
            if failed := hosts.failing(False):
                raise Refusal(f"Host {failed[0]} lacks this run's data or code. Its own output says what.")
        trials = [job.trial for job in jobs] + [jobs[0].trial] * (width - len(jobs))
        lead = trials[0]
        key = id(lead.problem.data), lead.signature.data, placement
        with self._sending, device.computing_in(lead.problem.precision):
            if key not in self._resident:
                self._resident.clear()
                # Holding the data keeps its id from being used again.
                self._resident[key] = lead.problem.data, place(lead.arrays(), placement.shared)
            _, arrays = self._resident[key]
        return TrialGroup(trials, arrays, placement)


def follow() -> None:
    """All that a host but the leader does. It reads the data, and never a run's folder."""
    for number in (signal.SIGINT, signal.SIGTERM):  # the leader needs this host to save its checkpoint
        signal.signal(number, signal.SIG_IGN)
    placer, load = GroupPlacer(), functools.lru_cache(maxsize=1)(load_data)
    group, refusal = None, None
    while (message := hosts.listen())[0] != "dismiss":
        order, details, arrays = message
        if order != "make":
            getattr(group, order)(*details, **arrays)
            continue
        configs, checksums, width, shard = details
        try:
            jobs = make_jobs([Request(Path(), config, []) for config in configs], load)
            if jobs[0].checksums != checksums:
                raise Refusal("This host's data or code differs from the leader's. Give each host the same.")
        except Refusal as error:
            refusal = error
        if not hosts.failing(refusal is not None):
            group = placer.make(jobs, width, Placement(shard))
    if refusal:
        raise refusal
