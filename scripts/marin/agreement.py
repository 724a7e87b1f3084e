"""Set the speed-ups on learnlab's ladders against those that Marin measured at 130M parameters.

runs.csv has the confirming runs of ladder=small, whose lower rungs are ladder=quick. Both sets of losses go
through `learnlab scale results=FILE`, each by itself. Marin's are from Wen, Hall, Ma and Liang, "Fantastic
Pretraining Optimizers and Where to Find Them" (arXiv 2509.02046), and are not part of learnlab.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import learnlab
from learnlab._system.files import write_table
from learnlab.report.axes import ratio_axis
from learnlab.report.style import COLOURS, paper_panels

RUNS = Path(__file__).with_name("runs.csv")
PICTURE = Path(__file__).parents[2] / "docs/pictures/marin.svg"
TOP_RUNGS = {"quick": "w32", "small": "w64"}
NAMES = {
    **{"adamw": "AdamW", "muon": "Muon", "soap": "SOAP", "scion": "Scion", "mars": "MARS", "lion": "Lion"},
    **{"cautious": "Cautious AdamW", "acc_muon": "acc_muon"},
}
HELD_OUT = {"kron": "Kron", "nadamw": "NAdamW", "sophia": "Sophia", "adam_mini": "Adam-mini"}


def collect(studies: list[Path]) -> pd.DataFrame:
    """The confirming runs of scaling studies on one ladder, as a table that `results=` reads."""
    runs = pd.concat(
        pd.read_csv(path / "repeats.csv").merge(learnlab.load(path)[["method", "rung", "parameters"]])
        for path in studies
    )
    runs["loss"] = runs["loss"].mask(runs["diverged"] | runs["collapsed"]).round(5)
    keys = ["method", "rung", "parameters", "tokens", "seed"]
    return runs[[*keys, "loss"]].drop_duplicates(keys)


def speedups(path: Path) -> pd.DataFrame:
    """scaling.csv, by rung and method."""
    with tempfile.TemporaryDirectory() as folder:
        table = learnlab.scale([f"results='{path}'", f"hydra.run.dir={folder}"], quiet=True)
    return table.set_index(["rung", "method"]).sort_index()


def agreement(ours: pd.DataFrame, marin: pd.DataFrame) -> pd.DataFrame:
    """For each ladder, over all the methods and over those held out. AdamW's error of 0 is not counted."""
    rows = {}
    for ladder, rung in TOP_RUNGS.items():
        both = pd.DataFrame({"ours": ours["speedup"][rung], "marin": marin["speedup"]["130m"]}).dropna()
        for group, own in (("all", both), ("held out", both.loc[list(HELD_OUT)])):
            errors = (own["ours"] - own["marin"]).drop("adamw", errors="ignore").abs()
            rows[ladder, group] = len(own), own.corr("spearman").iloc[0, 1], errors.median()
    return pd.DataFrame(rows, ["methods", "rank correlation", "median error"]).T


def draw(ours: pd.DataFrame, marin: pd.DataFrame) -> None:
    ours, marin = ours.loc[TOP_RUNGS["small"]], marin.loc["130m"]
    order = marin["speedup"].reindex(ours.index).sort_values(ascending=False).index.drop("adamw")
    ours, marin, places = ours.loc[order], marin.reindex(order), np.arange(len(order))
    with tempfile.TemporaryDirectory() as folder, paper_panels(Path(folder, "a.pdf"), PICTURE, 1) as (ax,):
        ax.figure.set_size_inches(5.4, 3.2)
        low = ours["speedup_low"].where(ours["speedup_low"] > 0, ours["speedup"])
        ax.hlines(places, low, ours["speedup_high"], color=COLOURS[0], linewidth=1)
        label = f"learnlab: {ours['parameters'].iloc[0]:,} parameters, 95% interval"
        ax.plot(ours["speedup"], places, "o", color=COLOURS[0], markersize=4, label=label)
        label = "Marin: 130M (Wen et al., 2025)"
        ax.plot(marin["speedup"], places, "D", color=COLOURS[1], markersize=4, label=label)
        ax.axvline(1, color="0.4", linewidth=0.8)
        ax.set_yticks(places, [NAMES.get(name) or f"{HELD_OUT[name]} (held out)" for name in order])
        ax.set(xlabel="speed-up over AdamW, at 20 tokens per parameter", ylim=(len(order) - 0.5, -0.5))
        ratio_axis(ax, "x")
        ax.figure.legend(loc="outside lower center", ncols=2, fontsize="small")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("marin", type=Path, help="Marin's losses, as a table for `learnlab scale results=`")
    parser.add_argument("--studies", type=Path, nargs="+", help="of ladder=small, to make runs.csv from")
    options = parser.parse_args()
    if options.studies:
        write_table(RUNS, collect(options.studies))
    ours, marin = speedups(RUNS), speedups(options.marin.resolve())
    shown = {
        name: ours.loc[rung, ["speedup", "speedup_low", "speedup_high"]] for name, rung in TOP_RUNGS.items()
    }
    print(pd.concat(shown | {"marin": marin.loc["130m", ["speedup"]]}, axis="columns").round(2).to_string())
    print(agreement(ours, marin).round(3).to_string())
    draw(ours, marin)


if __name__ == "__main__":
    main()
