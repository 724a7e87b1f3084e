"""`compare results=FILE` and `scale results=FILE`, on invented runs whose answers are known."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from support import command

import learnlab
from learnlab.studies.imported import scaling

SIZES = {"small": 10**7, "medium": 4 * 10**7, "large": 16 * 10**7}
PLANTED = {"adamw": [1, 1, 1], "steady": [1.3, 1.3, 1.3], "fading": [1.8, 1.4, 1.1], "slow": [0.8, 0.8, 0.8]}


def law(parameters, tokens):
    return 1.7 + 400 * parameters**-0.34 + 410 * tokens**-0.28


def ladder(seeds=3, noise=0.001, rng=None, lengths=(10, 20, 40, 80), own_lengths=(20,)):
    """A method with the speed-up s has the loss that AdamW has after s times its tokens."""
    rng = rng or np.random.default_rng(0)
    return pd.DataFrame(
        [
            (name, rung, size, ratio * size, seed, law(size, gain * ratio * size) + rng.normal(0, noise))
            for name, gains in PLANTED.items()
            for (rung, size), gain in zip(SIZES.items(), gains, strict=True)
            for ratio in (lengths if name == "adamw" else own_lengths)
            for seed in range(seeds)
        ],
        columns=["method", "rung", "parameters", "tokens", "seed", "loss"],
    )


def scores(seeds=5):
    rng = np.random.default_rng(0)
    luck, means = rng.normal(0, 0.03, seeds), {"base": 0.8, "mine": 0.81, "twin": 0.8}
    return pd.DataFrame(
        [
            (name, seed, mean + luck[seed] + rng.normal(0, 0.002))
            for name, mean in means.items()
            for seed in range(seeds)
        ],
        columns=["method", "seed", "accuracy"],
    )


def judged(name, runs, line=""):
    runs.to_csv("runs.csv", index=False)
    result = command(f"{name} results=runs.csv {line} hydra.run.dir=s")
    result.stdout = " ".join(result.stdout.split())
    return result


def test_planted_speedups_come_back_with_their_trends_and_forecasts():
    result = judged("scale", ladder().sample(frac=1, random_state=0))
    table, trends = learnlab.load("s"), pd.read_csv("s/trends.csv", index_col="method")
    for name, gains in PLANTED.items():
        rows = table[table["method"] == name]
        assert list(rows["rung"]) == list(SIZES) and list(rows["speedup"]) == pytest.approx(gains, rel=0.01)
        assert rows["speedup_low"].le(gains).all() and rows["speedup_high"].ge(gains).all()
    assert dict(trends["trend"]) == {
        "adamw": "reference",
        "steady": "holds",
        "fading": "fades",
        "slow": "holds",
    }
    assert set(table.query("method == 'slow'")["verdict"]) == {"worse"}
    forecast = trends.loc["steady"]
    assert forecast["forecast_loss_low"] < law(64e7, 1.3 * 20 * 64e7) < forecast["forecast_loss_high"]
    assert forecast["forecast_speedup"] == pytest.approx(1.3, rel=0.02)
    assert "Every rung has 20 tokens per parameter" in result.stdout and "tuned equally" in result.stdout
    assert result.returncode == 0 and "single seed" not in result.stdout


@pytest.mark.parametrize(
    ("spread", "thinned"),
    [
        ("paired", lambda runs: runs),
        ("unpaired", lambda runs: runs.assign(seed=runs.index)),
        ("pooled", lambda runs: runs[(runs["method"] == "adamw") | (runs["seed"] == 0)]),
        ("scatter", lambda runs: runs[runs["seed"] == 0]),
    ],
)
def test_intervals_hold_the_truth_however_the_seeds_are_spread(spread, thinned):
    rng, holds = np.random.default_rng(0), []
    for _ in range(25):
        runs = ladder(noise=0.01, rng=rng, lengths=(5, 10, 20, 40, 80, 160)).query("rung != 'large'")
        tables, found = scaling.scaled(thinned(runs).rename(columns={"loss": "score"}), "adamw", 0.9)
        rows = tables["scaling"].query("method != 'adamw'")
        truths = [gain for name in list(PLANTED)[1:] for gain in PLANTED[name][:2]]
        holds += list(rows["speedup_low"].le(truths) & rows["speedup_high"].ge(truths))
    assert found == spread and 0.85 <= np.mean(holds) < 1


def test_single_runs_with_no_sign_of_their_noise_get_speedups_and_no_verdict():
    result = judged("scale", ladder(1, lengths=(10, 20, 40)).drop(columns="seed"), "require=not_worse")
    rows = learnlab.load("s").query("method == 'steady'")
    assert list(rows["speedup"]) == pytest.approx([1.3] * 3, rel=0.02) and rows["speedup_low"].isna().all()
    assert set(rows["verdict"]) == {"one seed cannot tell"} and result.returncode == 3
    assert "single seed, whose spread cannot be known" in result.stdout


@pytest.mark.long
def test_a_file_with_gaps_gives_what_it_can_and_is_reported():
    runs = ladder().query("method != 'adamw' or rung != 'large'").query("method != 'slow' or rung == 'small'")
    runs.loc[runs.query("method == 'fading' and rung == 'medium'").index[0], "loss"] = np.nan
    result = judged("scale", runs)
    verdicts = learnlab.load("s").query("method == 'fading'")["verdict"]
    assert list(verdicts) == ["better", "diverged", "reference needs two lengths"]
    assert "one rung shows no trend in size" in result.stdout and command("report run=s").returncode == 0
    assert (
        judged("scale", runs.query("rung == 'small'")).returncode == command("report run=s").returncode == 0
    )
    assert len(learnlab.load("s")) == 4


def test_a_trend_in_size_is_said_to_be_mixed_with_length_where_the_ratio_changes():
    runs = ladder(lengths=(2.5, 5, 10, 20, 40), own_lengths=(5, 10, 20))
    ratios = runs["rung"].map({"small": 20, "medium": 10, "large": 5})
    result = judged(
        "scale", runs[(runs["method"] == "adamw") | (runs["tokens"] == ratios * runs["parameters"])]
    )
    assert result.stdout.count("size and length are mixed, since its rungs have 20, 10, 5 tokens") == 3
    assert pd.read_csv("s/trends.csv")["mixed_with_length"].all()


@pytest.mark.long
def test_a_speedup_that_fades_with_length_is_found_and_drawn():
    runs = ladder(own_lengths=(10, 20, 40))
    gains = 1.8 * (runs["tokens"] / runs["parameters"] / 10) ** -0.3
    runs["loss"] += (
        law(runs["parameters"], gains * runs["tokens"]) - law(runs["parameters"], runs["tokens"] * 1.3)
    ) * (runs["method"] == "steady")
    judged("scale", runs.replace({"steady": "=brief$"}))
    trends = pd.read_csv("s/length_trends.csv").groupby("method")
    assert dict(trends["trend"].agg(set)) == {"'=brief$": {"fades"}, "fading": {"holds"}, "slow": {"holds"}}
    assert list(trends.get_group("'=brief$")["change"]) == pytest.approx([4**-0.3] * 3, rel=0.02)
    assert set(learnlab.load("s")["tokens_per_parameter"]) == {10}
    assert command("report run=s").returncode == 0
    assert {path.stem for path in Path("s/report").glob("*.pdf")} == {"speedup", "compute", "lengths"}
    assert "=brief$: its speed-up over adamw" in (page := Path("s/report.html").read_text())
    assert "tuned equally" in page and "made elsewhere" in command("runs .").stdout


@pytest.mark.long
def test_marins_runs_give_muon_a_speedup_that_fades(marin):
    muon = learnlab.scale([f"results={marin}", "hydra.run.dir=s"], quiet=True).query("method == 'muon'")
    assert list(muon["speedup"]) == pytest.approx([1.41, 1.29, 1.30, 1.17], abs=0.03)
    assert pd.read_csv("s/trends.csv", index_col="method")["trend"]["muon"] == "fades"


def test_runs_of_one_seed_are_paired_and_others_get_welchs_interval():
    runs = scores()
    assert judged("compare", runs[::-1], "reference=Base").returncode == 0
    table, (base, mine, _) = learnlab.load("s").set_index("method"), runs["accuracy"].to_numpy().reshape(3, 5)
    assert dict(table["verdict"]) == {
        "mine": "better",
        "base": "reference",
        "twin": "no detectable difference",
    }
    ends = ["difference_low", "difference_high"]
    assert list(table.loc["mine", ends]) == pytest.approx(
        scipy.stats.ttest_rel(mine, base).confidence_interval(0.975)
    )

    result = judged("compare", runs.assign(seed=runs.index).drop(index=9), "reference=base require=better")
    welch = scipy.stats.ttest_ind(mine[:4], base, equal_var=False)
    error = (mine[:4].mean() - base.mean()) / welch.statistic
    row = learnlab.load("s").set_index("method").loc["mine"]
    margin = scipy.stats.t.isf(0.0125, int(welch.df)) * error
    assert row["difference_high"] - row["difference"] == pytest.approx(margin) and row["seeds"] == 4
    assert result.returncode == 3 and "taken as independent" in result.stdout
    assert json.loads(Path("s/verdict.json").read_text())["unmet"][0].startswith("mine against base")


@pytest.mark.parametrize("failure", ["nan", "inf", ""])
def test_a_method_with_a_failed_run_cannot_lead(failure):
    runs = scores().astype({"accuracy": object})
    runs.loc[7, "accuracy"] = failure
    assert "count as diverged" in judged("compare", runs).stdout
    assert list(learnlab.load("s").iloc[-1][["method", "verdict"]]) == ["mine", "diverged"]


def test_one_seed_or_rounded_scores_prove_nothing():
    judged("compare", scores(1))
    assert list(learnlab.load("s")["verdict"]) == ["best", *["one seed cannot tell"] * 2]
    judged(
        "compare", pd.DataFrame({"method": list("aabb"), "seed": [0, 1] * 2, "loss": [2.1, 2.1, 2.2, 2.2]})
    )
    assert list(learnlab.load("s")["verdict"]) == ["best", "no detectable difference"]


@pytest.mark.long
def test_each_workload_has_its_verdicts_and_percentages_stay_as_they_are():
    runs = scores()
    both = pd.concat(
        [runs.assign(workload="a"), runs.assign(workload="b", accuracy=100 - 100 * runs["accuracy"])]
    )
    result = judged("compare", both, "metric=accuracy reference=base")
    assert list(learnlab.load("s").query("method == 'mine'")["verdict"]) == ["better", "worse"]
    assert f"mine 5 {100 - 100 * runs['accuracy'][5:10].mean():.1f} " in result.stdout
    assert (
        command("report run=s").returncode == 0 and len(list(Path("s/report").rglob("differences.pdf"))) == 2
    )
    for line in ("resume run=s", "export run=s output=e name=e", "eval run=s analysis=pgd"):
        assert "made elsewhere" in command(line).stderr


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_table():
    runs = ladder()
    judged("scale", runs)
    text = (
        runs.replace({"adamw": "AdamW"}).rename(columns=str.title).to_csv(sep=";", decimal=",", index=False)
    )
    Path("saved.csv").write_text(f"Our runs;;;;;\n\n{text};;;;;\n", encoding="utf-8-sig", newline="\r\n")
    runs.to_parquet("saved.parquet")
    for name in ("saved.csv", "saved.parquet"):
        table = learnlab.scale([f"results={name}", "hydra.run.dir=t"], quiet=True)
        pd.testing.assert_frame_equal(table.replace({"AdamW": "adamw"}), learnlab.load("s"))


def edited(runs, row, column, value):
    runs = runs.astype({column: object})
    runs.loc[row, column] = value
    return runs


@pytest.mark.parametrize(
    ("name", "runs", "line", "message"),
    [
        ("scale", ladder().drop(columns="tokens"), "", "no column 'tokens'"),
        ("scale", ladder().drop(columns="seed"), "", "lines 2 and 3 have the same method, rung, tokens"),
        ("scale", edited(ladder(), 4, "tokens", "2B"), "", "line 6, column 'tokens': '2B' is not a number"),
        ("scale", edited(ladder(), 4, "tokens", 0), "", "line 6, column 'tokens': '0' must be a count"),
        ("scale", edited(ladder(), 4, "loss", -1), "", "must be above 0"),
        (
            "scale",
            edited(ladder(), 4, "parameters", 5),
            "",
            "several numbers of parameters on the rung small",
        ),
        ("scale", edited(ladder(), 4, "method", "AdamW"), "", "'AdamW' is also written 'adamw'"),
        ("scale", ladder(lengths=[20]), "", "no rung has it at two lengths"),
        ("scale", ladder(), "reference=adam", "not among the file's methods"),
        ("scale", ladder(), "ladder=quick", "ladder has no effect"),
        ("compare", scores().rename(columns={"accuracy": "score"}), "", "maximize=true or maximize=false"),
        ("compare", scores().assign(loss=1), "", "metric=NAME"),
        ("compare", scores(), "metric=loss", "no column 'loss'"),
        ("compare", scores(), "require=better", "Give reference=NAME"),
        ("compare", edited(scores(), 1, "method", "a\x1b[31m"), "", "has a control character"),
        ("compare", scores()[:5], "", "has 1 method(s)"),
        ("compare", edited(scores(), 1, "seed", ""), "", "line 3, column 'seed': the value is missing"),
    ],
)
def test_a_file_that_would_mislead_is_refused_before_anything_is_written(name, runs, line, message):
    result = judged(name, runs, line)
    assert result.returncode == 2 and message in result.stderr and not Path("s").exists()


def test_keys_for_a_file_need_one_and_other_files_are_kept():
    assert "only with results=FILE" in command("compare optimizers=[sgd,adam] maximize=true").stderr
    shutil.copytree(Path(__file__).parents[1] / "runs/format_4/scaling", "s")
    assert "already holds other files" in judged("scale", ladder()).stderr
