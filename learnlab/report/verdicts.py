"""The table that ends a comparison, on stdout."""

from pathlib import Path

import pandas as pd

from learnlab.report.closing import print_table
from learnlab.studies.folder import Plan

COST_TOLERANCE = 0.1  # how far a method's cost may be from the allowance without a warning


def print_comparison(table: pd.DataFrame, plan: Plan, selecting: str, path: Path) -> None:
    settings, metric = plan.settings, table["metric"][0]
    scale, form = (100, ".2f") if metric.endswith("accuracy") else (1, ".3g")

    def interval(sign: str, *values: float) -> str:
        return "{} ({}, {})".format(*(f"{scale * value:{sign}{form}}" for value in values))

    rows = [
        [
            row.method,
            interval("", row.mean, row.ci_low, row.ci_high),
            ""
            if row.verdict == "best"
            else interval("+", row.difference, row.difference_low, row.difference_high),
            row.verdict,
            "not reached" if pd.isna(row.grad_evals_to_target) else f"{row.grad_evals_to_target:,.0f}",
        ]
        for row in table.itertuples()
    ]
    print_table(["method", metric + " %" * (scale == 100), "difference", "verdict", "cost to target"], rows)
    print(
        f"{settings.level:.0%} intervals over {settings.seeds} seeds; differences are paired, and corrected "
        "for "
        f"all pairs.\nCost is the median of gradient evaluations to {selecting} {table['target'][0]:.4g}."
    )
    for row in table.itertuples():
        print(f"{row.method}: {row.settings or 'nothing to tune'}")
        if row.at_edge:
            print(f"  Warning: {row.at_edge.replace(' ', ', ')} chosen at the edge of the range. Widen it.")
        if row.diverged or row.tuning_diverged:
            print(
                f"  Diverged: {row.tuning_diverged} in tuning, {row.diverged} of {settings.seeds} in "
                "confirming."
            )
        if abs(row.grad_evals / plan.grad_evals - 1) > COST_TOLERANCE:
            print(
                f"  Warning: it spent {row.grad_evals:,} gradient evaluations, of {plan.grad_evals:,} "
                "allowed."
            )
    print(f"Comparison folder: {path}")
