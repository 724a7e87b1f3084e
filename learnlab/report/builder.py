"""Makes the report on a folder. It reads records and tables only: no data, checkpoint or code."""

import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path

from learnlab.errors import Refusal
from learnlab.loggers.tensorboard import EventFile
from learnlab.report.destination import Destination
from learnlab.report.of_comparison import ComparisonResult
from learnlab.report.of_imported import ImportedResult
from learnlab.report.of_run import RunResult
from learnlab.report.of_scaling import ScalingResult
from learnlab.report.of_sweep import SweepResult
from learnlab.report.overview import overview
from learnlab.report.page import write_page
from learnlab.report.records import DAMAGE, Found, StoredTrial, explain, find
from learnlab.report.section import Result
from learnlab.report.style import Palette

MAX_DETAIL = 50
MAX_EVENT_FILES = 2_000
EVENT_FILE = "events.out.tfevents.learnlab"
_KINDS: dict[str, Callable[[Found], Result]] = {
    "run": RunResult,
    "sweep": SweepResult,
    "comparison": ComparisonResult,
    "scaling": ScalingResult,
    "results": ImportedResult,
}


def write_report(
    root: Path, output: Path, detail: int, tensorboard: bool, panels: Sequence[str] = ()
) -> Destination:
    """Report on the results at or below `root`, the newest `detail` of them in full."""
    if tensorboard and importlib.util.find_spec("tensorboardX") is None:
        raise Refusal("tensorboard=true needs the package tensorboardX. Run: pip install tensorboardX")
    found = find(root)
    destination = Destination(output)
    destination.check()
    results = [_read(one) for one in found]
    logged = [trial for result in results for trial in result.trials] if tensorboard else []
    if len(logged) > MAX_EVENT_FILES:
        raise Refusal(
            f"tensorboard=true takes at most {MAX_EVENT_FILES:,} runs, and {root} has {len(logged):,}. "
            "Give a folder inside it."
        )
    palette = Palette()
    sections = [section for result in results[:detail] for section in result.in_full(palette)]
    if found[0].path != root:
        sections.insert(0, overview(results, detail))
    write_page(root.name, sections, destination, panels)
    for trial in logged:
        name = Path("tensorboard", trial.spec.path.relative_to(root), EVENT_FILE)
        _write_events(trial, destination.file(name.as_posix()))
    destination.close()
    destination.damage = [text for result in results for text in result.damage]
    return destination


def _read(found: Found) -> Result:
    try:
        return _KINDS[found.kind](found)
    except DAMAGE as error:
        result = Result(found)
        result.status = "damaged"
        result.add_damage(explain(error, found.path / f"{found.kind}.json"))
        return result


def _write_events(trial: StoredTrial, path: Path) -> None:
    """Wall time is training time, or zero if the trial was not timed alone."""
    events, history = EventFile(path), trial.history()
    for row in [] if history is None else history.to_dict("records"):
        events.write(row if trial.timed else row | {"seconds": 0})
    events.close()
