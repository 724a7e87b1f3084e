"""Write docs/reference/gallery.md from the tables stored in docs/reference/gallery/."""

import importlib
import shutil
import sys
from pathlib import Path

from harness import GAIN, SLACK, Finding, Verdict, stored_tables

from learnlab._system.files import read_json, write_text

HERE = Path(__file__).resolve().parent
DOCS = HERE.parents[1] / "docs/reference"
SCRIPTS = sorted(HERE.glob("fig*.py"))

INTRODUCTION = """\
# Gallery

The figures of both lecture series, and whether their claims hold. Each script is an example to copy.

```sh
python scripts/reproduce/all.py                   # all of them, into outputs/figures/
python scripts/reproduce/all.py --quick --jobs 2  # tiny runs, with no download
python scripts/reproduce/all.py --redraw docs/reference/gallery  # from the stored tables, without training
```

Every script takes `--quick` and `--redraw` too, and reuses its finished runs unless given `--fresh`.
`all.py --fresh --publish` rewrites this page: each script's `judge` computes the measurements and verdicts
below from the CSV files in `docs/reference/gallery/`. The claims are in our words, and some are what a figure
implies rather than a stated result. The times are from 2 cores of an AMD EPYC, one script at a time, and come
to {minutes:.0f} minutes. MNIST is by LeCun, Cortes and Burges.

## Verdicts

A verdict on a lecture's claim is about the method and the claim as stated. Where learnlab changes the method,
supplies a missing constant or mends a bound, that variant has its own row, marked **Ours**. Its success never
counts for the lectures.

| Verdict | Meaning |
|---|---|
| holds | The claim is met in every setting that the figure tries. |
| holds with conditions | It is met, by more than the seeds' noise, under the conditions that the row names. |
| does not hold | It is missed, the gain is small or within the noise, or the result goes the other way. |
| not tested by this | No experiment here can decide it, and the row says why. |

One method beats another if its mean error or cost is at least {gain:g} times lower and their bands over seeds
are apart. A quoted number is met if the whole band comes within a factor of {slack:g} of it. A bound does not
hold if any setting breaks it.

## Index

The four middle columns count the lectures' claims, as stated.

| | Figure | Holds | Holds with conditions | Does not hold | Not tested by this | Our variants |
|---|---|---|---|---|---|---|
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


def counts(findings: list[Finding]) -> str:
    """The index's cells: one for each verdict on the lectures' claims, then one for our variants."""
    stated = [finding.verdict for finding in findings if not finding.ours]
    ours = [finding.verdict for finding in findings if finding.ours]
    variants = "; ".join(f"{verdict}: {ours.count(verdict)}" for verdict in Verdict if verdict in ours)
    return " | ".join([*(str(stated.count(verdict)) for verdict in Verdict), variants])


def row(finding: Finding) -> str:
    whose = "**Ours.** " if finding.ours else ""
    return f"| {whose}{finding.claim} | {finding.measured} | {finding.ruling('**')} |\n"


def page() -> str:
    index, sections, every, total = [], [], [], 0.0
    for number, script in enumerate(SCRIPTS, 1):
        figure, folder = importlib.import_module(script.stem).FIGURE, DOCS / "gallery" / script.stem
        findings, seconds = figure.judge(stored_tables(folder)), read_json(folder / "figure.json")["seconds"]
        total += seconds
        every += findings
        index.append(f"| {number} | [{figure.title}](#figure-{number}) | {counts(findings)} |\n")
        rows = "".join(row(finding) for finding in sorted(findings, key=lambda finding: finding.ours))
        sections.append(
            f"\n## Figure {number}\n\n![{figure.title}](gallery/{script.stem}/figure.png)\n\n"
            f"**{figure.title}.** {figure.setup}\n\n"
            f"`python scripts/reproduce/{script.name}` takes {seconds:.0f} s.\n\n"
            f"| Claim | Measured | Verdict |\n|---|---|---|\n{rows}"
        )
    index.append(f"| | **All** | {counts(every)} |\n")
    return INTRODUCTION.format(minutes=total / 60, gain=GAIN, slack=SLACK) + "".join(index + sections)


if __name__ == "__main__":
    write_text(DOCS / "gallery.md", page())
