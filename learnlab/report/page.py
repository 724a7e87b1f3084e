"""Writes sections as files for a paper, and as one page that needs no other file."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from learnlab._system.files import write_table, write_text
from learnlab.errors import Refusal, suggest
from learnlab.report.axes import AXES
from learnlab.report.curves import draw_bands
from learnlab.report.destination import Destination
from learnlab.report.labels import metric_label
from learnlab.report.section import Section
from learnlab.report.style import paper_panels
from learnlab.report.tables import file_name

MAX_PICTURE_BYTES = 10 * 2**20  # of all the analyses' pictures together
_TEMPLATES = Path(__file__).with_name("templates")


def write_page(
    title: str, sections: Sequence[Section], destination: Destination, panels: Sequence[str]
) -> None:
    """Write the page and its files. `panels` names the columns that get single-panel figures."""
    drawn = {
        name for section in sections for chart in section.charts for band in chart.bands for name in band.mean
    }
    for name in (name for name in panels if name not in drawn):
        raise Refusal(f"panels names {name}, which no curve here has. {suggest(name, drawn - AXES.keys())}")
    destination.open()
    folders = _folders(sections)
    figures = [_write_files(*pair, destination) for pair in zip(sections, folders, strict=True)]
    singles = [_write_panels(*pair, destination, panels) for pair in zip(sections, folders, strict=True)]
    used = {chart.axis for section in sections for chart in section.charts}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    page = environment.get_template("page.html").render(
        title=title,
        parts=list(zip(sections, folders, figures, singles, strict=True)),
        pictures=_pictures(sections),
        axes={axis: label for axis, label in AXES.items() if axis in used},
        first_axis=_first_axis(sections),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(destination.page, page)


def _first_axis(sections: Sequence[Section]) -> str:
    """What a comparison holds equal; or else tokens, if all the curves have them."""
    if any(section.kind == "comparison" for section in sections):
        return "grad_evals"
    axes = [own for section in sections if (own := {chart.axis for chart in section.charts} - {None})]
    return "tokens" if all("tokens" in own for own in axes) else "step"


def _folders(sections: Sequence[Section]) -> list[str]:
    """Where in report/ each section's files go. The first one's lie at the top."""
    folders, parent = [""], ""
    for section in sections[1:]:
        folder = f"{parent}{section.folder}/" if section.folder else f"{file_name(section.title)}/"
        while folder.lower() in ("tensorboard/", "panels/", *map(str.lower, folders)):
            folder = f"{folder[:-1]}_/"
        folders.append(folder)
        parent = parent if section.folder else folder
    return folders


def _write_files(section: Section, folder: str, destination: Destination) -> dict[str, str]:
    """Return each drawn chart's address, by its name."""
    for table in section.tables:
        write_table(destination.file(f"{folder}{table.name}.csv"), table.frame)
        write_text(destination.file(f"{folder}{table.name}.tex"), table.latex())
    figures = {}
    for chart in section.charts:
        if chart.draw:
            pdf, svg = (destination.file(f"{folder}{chart.name}.{kind}") for kind in ("pdf", "svg"))
            chart.draw(functools.partial(paper_panels, pdf, svg))
            figures[chart.name] = _address(svg, "svg+xml")
    return figures


def _write_panels(
    section: Section, folder: str, destination: Destination, panels: Sequence[str]
) -> dict[str, dict[str, str]]:
    """Draw single columns at the width of a paper's column. Return each chart's files, by their labels."""
    files: dict[str, dict[str, str]] = {}
    for chart in (chart for chart in section.charts if chart.draw and chart.bands):
        present = {name for band in chart.bands for name in band.mean}
        usual = [name for name in ("gap", "val_loss", "objective") if name in present][:1]
        for name in (name for name in panels or usual if name in present):
            path = f"{folder}panels/{file_name(name)}-{chart.axis}.pdf"
            canvas = functools.partial(paper_panels, destination.file(path), None)
            draw_bands(canvas, chart.bands, str(chart.axis), [name])
            files.setdefault(chart.name, {})[metric_label(name)] = path
    return files


def _pictures(sections: Sequence[Section]) -> dict[Path, str]:
    """The analyses' pictures, as far as they fit."""
    addresses, room = {}, MAX_PICTURE_BYTES
    for path in (p for section in sections for analysis in section.analyses for p in analysis.pictures):
        if (size := path.stat().st_size) <= room:
            addresses[path] = _address(path, "png")
            room -= size
    return addresses


def _address(path: Path, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
