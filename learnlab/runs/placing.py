"""Places each trial group's data on the devices of every host."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any

from learnlab.engine import device, hosts
from learnlab.engine.group import TrialGroup
from learnlab.engine.sharding import ONE_DEVICE, Placement, place
from learnlab.errors import Refusal
from learnlab.runs.jobs import Job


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
