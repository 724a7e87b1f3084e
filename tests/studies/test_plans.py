"""Plans of named methods and workloads: what each method is given, and how a comparison grows."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml
from support import LEARNLAB, contents, options, trained

import learnlab
from learnlab._system.files import CONF
from learnlab.api.compare import planned
from learnlab.config.arguments import parse_arguments
from learnlab.errors import Refusal
from learnlab.report import remarks
from learnlab.report.builder import write_report
from learnlab.report.style import COLOURS
from learnlab.runs.sweep import SweepFolder

pytestmark = pytest.mark.long

ABLATION = {
    "Heavy ball": ["optimizer=momentum"],
    "Nesterov's": ["optimizer=momentum", "optimizer.nesterov=true"],
}
BASELINE = {"SGD 100%": ["optimizer=sgd"]}
WORKLOADS = {
    "digits": ["model=linear", "dataset.limit=256", "train.steps=10"],
    "bowl": {"overrides": ["dataset=quadratic", "train.steps=10"], "metric": "gap", "target": 0.3},
}
TABLES = ("comparison.csv", "overall.csv", "budgets.csv")


def words(folder, methods, line="", workloads=None):
    path = folder.with_suffix(".yaml")
    path.write_text(yaml.safe_dump({"methods": methods, "workloads": workloads}, sort_keys=False))
    return [f"plan={path}", f"hydra.run.dir={folder}", *line.split()]


def compare(*args):
    return learnlab.compare(words(*args), quiet=True)


def checked(overrides):
    """The comparison, with nothing trained."""
    arguments = parse_arguments(overrides)
    return planned(arguments.compose("compare", arguments.overrides))


def runs(folder):
    return {path: (mark, contents(path)) for path, mark in trained(folder).items()}


def assert_same_tables(folder, expected):
    for name in TABLES:
        pd.testing.assert_frame_equal(
            pd.read_csv(folder / name), pd.read_csv(expected / name), check_exact=True
        )


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A small plan, and a larger one run from nothing."""
    root = tmp_path_factory.mktemp("plans")
    compare(root / "small", ABLATION, "budget=2 seeds=2", WORKLOADS)
    compare(root / "large", ABLATION | BASELINE, "budget=2 seeds=3", WORKLOADS)
    return root


@pytest.fixture
def small(stored, tmp_path):
    return shutil.copytree(stored / "small", tmp_path / "paper")


def test_a_baseline_and_a_seed_are_added_and_only_their_runs_are_trained(stored, small):
    before = runs(small)
    table = compare(small, ABLATION | BASELINE, "budget=2 seeds=3", WORKLOADS)
    after = runs(small)
    assert before.items() <= after.items() and len(after) == len(runs(stored / "large"))
    assert_same_tables(small, stored / "large")
    assert table.groupby("workload")["metric"].first().to_dict() == {"digits": "test_accuracy", "bowl": "gap"}
    assert list(pd.read_csv(small / "overall.csv"))[:5] == [
        "method",
        "score",
        "score_low",
        "score_high",
        "verdict",
    ]

    line = ["budget=2", "seeds=3", "level=0.5", "target={digits:0.2}", "reference='SGD 100%'"]
    again = learnlab.compare([*words(small, ABLATION | BASELINE, "", WORKLOADS), *line], quiet=True)
    assert runs(small) == after
    assert set(again["target"]) == {0.2, 0.3}
    assert set(again["method"][again["verdict"] == "reference"]) == {"SGD 100%"}


@pytest.mark.long
def test_growth_survives_a_sigkill(stored, small):
    before = runs(small)
    command = [*LEARNLAB, "compare", *words(small, ABLATION | BASELINE, "budget=2 seeds=3", WORKLOADS)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (small / "workloads/digits/tuning/SGD_100_/sweep.json").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    with pytest.raises(Refusal, match="unfinished"):  # and not the smaller plan's table
        learnlab.load(small)
    with pytest.raises(Refusal, match="can only grow"):
        checked(words(small, ABLATION, "budget=1 seeds=2", WORKLOADS))
    checked(words(small, ABLATION, "budget=2 seeds=2", WORKLOADS))  # the way back is open
    learnlab.resume(small, quiet=True)
    assert before.items() <= runs(small).items()
    assert_same_tables(small, stored / "large")


@pytest.mark.long
def test_more_budget_and_a_first_named_workload_reuse_what_there_is(tmp_path):
    bowl = ["dataset=quadratic", "train.steps=10"]
    folder, workloads = tmp_path / "paper", {"flat": [*bowl, "dataset.condition=9"], "bowl": bowl}
    compare(folder, ABLATION, f"budget=1 seeds=2 {' '.join(bowl)}")
    before = runs(folder)
    table = compare(folder, ABLATION, "budget=3 seeds=2", workloads).query("workload == 'bowl'")
    compare(tmp_path / "whole", ABLATION, "budget=3 seeds=2", workloads)
    assert_same_tables(folder, tmp_path / "whole")
    assert before.items() <= runs(folder).items() and len(trained(folder / "tuning/Heavy_ball")) == 6
    # The confirming runs that a better candidate has replaced stay on disk, and out of the sweep.
    final = learnlab.load(folder / "final/Heavy_ball").query("step == 10")
    assert len(final) == 2 < len(list(folder.glob("final/Heavy_ball/*/run.json")))
    confirming = pd.concat([final, learnlab.load(folder / "replicates/Heavy_ball").query("step == 10")])
    assert confirming["objective"].mean() == pytest.approx(table.set_index("method")["mean"]["Heavy ball"])


@pytest.mark.parametrize(
    ("methods", "line", "message"),
    [
        (ABLATION, "tuning=once", "tuning is each there and once here"),
        (ABLATION, "metric=objective", "on digits, metric is auto there"),
    ],
)
def test_a_stored_comparisons_protocol_is_not_changed(small, methods, line, message):
    before = contents(small)
    with pytest.raises(Refusal, match=message):
        compare(small, methods, f"budget=2 seeds=2 {line}", WORKLOADS)
    assert contents(small) == before


@pytest.mark.long
def test_a_report_has_each_workload_and_one_colour_for_a_method(stored, tmp_path):
    page = write_report(stored / "large", tmp_path, 6, False).page.read_text()
    report = tmp_path / "report"
    assert "Performance profiles" in page and (report / "profile-seconds.pdf").exists()
    for figure in ("profile-grad_evals", "bowl/curves-step", "digits/budget", "digits/sensitivity"):
        legend = (report / f"{figure}.svg").read_text().partition('id="legend_1"')[2].upper()
        places = [
            legend.index(text.upper())
            for pair in zip(COLOURS, ABLATION | BASELINE, strict=False)
            for text in pair
        ]
        assert places == sorted(places), figure
    leader = learnlab.load(stored / "large").iloc[0]
    latex = (report / "digits/comparison.tex").read_text()
    assert latex.count(r"\textbf") == 1 and rf"\boldmath${100 * leader['mean']:.2f} \pm" in latex
    assert "learning rate 0." in latex and "Gradients" in latex and r"SGD 100\%" in latex
    if shutil.which("pdflatex"):
        tables = "\n\n".join(rf"\input{{{path}}}" for path in report.rglob("*.tex"))
        start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        Path("paper.tex").write_text(rf"{start}{tables}\end{{document}}")
        assert b"Overfull" not in subprocess.check_output(["pdflatex", "-halt-on-error", "paper"], input=b"")


def test_eval_takes_a_comparison_and_a_sweep(small, caplog):
    table = learnlab.evaluate(small, quiet=True)
    scored = pd.read_csv(small / "repeats.csv").merge(table, on="run").query("workload_x == 'digits'")
    own = [learnlab.load(small / run).record["metrics"]["test_accuracy"] for run in scored["run"]]
    assert len(scored) == 4 and scored["accuracy"].tolist() == pytest.approx(own)
    assert "and 3 more: Left out, since it has no model" in caplog.text
    means = pd.read_csv(small / "eval/accuracy/means.csv").query("result == 'accuracy'").set_index("method")
    expected = pd.Series(own).groupby(scored["method_x"].to_numpy()).mean()
    assert means["mean"].to_dict() == pytest.approx(expected.to_dict())
    sweep = small / "workloads/digits/final/Heavy_ball"
    trials = learnlab.evaluate(sweep, output="results", quiet=True)
    assert trials["seed"].tolist() == [1, 3] and Path("results/1/summary.json").exists()
    with pytest.raises(Refusal, match="has no run for analysis=accuracy"):
        learnlab.evaluate(small / "workloads/bowl/final/Heavy_ball")


def test_the_folder_remembers_its_config_dir_and_asks_for_trust(tmp_path, monkeypatch):
    mine = shutil.copytree(Path(__file__).parents[2] / "docs/tutorial", tmp_path / "mine")
    (mine / "workload").mkdir()
    (mine / "workload/tiny.yaml").write_text("overrides: [model=linear, dataset.limit=256, train.epochs=3]")
    line, path = "optimizers=[sarah,sgd] workloads=[tiny] budget=1 hydra.run.dir=paper", list(sys.path)

    def as_a_new_process():
        monkeypatch.setattr(sys, "path", list(path))
        sys.modules.pop("sarah", None)

    as_a_new_process()
    table = learnlab.compare([*line.split(), "seeds=2", "--config-dir", "mine"], quiet=True)
    for again in (
        lambda trust: learnlab.resume("paper", trust=trust, quiet=True).equals(table),
        lambda trust: (
            learnlab.evaluate("paper/workloads/tiny/final/sarah/0", trust=trust, quiet=True).summary
        ),
        lambda trust: checked([*line.split(), "seeds=3", f"trust={trust}"]).plan.config_dir == str(mine),
    ):
        as_a_new_process()
        with pytest.raises(Refusal, match="trust=true"):
            again(False)
        assert "sarah" not in sys.modules and str(mine) not in sys.path
        assert again(True)
    as_a_new_process()


def test_every_method_warms_up_for_the_same_share_of_its_run(tmp_path):
    methods = {
        "plain": ["optimizer=sgd"],
        "free": ["optimizer=schedule_free"],
        "batches": ["optimizer=sgd", "+train.search.batch_size={choices:[16,64]}"],
        "costly": ["optimizer=sgd", "regularizer=input_gradient", "regularizer.input_gradient.weight=0.1"],
    }
    line = (
        "model=linear dataset.limit=64 train.batch_size=32 train.steps=24 schedule.warmup=6 budget=2 seeds=2"
    )
    table = compare(tmp_path / "paper", methods, f"{line} train.optimum=false tuning=once tuning_seeds=1")
    assert set(table["grad_evals"]) == {24 * 32, 7 * round(32 * 10 / 3)}  # whole steps, at 10/3 of a gradient
    lengths = set()
    for config in (
        spec.config for path in tmp_path.glob("paper/tuning/*") for spec in SweepFolder(path).specs()
    ):
        assert (config["schedule"].get("warmup") or config["optimizer"]["warmup"]) == config["train"][
            "steps"
        ] / 4
        lengths.add(config["train"]["steps"])
    assert lengths == {7, 12, 24, 48}


def test_a_method_takes_the_shared_overrides_that_apply_to_it(tmp_path):
    methods = {
        "SVM": ["model=svm"],
        "linear": ["model=linear", "optimizer=schedule_free"],
        "Linear": ["optimizer=adamw", "+model.search.hidden={choices:[[2],[3]]}", "optimizer.search.b1=null"],
        "longer": ["optimizer=adam", "schedule=constant", "train.steps=50"],
    }
    line = "model.hidden=[4] train.steps=20 schedule.warmup_fraction=0.25 ++optimizer.weight_decay=0 budget=2"
    plan = checked(words(tmp_path / "paper", methods, line)).plan
    (workload,) = plan.workloads
    svm, linear, searched, longer = workload.methods
    assert (list(svm.space), svm.own_length, longer.own_length) == (["regularizer.l2.weight"], True, True)
    assert (linear.shares, list(linear.space)) == (
        {"optimizer.warmup": 0.25},
        ["optimizer.lr", "optimizer.b1", "optimizer.b2"],
    )
    assert list(searched.space) == ["optimizer.lr", "optimizer.b2", "model.hidden"]
    assert (longer.config["model"]["hidden"], linear.folder, searched.folder) == ([4], "linear", "Linear-2")

    def warned(method):
        row = {"method": method.name, "diverged": 0, "collapsed": 0, "at_edge": ""}
        row |= {"grad_evals": workload.grad_evals, "verdict": "best", "widen": "", "undersampled": ""}
        return " ".join(remarks.warnings(row, SimpleNamespace(workload=workload), plan.settings))

    assert "optimizer.b1 is tuned for linear, and not here" in warned(searched)
    assert "It has no warm-up" in warned(longer) and not warned(linear)


def test_a_solver_is_tuned_and_ranked_beside_a_method_that_steps(tmp_path):
    methods = {"Bayes": ["model=naive_bayes"], "SGD": ["model=linear", "optimizer=sgd", "optimizer.lr=1e-9"]}
    table = compare(tmp_path / "paper", methods, "dataset.limit=256 train.steps=10 budget=2 seeds=2")
    assert table["method"][0] == "Bayes" and table["settings"][0].startswith("model.smoothing=")
    assert table["mean"][0] == pytest.approx(
        pd.read_csv("paper/final/Bayes/summary.csv")["test_accuracy"].mean()
    )


def test_a_presets_keys_stay_with_the_parts_that_have_them():
    line = "optimizers=[adamw,schedule_free,momentum] experiment=mnist_cnn dataset=digits"
    adamw, free, momentum = checked([*line.split(), "train.steps=200", "budget=1"]).plan.methods
    assert adamw.shares == momentum.shares == {"schedule.warmup": 0.5} and free.shares == {
        "optimizer.warmup": 0.5
    }


def test_a_config_that_is_older_than_some_keys_is_accepted():
    own = yaml.safe_load((CONF / "compare.yaml").read_text())
    released = (
        "optimizers",
        "regularizers",
        "budget",
        "seeds",
        "metric",
        "level",
        "target",
        "methods",
    )
    Path("compare.yaml").write_text(
        yaml.dump({"defaults": ["train", "_self_"]} | {k: own[k] for k in released})
    )
    plan = checked(["optimizers=[sgd,gd]", "dataset=quadratic", "budget=1", "--config-dir", "."]).plan
    assert (plan.settings.tuning, plan.suite) == ("each", None)


def test_an_optimum_that_is_asked_for_is_that_of_the_penalized_problem():
    line = "optimizers=[sgd,gd] model=linear dataset.limit=64 regularizer=l2 train.optimum=true metric=gap"
    assert checked(line.split()).measures["default"].reporting == "gap"


def test_the_built_in_workloads_are_accepted():
    names = [name for name in options("workload") if not name.startswith(("mnist", "quick", "standard"))]
    plan = checked(["optimizers=[sgd,gd]", f"workloads=[{','.join(names)}]", "budget=1", "seeds=2"]).plan
    assert plan.extent.workloads == names
    assert plan.workloads[names.index("least_squares")].metric == "gap"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("methods: {A: [model.hidden=[4]], B: []}", "in quotes"),
        ("methods: {A: optimizer=sgd, B: []}", "methods.A must be a list"),
        ("methods: {A: [sgd], B: []}", "not KEY=VALUE"),
        ("methods:\n  A: []\n  A: []", "duplicate key A"),
        ("methods: {no: [], A: []}", "reads as False"),
        ("method: {A: [], B: []}", "Did you mean methods"),
        ("- A", "must have keys"),
        ("\ufeffmethods:\r\n  A: [optimizer=sgd, optimizer.lrr=1]\r\n  B: []", "For A: optimizer.lrr"),
        ("methods: {A: [], B: []}\nworkloads: {mine: [dataset=csv]}", "On mine: dataset.path is missing"),
    ],
)
def test_a_mistake_in_a_plan_is_named(text, message):
    Path("my plan (2).yaml").write_text(text, newline="")
    with pytest.raises(Refusal, match=message):
        learnlab.compare(["plan=my plan (2).yaml"])
    assert not Path("outputs").exists()


@pytest.mark.parametrize("penalty", [["regularizer=l2", "regularizer.l2.weight=1"], ["regularizer=l2"]])
def test_sdcas_range_lies_under_the_learning_rate_that_it_accepts(tmp_path, penalty):
    """Its limit is batch size / (l2 * n). In the second case the weight is searched too."""
    line = "model=linear train.epochs=1 budget=6 seeds=2"
    plan = checked(words(tmp_path / "c", {"sdca": ["optimizer=sdca", *penalty]} | BASELINE, line)).plan
    drawn = [candidate for search in plan.workloads[0].methods[0].candidates for candidate in search]
    betas = [c["optimizer.lr"] * c.get("regularizer.l2.weight", 1) * 1294 / 128 for c in drawn]
    assert len(set(betas)) == 12 and max(betas) <= 1
    if len(penalty) == 2:
        assert min(betas) < 0.01 and max(betas) > 0.3


def test_a_range_that_the_user_gave_and_sdca_cannot_take_is_refused(tmp_path):
    line = "model=linear regularizer=l2 regularizer.l2.weight=1"
    methods = {"sdca": ["optimizer=sdca", "optimizer.search.lr.low=0.5"]}
    with pytest.raises(Refusal, match=r"begins at 0\.5, and the optimizer accepts at most 0\.0989"):
        checked(words(tmp_path / "c", methods | BASELINE, line))
