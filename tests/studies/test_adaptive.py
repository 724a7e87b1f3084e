"""The adaptive tuner: on functions whose optimum is known, and through `compare`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import trained

import learnlab
from learnlab.api.compare import planned
from learnlab.config.arguments import parse_arguments
from learnlab.errors import Refusal
from learnlab.studies.search import ENDS, Choices, Range, candidates
from learnlab.studies.tuning.bayesian import Observed, Search, first_round

LR, BETA, DECAY = "optimizer.lr", "optimizer.beta", "optimizer.weight_decay"
QUADRATIC = "dataset=quadratic dataset.noise=0.1 train.steps=50 seeds=2"


def space(expands=ENDS):
    return {
        LR: Range(low=1e-4, high=0.1, expands=expands),
        BETA: Range(low=0.5, high=0.98, scale="complement", expands=expands),
        DECAY: Range(low=1e-3, high=1.0, expands=expands),
    }


def bowl(c, best_lr=0.01):
    """Least, at 1, where beta is 0.8 and weight decay 0.1. It saturates far away, as a real loss does."""
    distance = np.log10(c[LR] / best_lr) ** 2 + 0.3 * np.log10((1 - c[BETA]) / 0.2) ** 2
    return 1 + np.log1p(distance + 0.05 * np.log10(c[DECAY] / 0.1) ** 2)


def searched(space, loss, seed, budget=24, accepts=lambda candidate: True):
    observed = [Observed(c, loss(c)) for c in first_round(space, budget, seed)]
    for _ in range(8, budget, 4):
        observed += [Observed(c, loss(c)) for c in Search(space, observed, seed).next_round(4, accepts)]
    return Search(space, observed, seed), [own.candidate for own in observed]


def compare(line, folder="study"):
    return learnlab.compare([*line.split(), f"hydra.run.dir={folder}"], quiet=True).set_index("method")


def spaces(line):
    arguments = parse_arguments([*line.split(), "seeds=2", "budget=1", "hydra.run.dir=unused"])
    plan = planned(arguments.compose("compare", arguments.overrides)).plan
    return {method.name: method.dimensions for method in plan.methods}


def test_its_regret_is_under_a_third_of_random_searchs():
    adaptive = [bowl(searched(space(), bowl, seed)[0].choice()) - 1 for seed in range(8)]
    random = [min(map(bowl, candidates(space(), 24, seed))) - 1 for seed in range(50)]
    assert np.median(adaptive) < np.median(random) / 3


@pytest.mark.parametrize("best_lr", [1e-7, 1e-5, 10.0, 1e3])
def test_a_range_expands_by_orders_of_magnitude(best_lr):
    for seed in range(2):
        search, _ = searched(space(), lambda c: bowl(c, best_lr), seed)
        assert best_lr / 2.5 < search.choice()[LR] < best_lr * 2.5 and not search.open_ends()


def test_it_comes_down_from_a_range_in_which_every_run_diverges():
    search, _ = searched(space(), lambda c: np.nan if c[LR] > 3e-5 else bowl(c, 1e-5), 0)
    assert bowl(search.choice(), 1e-5) < 1.1


def test_a_hard_limit_and_the_methods_own_limit_are_never_passed():
    search, tried = searched(space(()), lambda c: bowl(c, 10.0), 0)
    assert all(span.low <= c[key] <= span.high for c in tried for key, span in space().items())
    assert search.choice()[LR] == 0.1
    _, tried = searched(space(), lambda c: bowl(c, 10.0), 0, accepts=lambda c: c[LR] < 0.5)
    assert len(tried) == 24 and 0.1 < max(c[LR] for c in tried) < 0.5


def test_a_lucky_run_among_failures_is_not_chosen():
    rates = np.geomspace(1e-4, 0.1, 22)
    losses = 1 + 0.1 * np.log10(rates / 0.003) ** 2
    losses[-6:] = [1.4, np.nan, 0.99, np.nan, np.nan, np.nan]
    observed = [Observed({LR: rate}, loss) for rate, loss in zip(rates, losses, strict=True)]
    assert 0.001 < Search({LR: space()[LR]}, observed, 0).choice()[LR] < 0.01


@pytest.mark.parametrize(("edge", "factor"), [(0.02, 0.75), (1.0, 1)])
def test_the_learning_rate_backs_off_only_near_the_edge_of_stability(edge, factor):
    rates = [float(f"{rate:.3g}") for rate in np.geomspace(1e-4, 0.1, 16)]
    observed = [Observed({LR: lr}, np.nan if lr > edge else 1 + np.log10(lr / 0.01) ** 2) for lr in rates]
    search = Search({LR: space()[LR]}, observed, 0)
    assert search.choice(0.75)[LR] == pytest.approx(factor * search.choice()[LR], rel=1e-3)


def test_backing_off_stays_within_a_hard_limit():
    observed = [Observed({LR: lr}, loss) for lr, loss in ((1e-4, 1.0), (2e-4, np.nan), (0.01, np.nan))]
    assert Search({LR: space(())[LR]}, observed, 0).choice(0.75) == {LR: 1e-4}


def test_the_expected_gain_falls_with_the_budget():
    gains = [[searched(space(), bowl, s, budget)[0].expected_gain() for s in range(3)] for budget in (8, 24)]
    assert 0 < 3 * np.mean(gains[1]) < np.mean(gains[0])


def test_a_discrete_space_is_tried_once_through():
    own = {
        "optimizer.memory": Choices(choices=[5, 10, [1, 2]]),
        "optimizer.k": Range(low=1, high=4, whole=True),
    }
    search, tried = searched(own, lambda c: 1 + (c["optimizer.memory"] != 10) + abs(c["optimizer.k"] - 3), 0)
    assert len(set(map(repr, tried))) == len(tried) <= 12
    assert search.choice() == {"optimizer.memory": 10, "optimizer.k": 3}


def test_only_learnlabs_own_ranges_expand():
    Path("conf/optimizer").mkdir(parents=True)
    Path("conf/optimizer/own.yaml").write_text("defaults: [sgd, _self_]\nsearch: {lr: {high: 0.5}}")
    Path("mine.py").write_text(
        "import optax\n"
        "def mine(lr, b1=0.9, b2=0.99):\n    return optax.adam(lr, b1, b2)\n"
        "SEARCH = {'b1': {'low': 0.1, 'high': 0.9}}\n"
    )
    line = "optimizers=[adam,own,mine.py] dataset=quadratic --config-dir conf"
    found = spaces(f"{line} +methods.adam.optimizer.search.lr.high=0.3")
    ends = {(name, key[10:]): span.expands for name, own in found.items() for key, span in own.items()}
    assert ends == {
        **{("adam", "lr"): ("low",), ("adam", "b1"): ENDS, ("adam", "b2"): ENDS, ("own", "lr"): ()},
        **{("mine", "lr"): ENDS, ("mine", "b1"): (), ("mine", "b2"): ENDS},
    }
    found = spaces(f"{line} tuner=random")
    assert list(found["adam"]) == list(found["mine"]) == [LR, "optimizer.b1"]


@pytest.mark.long
def test_a_language_model_has_its_learning_rates_tuned_by_role():
    Path("text.txt").write_text("the quick brown fox jumps over the lazy dog. " * 200)
    line = "dataset=corpus dataset.path=text.txt dataset.context=8 model=llama model.layers=1 model.width=8"
    found = spaces(
        f"optimizers=[adamw,sgd,momentum] {line} model.heads=1 train.steps=5 train.batch_size=4 "
        "+methods.sgd.optimizer.lr=0.1 +methods.momentum.optimizer.lr_scale.head=2"
    )
    roles = {name: [key.split(".")[-1] for key in own if "lr_scale" in key] for name, own in found.items()}
    assert roles == {"adamw": ["embedding", "head"], "sgd": [], "momentum": ["embedding"]}


@pytest.mark.long
def test_a_learning_rate_in_other_units_is_found():
    for name, unit in (("small", 1e-3), ("large", 1e3), ("same", 1)):
        Path(f"{name}.py").write_text(f"import optax\ndef {name}(lr):\n    return optax.adam(lr * {unit})\n")
    line = "optimizers=[small.py,large.py,same.py] dataset=least_squares dataset.noise=0.5 metric=objective"
    table = compare(f"{line} train.batch_size=16 train.steps=100 seeds=2")
    np.testing.assert_allclose(table["mean"], table["mean"]["same"], rtol=0.05)
    assert set(table["undersampled"]) == set(table["at_edge"]) == {""}


@pytest.mark.long
@pytest.mark.parametrize(
    ("problem", "backs_off"),
    [("dataset=quadratic", False), ("dataset=teacher dataset.rows=200 model.hidden=[8]", True)],
)
def test_only_a_networks_choice_backs_off(problem, backs_off):
    line = f"optimizers=[sgd] {problem} train.steps=60 budget=12 seeds=3 confirming_seeds=1"
    compare(line)
    tried, chosen = (pd.read_csv(f"study/{stage}/sgd/summary.csv")[LR] for stage in ("tuning", "final"))
    assert chosen.isin(tried).all() != backs_off


@pytest.mark.long
def test_growing_gives_the_tables_of_a_fresh_comparison():
    line = f"optimizers=[sgd,adam] {QUADRATIC} train.width=1"
    compare(f"{line} budget=10")
    before = trained("study/tuning")
    grown = compare(f"{line} budget=13")
    assert len(trained("study/tuning")) == 2 * 2 * 13
    assert len(before) == 40 and before.items() <= trained("study/tuning").items()
    pd.testing.assert_frame_equal(grown, compare(f"{line} budget=13", "fresh"), check_exact=True)
    pd.testing.assert_frame_equal(grown, compare(line), check_exact=True)  # the folder remembers its budget
    tuning = learnlab.load("study/tuning/adam")
    assert tuning.groupby("seed")[LR].nunique().min() > 8 and tuning["trial"].nunique() == 26
    with pytest.raises(Refusal, match="tuner is adaptive there and random here"):
        compare(f"{line} tuner=random")


@pytest.mark.long
def test_equal_seconds_buy_the_steps_that_the_pilot_timed():
    table = compare(f"optimizers=[sgd,adam] {QUADRATIC} budget=1 seconds=0.05 +methods.sgd.optimizer.lr=1e9")
    assert table["diverged"].to_dict() == {"adam": 0, "sgd": 2}  # even its pilot did
    pilot = pd.read_csv("study/pilot/adam/metrics.csv")
    pace = np.median(np.diff(pilot["seconds"]) / np.diff(pilot["step"]))
    record = json.loads(Path("study/final/adam/0/run.json").read_text())
    assert record["step"] == pytest.approx(0.05 / pace, abs=1)
    pd.testing.assert_frame_equal(learnlab.resume("study", quiet=True).set_index("method"), table)
