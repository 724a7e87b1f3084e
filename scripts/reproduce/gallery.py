"""Write docs/gallery.md from the tables stored in docs/gallery/."""

import importlib
import shutil
import sys
from pathlib import Path

from harness import overall, stored_tables

from learnlab.files import read_json, write_text

HERE = Path(__file__).resolve().parent
DOCS = HERE.parents[1] / "docs"
SCRIPTS = sorted(HERE.glob("fig*.py"))

INTRODUCTION = """\
# Gallery

The figures of both lecture series, and whether their claims hold. Each script is an example to copy.

```sh
python scripts/reproduce/all.py                        # all of them, into outputs/figures/
python scripts/reproduce/all.py --quick --jobs 2       # tiny runs, with no download
python scripts/reproduce/all.py --redraw docs/gallery  # PNG and PDF from the stored tables, without training
```

Every script takes `--quick` and `--redraw` too, and reuses its finished runs unless given `--fresh`.
`all.py --fresh --publish` rewrites this page: each script's `judge` computes the measurements and verdicts
below from the CSV files in [gallery/](gallery). The claims are in our words, and some are what a figure
implies rather than a stated result. A figure whose claims fare differently holds with conditions. The times
are from 2 cores of an AMD EPYC, one script at a time, and come to {minutes:.0f} minutes. MNIST is by LeCun,
Cortes and Burges.

| | Figure | Verdict |
|---|---|---|
"""


def publish(results: Path) -> None:
    """Copy a full run's tables and pictures into docs/, and write the page."""
    for script in SCRIPTS:
        stored = read_json(results / script.stem / "figure.json")
        if stored["quick"] or stored["seconds"] is None:
            sys.exit(f"{results / script.stem} is from a quick or a resumed run. Run it again with --fresh.")
    shutil.rmtree(DOCS / "gallery", ignore_errors=True)
    for script in SCRIPTS:
        left_out = shutil.ignore_patterns("runs", "*.pdf")
        shutil.copytree(results / script.stem, DOCS / "gallery" / script.stem, ignore=left_out)
    write_text(DOCS / "gallery.md", page())


def page() -> str:
    index, sections, total = [], [], 0.0
    for number, script in enumerate(SCRIPTS, 1):
        figure, folder = importlib.import_module(script.stem).FIGURE, DOCS / "gallery" / script.stem
        findings, seconds = figure.judge(stored_tables(folder)), read_json(folder / "figure.json")["seconds"]
        total += seconds
        index.append(f"| {number} | [{figure.title}](#figure-{number}) | {overall(findings)} |\n")
        rows = "".join(f"| {claim} | {measured} | **{verdict}** |\n" for claim, measured, verdict in findings)
        sections.append(
            f"\n## Figure {number}\n\n![{figure.title}](gallery/{script.stem}/figure.png)\n\n"
            f"**{figure.title}.** {figure.setup}\n\n"
            f"`python scripts/reproduce/{script.name}` takes {seconds:.0f} s.\n\n"
            f"| Claim | Measured | Verdict |\n|---|---|---|\n{rows}"
        )
    return INTRODUCTION.format(minutes=total / 60) + "".join(index + sections)


if __name__ == "__main__":
    write_text(DOCS / "gallery.md", page())
