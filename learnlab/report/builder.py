"""Makes the report on a folder. It reads records and tables only: no data, checkpoint or code."""

from collections.abc import Sequence
from pathlib import Path

from learnlab.errors import Refusal
from learnlab.report import events
from learnlab.report.destination import Destination
from learnlab.report.of_comparison import ComparisonResult
from learnlab.report.of_run import RunResult
from learnlab.report.of_scaling import ScalingResult
from learnlab.report.of_sweep import SweepResult
from learnlab.report.overview import overview
from learnlab.report.page import write_page
from learnlab.report.records import DAMAGE, Found, explain, find
from learnlab.report.result import Damaged, Result
from learnlab.report.style import Palette

MAX_DETAIL = 50
_KINDS: dict[str, type[Result]] = {
    "run": RunResult,
    "sweep": SweepResult,
    "comparison": ComparisonResult,
    "scaling": ScalingResult,
}


def write_report(
    root: Path, output: Path, detail: int, tensorboard: bool, panels: Sequence[str] = ()
) -> Destination:
    """Report on the results at or below `root`, the newest `detail` of them in full."""
    if tensorboard:
        events.require_tensorboard()
    found = find(root)
    destination = Destination(output)
    destination.check()
    results = [_read(one) for one in found]
    logged = [trial for result in results for trial in result.trials] if tensorboard else []
    if len(logged) > events.MAX_RUNS:
        raise Refusal(
            f"tensorboard=true takes at most {events.MAX_RUNS:,} runs, and {root} has {len(logged):,}. "
            "Give a folder inside it."
        )
    palette = Palette()
    sections = [section for result in results[:detail] for section in result.sections(palette)]
    if found[0].path != root:
        sections.insert(0, overview(results, detail))
    write_page(root.name, sections, destination, panels)
    for trial in logged:
        name = Path("tensorboard", trial.spec.path.relative_to(root), events.FILE)
        events.write_events(trial, destination.file(name.as_posix()))
    destination.close()
    unshown = [result.reason for result in results[detail:] if isinstance(result, Damaged)]
    destination.damage = [*(text for section in sections for text in section.damage), *unshown]
    return destination


def _read(found: Found) -> Result:
    try:
        return _KINDS[found.kind](found)
    except DAMAGE as error:
        return Damaged(found, explain(error, found.path / f"{found.kind}.json"))
