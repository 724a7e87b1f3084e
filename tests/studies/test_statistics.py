import itertools
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats
from support import options

from learnlab._system.files import CONF
from learnlab.studies.measure import Measure
from learnlab.studies.plan import Settings
from learnlab.studies.profiles import overall_table, ratios
from learnlab.studies.search import Range, at_edge, candidates, search_space
from learnlab.studies.statistics import TIE, Estimate, paired_table
from learnlab.studies.store.results import RunResult
from learnlab.studies.tuning.diagnostics import expected_best
from learnlab.studies.tuning.tuner import Tuner


def test_intervals_agree_with_scipy():
    scores = pd.DataFrame(np.random.default_rng(0).normal([0, 3, 1], 1, (6, 3)), columns=list("abc"))
    table = paired_table(scores, True, 0.9).set_index("method")
    assert list(table.index) == ["b", "c", "a"]
    own = stats.ttest_1samp(scores["a"], 0).confidence_interval(0.9)
    paired = stats.ttest_rel(scores["a"], scores["b"]).confidence_interval(1 - 0.1 / 3)
    assert list(table.loc["a", ["ci_low", "ci_high", "difference_low", "difference_high"]]) == pytest.approx(
        [*own, *paired]
    )
    assert paired_table(scores, False, 0.9)["method"][0] == "a"


@pytest.mark.parametrize(("methods", "discrete"), [(2, False), (5, False), (3, True)])
@pytest.mark.long
def test_equal_methods_are_called_different_no_more_often_than_the_level(methods, discrete):
    rng, repeats, alarms = np.random.default_rng(methods), 600, 0
    for _ in range(repeats):
        luck = rng.normal(0, 0.01, (5, 1))  # what a seed gives all methods alike
        scores = (
            rng.binomial(360, 0.95 + luck, (5, methods)) / 360
            if discrete
            else luck + rng.normal(0, 0.005, (5, methods))
        )
        alarms += "worse" in set(paired_table(pd.DataFrame(scores), True, 0.9)["verdict"])
    assert 0.02 * repeats < alarms <= stats.binom.isf(0.01, repeats, 0.1)


def test_pairing_finds_a_difference_that_the_seeds_spread_hides():
    rng = np.random.default_rng(0)
    luck = rng.normal(0, 1, 5)
    table = paired_table(pd.DataFrame({"a": luck, "b": luck - 0.1 + rng.normal(0, 0.01, 5)}), True, 0.95)
    assert table["ci_low"][0] < table["ci_high"][1]
    assert table["verdict"].tolist() == ["best", "worse"]


def test_candidates_cover_each_range_on_its_scale():
    space = {"lr": Range(low=1e-4, high=1.0), "beta": Range(low=0.0, high=0.999, scale="complement")}
    drawn = candidates(space, 36, 0)
    assert np.histogram(np.log10([c["lr"] for c in drawn]), 4, (-4, 0))[0].tolist() == [9] * 4
    assert np.histogram(np.log10([1 - c["beta"] for c in drawn]), 3, (-3, 0))[0].tolist() == [12] * 3
    assert at_edge(space, drawn, {"lr": 0.9, "beta": 0.9}) == ["lr"]


@pytest.mark.parametrize("group", ["optimizer", "regularizer"])
def test_every_method_with_a_strength_or_a_rate_has_a_search_space(group):
    for name in set(options(group)) - {"none", "geco"}:
        node = yaml.safe_load((CONF / group / f"{name}.yaml").read_text())
        assert search_space({group: node.get(group, node)}), name


def test_a_reference_is_corrected_for_its_own_pairs_and_can_be_beaten():
    scores = pd.DataFrame(np.random.default_rng(0).normal([0, 9, -9], 1, (6, 3)), columns=list("abc"))
    table = paired_table(scores, True, 0.9, reference="a").set_index("method")
    assert table["verdict"].to_dict() == {"b": "better", "a": "reference", "c": "worse"}
    paired = stats.ttest_rel(scores["b"], scores["a"]).confidence_interval(1 - 0.1 / 2)
    assert list(table.loc["b", ["difference_low", "difference_high"]]) == pytest.approx(paired)


def test_ratios_find_a_loss_that_hides_in_its_own_spread():
    scores = pd.DataFrame({"a": [1.0, 1.2, 0.8, 1.1, 0.9], "b": [10.0, 15, 90, 12, 20]})
    assert paired_table(scores, False, 0.95)["verdict"][1] == "no detectable difference"
    row = paired_table(scores, False, 0.95, by_ratio=True).iloc[1]
    logs = stats.ttest_rel(np.log(scores["b"]), np.log(scores["a"])).confidence_interval(0.95)
    assert [row["ratio_low"], row["ratio_high"]] == pytest.approx(np.exp(logs))
    assert (
        row["verdict"] == "worse" and 0 < row["difference_low"] < row["difference"] < row["difference_high"]
    )


def test_ratios_raise_few_false_alarms_on_skewed_losses():
    rng, repeats = np.random.default_rng(0), 300
    draws = (pd.DataFrame(rng.lognormal(0, 2, (5, 2))) for _ in range(repeats))
    alarms = sum(
        "worse" in set(paired_table(scores, False, 0.9, by_ratio=True)["verdict"]) for scores in draws
    )
    assert 0.02 * repeats < alarms <= stats.binom.isf(0.01, repeats, 0.1)


def test_one_example_twice_in_a_row_is_not_a_difference():
    scores = pd.DataFrame({"a": [352, 354], "b": [351, 353]}) / 360
    assert paired_table(scores, True, 0.95, resolution=1 / 360)["verdict"][1] == "no detectable difference"


def test_the_detectable_difference_and_the_repeats_advised_have_the_stated_power():
    def power(difference, count):
        draws = np.random.default_rng(0).normal(difference, 2, (20_000, count))
        return np.mean(stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05)

    estimate = Estimate(mean=1.0, deviation=2.0, size=5, alpha=0.05)
    assert power(estimate.detectable(5), 5) == pytest.approx(0.8, abs=0.01)
    assert estimate.more_to_settle() == 34 - 5  # Cohen's tables give 34 for an effect of half a deviation
    assert np.isnan(estimate._replace(mean=0.01).more_to_settle())


def test_the_expected_best_is_the_mean_over_all_subsets():
    scores = np.sort(np.random.default_rng(0).normal(size=7))[::-1]
    expected = [np.mean([max(subset) for subset in itertools.combinations(scores, k)]) for k in range(1, 8)]
    np.testing.assert_allclose(expected_best(scores), expected)


def test_the_overall_score_is_the_area_under_each_repeats_profile():
    costs = {"a": [100, 100, 0, 0], "b": [250, 500, np.nan, 0]}  # two workloads of two repeats
    rows = [
        {"method": name, "workload": n // 2, "repeat": n % 2, "grad_evals_to_target": cost, "diverged": False}
        for name, own in costs.items()
        for n, cost in enumerate(own)
    ]
    repeats, settings = pd.DataFrame(rows).assign(collapsed=False), settings_of(2, 2)
    assert ratios(repeats, "grad_evals_to_target")["b"].tolist() == [2.5, 5, np.inf, 1]
    assert overall_table(repeats, settings)["score"].tolist() == [1, (0.5 + 0 + 0 + 1) / 4]
    missed = overall_table(repeats.assign(grad_evals_to_target=np.nan), settings)
    assert set(missed["verdict"]) == {"no target reached"}
    lost = overall_table(repeats.assign(diverged=repeats.index == 0), settings)
    assert lost["verdict"].tolist() == ["best", "diverged"] and lost["method"][0] == "b"


def settings_of(budget, seeds):
    return Settings(
        tuning="each", budget=budget, tuning_seeds=1, seeds=seeds, first_seed=0, level=0.95, reference=None
    )


def tuned(best_lr, budget, seeds, rng):
    """Searches of a loss that is least at `best_lr`, beside a setting that does not matter."""
    space = {"lr": Range(low=1e-3, high=1.0), "idle": Range(low=1.0, high=2.0)}
    drawn = [candidates(space, budget, int(rng.integers(2**30))) for _ in range(seeds)]
    losses = [np.log10(c["lr"] / best_lr) ** 2 + rng.normal(0, 0.02) for search in drawn for c in search]
    runs = [RunResult({"gap": loss}, pd.DataFrame) for loss in losses]
    method = SimpleNamespace(dimensions=space, candidates=drawn)
    found = Tuner(method, replace(settings_of(budget, seeds), tuner="random"), Measure("gap", "gap"))
    found.add(drawn, runs, divisor=1)
    return found


@pytest.mark.parametrize(
    ("best_lr", "budget", "seeds", "ends", "undersampled"),
    [
        (10.0, 16, 5, {"lr": "high"}, None),
        (1e-4, 16, 5, {"lr": "low"}, None),
        (0.03, 16, 5, {}, False),
        (0.25, 16, 5, {}, False),  # near the end, and inside it
        (0.03, 2, 2, {}, True),
        (0.03, 2, 10, {}, True),
    ],
)
def test_a_range_is_blamed_only_if_it_is_the_cause(best_lr, budget, seeds, ends, undersampled):
    found = [tuned(best_lr, budget, seeds, np.random.default_rng(seed)) for seed in range(20)]
    assert sum(own.ends_to_widen() == ends for own in found) >= 19
    assert undersampled is None or all(("lr" in own.undersampled()) == undersampled for own in found)


def test_whole_numbers_and_choices_are_drawn_evenly_and_a_larger_budget_only_adds():
    config = yaml.safe_load((CONF / "optimizer/muon.yaml").read_text())
    config["search"] = {
        "ns_steps": {"low": 1, "high": 4, "scale": "linear"},
        "beta": {"low": 0.5, "high": 0.9, "choices": [0.1, 0.2, 0.3]},
        "weight_decay": {"low": 1, "high": 4},
    }
    space = {key.partition(".")[2]: span for key, span in search_space({"optimizer": config}).items()}
    drawn = candidates(space, 36, 0)
    assert Counter(repr(c["ns_steps"]) for c in drawn) == dict.fromkeys("1234", 9)
    assert Counter(c["beta"] for c in drawn) == dict.fromkeys([0.1, 0.2, 0.3], 12)
    assert len({c["weight_decay"] for c in drawn}) == 36
    assert candidates(space, 5, 0) == drawn[:5]


def test_a_setting_that_one_optimizer_has_tuned_is_tuned_for_all_that_have_it():
    files = [
        yaml.safe_load((CONF / "optimizer" / f"{name}.yaml").read_text()) for name in options("optimizer")
    ]
    nodes = [node.get("optimizer", node) for node in files]
    searched = {name for node in nodes for name in node.get("search", ())}
    for node in nodes:
        numbers = {name for name in searched if isinstance(node.get(name), float)}
        assert numbers <= set(node.get("search", ())), node["_target_"]


@pytest.mark.parametrize("by_ratio", [False, True])
def test_a_failed_run_never_improves_its_methods_verdict(by_ratio):
    rng = np.random.default_rng(0)
    for _ in range(20):
        scores = pd.DataFrame(np.exp(rng.normal([0, 0.5], 0.03, (5, 2))), columns=["good", "bad"])
        assert list(paired_table(scores, False, 0.95, by_ratio=by_ratio)["verdict"]) == ["best", "worse"]
        scores.loc[rng.integers(5), "bad"] = 200
        assert paired_table(scores, False, 0.95, by_ratio=by_ratio)["verdict"][1] == TIE
        for reference, verdicts in ((None, ["best", "worse"]), ("bad", ["better", "reference"])):
            table = paired_table(scores, False, 0.95, reference, by_ratio=by_ratio, failures=scores > 100)
            assert list(table["verdict"]) == verdicts
            assert table["difference"].between(table["difference_low"], table["difference_high"]).all()


def test_a_method_with_a_failed_run_never_leads_or_ties():
    scores = pd.DataFrame({"lucky": [0.99, 0.98, 0.99, 0.99, 0.6], "steady": [0.9, 0.89, 0.9, 0.91, 0.9]})
    table = paired_table(scores, True, 0.95, failures=scores < 0.7)
    assert table[["method", "verdict"]].to_numpy().tolist() == [["steady", "best"], ["lucky", "collapsed"]]
    table = paired_table(scores, True, 0.95, "lucky", failures=scores < 0.7)
    assert list(table["verdict"]) == ["reference failed", "reference"]
