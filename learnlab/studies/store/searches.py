"""searches.json: what a method's adaptive searches tried and chose, so that a repeat fits no surrogate."""

import math

from learnlab._system.files import write_json
from learnlab.errors import Damage
from learnlab.runs.folder import read_versioned
from learnlab.runs.sweep import SweepFolder
from learnlab.studies.plan import FORMAT, Method
from learnlab.studies.store.files import StoredSearch

_NAME = "searches.json"


def recorded_searches(tuning: SweepFolder, method: Method) -> list[StoredSearch]:
    """Empty if the file is missing, damaged or of other ranges. The trials then give them again."""
    try:
        content = read_versioned(tuning.path / _NAME, FORMAT)
        searches = [StoredSearch(**own | {"gain": float(own["gain"])}) for own in content["searches"]]
        return searches if content["space"] == method.space else []
    except (Damage, LookupError, TypeError):
        return []


def record_searches(tuning: SweepFolder, method: Method, searches: list[StoredSearch]) -> None:
    nodes = [own._asdict() | {"gain": own.gain if math.isfinite(own.gain) else "nan"} for own in searches]
    write_json(tuning.path / _NAME, {"format": FORMAT, "space": method.space, "searches": nodes})
