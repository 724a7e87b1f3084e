"""Successive halving: each rung keeps the best quarter of its candidates, for runs four times as long.

A short run is a whole one, whose schedule decays within it. Stopping a long run early would rank candidates
while their learning rates are still high, which favours ones that are too low.
"""

from typing import NamedTuple

from learnlab.studies.plan import Settings

FACTOR = 4
FINALISTS = 2  # the fewest candidates that get a run of full length


class Rung(NamedTuple):
    candidates: int  # of each search
    divisor: int  # of a run's length


def rungs(settings: Settings) -> list[Rung]:
    """From the shortest to that of full length, which is the only one without halving."""
    counts = [settings.budget]
    while settings.halving and counts[-1] > FINALISTS:
        counts.append(max(FINALISTS, -(-counts[-1] // FACTOR)))
    return [Rung(count, FACTOR ** (len(counts) - 1 - number)) for number, count in enumerate(counts)]
