import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats
from support import options

from learnlab.files import CONF
from learnlab.studies.search import Range, at_edge, candidates, search_space
from learnlab.studies.statistics import paired_table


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
        assert search_space(yaml.safe_load((CONF / group / f"{name}.yaml").read_text())), name
