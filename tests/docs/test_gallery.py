"""The gallery's verdicts follow from the stored tables, and our variants never count for the lectures."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BAND = ["mean", "low", "high"]
UNTUNED = "Untuned, accelerated SGD reaches 1e-4"


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/reproduce")


def stored(number):
    """A figure's `judge`, and its tables."""
    (folder,) = ROOT.glob(f"docs/reference/gallery/fig{number:02}_*")
    tables = importlib.import_module("harness").stored_tables(folder)
    return importlib.import_module(folder.name).FIGURE.judge, tables


def edit(tables, name, rows, columns, values):
    selected = tables[name].eval(rows)
    assert selected.any()
    tables[name].loc[selected, columns] = values


def finding(findings, start):
    (found,) = [each for each in findings if each.claim.startswith(start)]
    return found


def verdicts(findings, ours):
    return [each.verdict for each in findings if each.ours == ours]


@pytest.mark.parametrize(
    ("number", "claim", "table", "rows", "columns", "values"),
    [
        (5, UNTUNED, "curves", "method == 'c=1'", BAND, 1e-4),
        (5, "Tuned, accelerated SGD reaches 1e-6", "constant", "c == 1", BAND, 1e-6),
        (5, "Accelerated SGD ends orders of magnitude", "curves", "method == 'c=1'", BAND, 1e-8),
        (6, "With minibatches", "linear", "method == 'stated'", BAND, 1e-8),
        (7, "Accelerated SGD improves", "gaps", "run == 'convex acc'", BAND, 1e-5),
        (7, "The steps should decay", "final", "alpha == 0.75", BAND, 1e-6),
        (13, "SDCA's advantage", "final", "method == 'SDCA'", "objective", 1e-3),
        (14, "SGD can bring the surrogate", "rounds", "method == 'SelfieBoost'", "surrogate", -0.3),
        (14, "AdaBoost's weak learner", "rounds", "method == 'AdaBoost'", "edge", 0.45),
        (15, "GECO is an efficient", "reached", "method == 'GECO, as stated'", "cost", 10),
    ],
)
def test_a_missed_claim_would_hold_on_tables_that_meet_it(number, claim, table, rows, columns, values):
    judge, tables = stored(number)
    missed = finding(judge(tables), claim)
    assert (missed.verdict, missed.ours) == ("does not hold", False)
    edit(tables, table, rows, columns, values)
    assert finding(judge(tables), claim).verdict == "holds"


def test_a_claim_met_in_one_setting_names_it():
    judge, tables = stored(5)
    edit(tables, "curves", "method == 'c=1' and noise == 0.01", BAND, 1e-4)
    assert finding(judge(tables), UNTUNED).ruling() == "holds with conditions: at σ = 0.01"


@pytest.mark.parametrize(
    ("sgd", "verdict"),
    [([1.1, 1.09, 1.11], "does not hold"), ([3, 0.9, 5], "does not hold"), ([3, 2, 4], "holds")],
    ids=["a small gain", "overlapping bands", "a clear gain"],
)
def test_a_gain_must_be_large_and_beyond_the_noise(sgd, verdict):
    judge, tables = stored(7)
    edit(tables, "gaps", "run == 'convex acc'", BAND, [1, 0.99, 1.01])
    edit(tables, "gaps", "run == 'convex sgd'", BAND, sgd)
    assert finding(judge(tables), "Accelerated SGD improves").verdict == verdict


@pytest.mark.parametrize(
    ("number", "table", "rows", "columns"),
    [
        (3, "errors", "flow == 'strong'", "rises"),
        (4, "distances", "step > 0", "worst"),
        (5, "curves", "method in ['acc_sgd', 'strong']", BAND),
        (6, "linear", "method == 'acc_sgd'", BAND),
        (6, "loss", "method == 'acc_sgd'", BAND),
        (7, "gaps", "run == 'strong acc'", BAND),
        (7, "shares", "run in ['strong acc', 'quiet acc', 'strong bare', 'quiet bare']", "worst"),
        (10, "ratios", "term == 'with the Laplacian'", BAND),
        (14, "final", "method == 'ours: exact acceptance'", ["train", "test"]),
        (15, "reached", "method in ['ours: affine part', 'ours: span refit']", "cost"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_variant_moves_its_own_verdicts_only(number, table, rows, columns):
    judge, tables = stored(number)
    before, seen = verdicts(judge(tables), ours=False), set()
    for value in (0, 1, 1000):  # among them a perfect result and a hopeless one
        edit(tables, table, rows, columns, value)
        findings = judge(tables)
        assert verdicts(findings, ours=False) == before
        seen.add(tuple(verdicts(findings, ours=True)))
    assert len(seen) > 1


@pytest.mark.parametrize("number", range(1, 17))
def test_conditions_are_named(number):
    judge, tables = stored(number)
    for each in judge(tables):
        assert each.conditions or each.verdict != "holds with conditions", each.claim


def test_the_index_counts_our_variants_apart():
    gallery, harness = (importlib.import_module(name) for name in ("gallery", "harness"))
    stated = harness.Finding("A claim.", "", harness.Verdict.FAILS)
    variant = harness.Finding("A variant.", "", harness.Verdict.HOLDS, ours=True)
    assert gallery.counts([stated, variant]) == "0 | 0 | 1 | 0 | holds: 1"
    assert ["**Ours.**" in gallery.row(each) for each in (stated, variant)] == [False, True]
