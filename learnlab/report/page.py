"""Writes sections as files for a paper, and as one page that needs no other file."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from learnlab.files import write_table, write_text
from learnlab.report.axes import AXES
from learnlab.report.destination import Destination
from learnlab.report.section import Section
from learnlab.report.style import paper_panels
from learnlab.report.tables import file_name

MAX_PICTURE_BYTES = 10 * 2**20  # of all the analyses' pictures together
_TEMPLATES = Path(__file__).with_name("templates")


def write_page(title: str, sections: Sequence[Section], destination: Destination) -> None:
    folders = _folders(sections)
    figures = [_write_files(*pair, destination) for pair in zip(sections, folders, strict=True)]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    kinds = {section.kind for section in sections}
    page = environment.get_template("page.html").render(
        title=title,
        parts=list(zip(sections, folders, figures, strict=True)),
        pictures=_pictures(sections),
        axes=AXES if any(chart.axis for section in sections for chart in section.charts) else {},
        first_axis="grad_evals" if "comparison" in kinds else "step",  # what a comparison holds equal
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(destination.page, page)


def _folders(sections: Sequence[Section]) -> list[str]:
    """Where in report/ each section's files go. The first one's lie at the top."""
    folders, parent = [""], ""
    for section in sections[1:]:
        folder = f"{parent}{section.folder}/" if section.folder else f"{file_name(section.title)}/"
        while folder.lower() in ("tensorboard/", *map(str.lower, folders)):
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
