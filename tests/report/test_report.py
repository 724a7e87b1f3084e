import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from matplotlib.figure import Figure
from support import SMALL, TINY_MODEL, assert_identical, command, contents, read_events, write_words

import learnlab
from learnlab.config.commands import eval_command, train_command
from learnlab.config.spec import RunSpec
from learnlab.errors import Refusal
from learnlab.report import builder, page, tables
from learnlab.report.bands import MAX_POINTS, band
from learnlab.report.comparison_figures import profiles
from learnlab.report.of_sweep import SweepResult
from learnlab.report.precision import Precision
from learnlab.report.records import Found, read_trial
from learnlab.report.sensitivity import sensitivity
from learnlab.report.style import Palette
from learnlab.runs.folder import locked
from learnlab.studies.measure import Measure
from learnlab.studies.search import Range

NAMES = ["<script>", "=1+1", "a_b%", "[x] $\\y$ & #{~^} --"]


def section_of(path):
    return SweepResult(Found(path, "sweep", path.name)).in_full(Palette())[0]


def test_a_band_is_the_mean_and_range_of_the_finished_seeds(tmp_path, write_run):
    outcomes = [(1.0, "finished"), (2.0, "finished"), (6.0, "finished"), (1e9, "diverged")]
    trials = [
        read_trial(write_run(tmp_path / str(i), score=score, status=status, steps=1000), str(i))
        for i, (score, status) in enumerate(outcomes)
    ]
    found = band("name", trials)
    steps = found.mean["step"].to_numpy()
    assert (len(steps), steps[0], steps[-1]) == (MAX_POINTS, 0, 1000)
    for part, final in ((found.low, 1), (found.mean, 3), (found.high, 6)):
        np.testing.assert_allclose(part["objective"], final + 1000 - steps)
    assert found.caveat == " (3 finished, 1 diverged; 3 drawn)"


def test_a_sweep_is_ranked_by_validation_and_only_its_winner_shows_test_scores(tmp_path, write_sweep):
    def outcome(lr, seed):
        status = "diverged" if (lr, seed) == (3, 1) else "finished"
        return {"status": status, "val_accuracy": lr / 4 + seed / 8, "test_accuracy": 1 - lr / 4}

    sweep = write_sweep(tmp_path / "sweep", {"lr": [1, 2, 3], "seed": [0, 1]}, outcome)
    settings, trials = (table.frame for table in section_of(sweep).tables)
    assert list(settings["lr"]) == [2, 1, 3]
    np.testing.assert_allclose(settings["val_accuracy"], [0.5625, 0.3125, np.nan])
    np.testing.assert_allclose(settings["val_accuracy sd"].iloc[0], np.std([0.5, 0.625], ddof=1))
    np.testing.assert_allclose(settings["test_accuracy"], [0.5, np.nan, np.nan])
    assert list(trials["trial"]) == [4, 3, 2, 1, 0, 5]
    assert set(trials.dropna(subset="test_accuracy")["lr"]) == {2}
    assert settings["command"].iloc[0] == "learnlab train -m seed=0,1 lr=2"


@pytest.mark.parametrize(("maximized", "best"), [([], 1), (["val_interval_hits"], 2)])
def test_the_record_says_what_ranks_and_which_way(tmp_path, write_run, write_sweep, report, maximized, best):
    root = tmp_path / "outputs"
    write_run(root / "run", val_interval_hits=7.0, test_interval_hits=8.0)
    write_sweep(root / "sweep", {"lr": [1, 2]}, lambda lr: {"val_interval_hits": lr, "test_interval_hits": 9})
    for path in root.rglob("run.json"):
        ranking = {"ranked_by": "val_interval_hits", "maximized": maximized}
        path.write_text(json.dumps(json.loads(path.read_text()) | ranking))
    assert f"is lr={best}. Validation interval hits {best}, test interval hits 9." in report(root).text
    listed = pd.read_csv(root / "report/results.csv", index_col="folder")
    assert listed["val_interval_hits"].to_dict() == {"run": 7, "sweep": best}
    assert "test_interval_hits" not in listed


@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_a_comparison_that_lacks_later_tables_is_reported(tmp_path, report, stored):
    folder = shutil.copytree(Path(__file__).parents[1] / "runs" / stored / "comparison", tmp_path / "old")
    text = report(folder).text
    assert "Verdicts on" in text and "damaged" not in text and "Step time" not in text


def test_a_groups_seconds_are_never_a_methods_speed(tmp_path, write_sweep, report):
    mixed = write_sweep(tmp_path / "mixed", {"size": [1, 8]}, lambda size: {"group_size": size})
    assert "Left out: size=8." in report(mixed).text
    np.testing.assert_array_equal(pd.read_csv(mixed / "report/trials.csv")["seconds"], [77.25, np.nan])
    # Matplotlib writes each of a figure's texts into a comment.
    assert "size=8" in (mixed / "report/curves-step.svg").read_text()
    timed = (mixed / "report/curves-seconds.svg").read_text()
    assert "size=1" in timed and "size=8" not in timed

    text = report(mixed / "1").text
    assert "ran together" in text and "77.2" not in text
    assert not (mixed / "1/report/curves-seconds.pdf").exists()


def test_names_stay_text_in_the_page_the_spreadsheet_and_latex(tmp_path, write_sweep, report):
    sweep = write_sweep(tmp_path / "<b>&amp;", {"name": NAMES})
    shown = report(sweep)
    assert {*NAMES, "<b>&amp;"} <= set(shown.texts)
    assert shown.tags.count("script") == 1 and "b" not in shown.tags
    table = pd.read_csv(sweep / "report/trials.csv")
    assert list(table["name"]) == ["<script>", "'=1+1", *NAMES[2:]]
    assert [shlex.split(line)[-1] for line in table["command"]] == [f"name={name}" for name in NAMES]
    latex = (sweep / "report/trials.tex").read_text()
    assert all(f"& {text} &" in latex for text in (r"\textless{}script\textgreater{}", "=1+1", r"a\_b\%"))


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex")
def test_latex_prints_names_as_they_are(tmp_path):
    frame = pd.DataFrame({"a_name": [*NAMES, "*"], "value": [1e-7, -2.5, np.inf, np.nan, 3e20]})
    body = tables.Table("", "", frame).latex()
    # The default font encoding draws an underscore as a rule, which cannot be read back.
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\ttfamily"
    (tmp_path / "paper.tex").write_text(f"{start}\\chardef\\_=95\n{body}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"], check=True, input=b"")
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)
    assert all(name in text for name in ("<script>", "=1+1", "a_b%", "[x] $\\y$ & #{", "} --", "*"))


@pytest.mark.long
def test_what_went_wrong_is_shown_as_such(tmp_path, write_run, write_sweep, report):
    root = tmp_path / "outputs"
    for status in ("diverged", "interrupted", "running"):
        write_run(root / status, status=status, score=float("inf"))
    (write_run(root / "cut") / "run.json").write_text('{"format": 1, "sta')
    (write_run(root / "odd") / "run.json").write_text('{"format": 1, "status": "finished", "metrics": 3}')
    (write_run(root / "newer") / "run.json").write_text('{"format": 2}')
    (write_run(root / "bare") / ".hydra/config.yaml").unlink()
    (write_sweep(root / "lost", {"lr": [1]}) / "sweep.json").write_text('{"format": 1}')
    (root / "plan").mkdir()
    (root / "plan/comparison.json").write_text("[]")
    write_sweep(root / "waiting", {"lr": [1, 2]}, lambda lr: None)
    sweep = write_sweep(root / "sweep", {"lr": [1, 2, 3, 4]}, lambda lr: None if lr == 4 else {})
    (sweep / "0/run.json").write_text("")
    (sweep / "1/metrics.csv").write_text("step,objective\nx,y\n")
    (sweep / "2/eval/pgd").mkdir(parents=True)
    (sweep / "2/eval/pgd/summary.json").write_text('{"format": 1}')

    with locked(root / "running"):
        text = report(root, detail=50).text
    statuses = pd.read_csv(root / "report/results.csv").set_index("folder")["status"].to_dict()
    assert statuses == {
        **{name: name for name in ("diverged", "interrupted", "running")},
        **dict.fromkeys(("cut", "odd", "newer", "bare", "lost", "plan"), "damaged"),
        "waiting": "2 not started",
        "sweep": "2 finished, 1 damaged, 1 not started",
    }
    for name in ("cut/run.json", "odd/run.json", "lost/sweep.json", "1/metrics.csv", "pgd/summary.json"):
        assert f"{name} is damaged" in text


def test_code_that_a_folder_names_is_not_imported(tmp_path, write_run, report, monkeypatch):
    (tmp_path / "their_method.py").write_text("open('imported', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    run = write_run(tmp_path / "run", {"optimizer": {"_target_": "their_method.Method"}})
    assert "outside learnlab: their_method.Method" in report(run).text
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(("target", "needs_yaml"), [("theirs.Method", True), ("mine.py:mine", False)])
def test_only_an_imported_class_needs_a_config_dir(tmp_path, write_run, report, target, needs_yaml):
    run = write_run(tmp_path / "run", {"optimizer": {"_target_": target}})
    assert ("add --config-dir" in report(run).text) == needs_yaml


def test_limits_shorten_the_page_and_not_the_csv_file(tmp_path, write_run, write_sweep, report, monkeypatch):
    monkeypatch.setattr(tables, "MAX_PAGE_ROWS", 10)
    write_run(tmp_path / "outputs/old")
    write_sweep(tmp_path / "outputs/new", {"lr": range(1, 51)}, lambda lr: {"score": 1 / lr, "group_size": 9})
    shown = report(tmp_path / "outputs", detail=1)
    for words in ("The first 10 of 50 rows", "The best 7 of 50 settings", "The newest 1 of 2 results"):
        assert words in shown.text
    assert shown.tags.count("tr") == (1 + 2) + (1 + 10)
    assert list(pd.read_csv(tmp_path / "outputs/report/new/trials.csv")["lr"]) == list(range(50, 0, -1))
    assert "and 10 more rows" in (tmp_path / "outputs/report/new/trials.tex").read_text()


def test_a_report_replaces_only_what_a_report_wrote(tmp_path, write_run, report):
    root = tmp_path / "outputs"
    first, second = (write_run(root / name, group_size=2) for name in ("first", "second"))
    report(root, detail=1)
    (root / "report/notes.tex").write_text("mine")
    assert (root / "report/second/curves-step.pdf").read_bytes().startswith(b"%PDF")
    shutil.move(second, tmp_path)
    report(root)
    assert not (root / "report/second").exists() and (root / "report/notes.tex").exists()

    (first / "report").mkdir()
    (tmp_path / "second/report.html").write_text("mine")
    for folder in (first, tmp_path / "second"):
        before = contents(folder)
        with pytest.raises(Refusal, match="was not written by learnlab"):
            report(folder)
        assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "message"), [("missing", "does not exist"), ("file", "is a file"), ("", "holds no run")]
)
def test_a_path_without_results_is_refused(tmp_path, report, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(Refusal, match=message):
        report(tmp_path / name)


def test_tensorboard_is_refused_without_its_package(tmp_path, write_run, report, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(Refusal, match="pip install tensorboardX"):
        report(write_run(tmp_path / "run"), tensorboard=True)
    assert not (tmp_path / "run/report").exists()


def test_event_files_hold_the_histories(tmp_path, write_sweep, report):
    pytest.importorskip("tensorboardX")  # an extra, which the install check leaves out
    sweep = write_sweep(tmp_path / "sweep", {"size": [1, 8]}, lambda size: {"group_size": size})
    report(sweep, tensorboard=True)
    for trial, pace in (("0", 0.5), ("1", 0.0)):
        assert read_events(sweep / "report/tensorboard" / trial / builder.EVENT_FILE) == [
            (t, pace * t, {"grad_evals": 10 * t, "objective": 4.5 - t}) for t in range(5)
        ]


def test_only_a_whole_grid_has_one_command(tmp_path):
    grid = [RunSpec(tmp_path, {}, ["~x", f"a={a}", f"b={b}"]) for a in ("[1,2]", "[3]") for b in (1, 2)]
    assert shlex.split(train_command(grid))[2:] == ["-m", "~x", "a=[1,2],[3]", "b=1,2"]
    assert train_command(grid[:3]) == ""


@pytest.mark.parametrize("value", [None, True, 1e-7, ["a", 2], "null", "12", 'it\'s é, "q"', "a\\", 'a\\"b'])
def test_an_analysis_command_spells_its_settings_for_hydra(tmp_path, value):
    word = shlex.split(eval_command(tmp_path, "pgd", {"key": value}))[-1]
    assert OverridesParser.create().parse_override(word).value() == value


@pytest.mark.long
def test_the_pages_commands_reproduce_a_real_run_and_its_analysis(train, report, monkeypatch):
    run = train(f"{SMALL} train.epochs=2")
    evaluation = learnlab.evaluate(run, ["analysis=fgsm", "analysis.eps=0.05"], quiet=True)
    (evaluation.path / "link.png").symlink_to(run.path / "run.json")
    before = contents(run.path)
    shown = report(run.path)
    assert before.items() <= contents(run.path).items()
    assert shown.tags.count("img") == 3 + len(list(evaluation.path.glob("*.png"))) - 1
    training, analysing = (shlex.split(text) for text in shown.texts if text.startswith("learnlab "))
    assert_identical(train(" ".join(training[2:])), run)
    assert analysing[:3] == ["learnlab", "eval", f"run={run.path}"]
    assert learnlab.evaluate(run, analysing[3:], quiet=True).summary == evaluation.summary

    monkeypatch.setattr(page, "MAX_PICTURE_BYTES", 0)
    assert "is left out, to keep the page small" in report(run.path).text


@pytest.mark.long
def test_a_comparison_shows_its_verdicts_and_leaves_out_its_pilots(tmp_path, report):
    folder = tmp_path / "comparison"
    (tmp_path / "plan.yaml").write_text("methods: {sgd: [optimizer=sgd], =1+1: [optimizer=adam]}")
    words = ["plan=plan.yaml", "dataset=quadratic", "budget=2", "seeds=2", "train.steps=20"]
    learnlab.compare([*words, f"hydra.run.dir={folder}"], quiet=True)
    result = command(["report", f"run={folder}", f"output={tmp_path / 'paper'}"])
    assert result.returncode == 0, result.stderr
    stored, written = (pd.read_csv(f / "comparison.csv") for f in (folder, tmp_path / "paper/report"))
    pd.testing.assert_frame_equal(written.drop(columns=["command", "step_seconds"]), stored)
    assert (written["step_seconds"] > 0).all()
    assert "Peak memory & Optimizer" in (tmp_path / "paper/report/comparison.tex").read_text()
    ranges = (tmp_path / "paper/report/ranges.tex").read_text()
    assert re.search(r"sgd & learning rate [\d.]+ to [\d.]+\{\*\}", ranges)
    assert all(line.startswith("learnlab train ") for line in written["command"])
    shown = report(folder)
    assert shown.text.index("leads.") < shown.text.index("Verdicts on") < shown.text.index("learnlab compare")
    assert "Gradients\nto target" in shown.texts and not {"ci_low", "difference_high"} & {*shown.texts}
    assert "\n=1+1 & $" in (tmp_path / "paper/report/comparison.tex").read_text()
    figures = {path.stem for path in (tmp_path / "paper/report").glob("*.pdf")}
    assert {"differences", "curves-grad_evals", "tuning-1-sgd", "tuning-2-_1-1", "budget"} <= figures

    for table in folder.glob("*.csv"):
        table.unlink()
    for stage in ("final", "tuning"):
        shutil.rmtree(folder / stage / "_1+1")
    shown = report(folder)
    assert shlex.join(["learnlab", "compare", *words]) in shown.texts
    tuned = len(json.loads((folder / "tuning/sgd/sweep.json").read_text())["trials"])
    assert f"unfinished (trials: {tuned + 2} finished)" in shown.texts
    assert "learnlab resume" in shown.text


def test_a_sensitivity_plot_has_a_line_for_each_method(tmp_path, write_sweep):
    scores = {("sgd", 0.1): 0.97, ("sgd", 1.0): 0.97, ("adam", 0.1): 0.98, ("adam", 1.0): 0.11}
    axes = {"optimizer": ["sgd", "adam"], "lr": [0.1, 1.0]}
    sweep = write_sweep(
        tmp_path / "sweep", axes, lambda optimizer, lr: {"val_accuracy": scores[optimizer, lr]}
    )
    result, palette = SweepResult(Found(sweep, "sweep", "sweep")), Palette()
    curves = next(chart for chart in result.in_full(palette)[0].charts if chart.name == "curves-step")
    lines = sensitivity(Figure().add_subplot(), result.summary, "val_accuracy", "lr", palette)
    assert {name: list(line.get_ydata()) for name, line in lines.items()} == {
        "sgd": [0.97] * 2,
        "adam": [0.98, 0.11],
    }
    for drawn in curves.draw.keywords["bands"]:
        assert drawn.look.colour == lines["sgd" if "sgd" in drawn.label else "adam"].get_color()


@pytest.mark.parametrize("more", ["", "-m seed=0,1"])
def test_every_logged_column_is_drawn(train, report, tmp_path, more):
    train(f"experiment=noisy_quadratic optimizer.lyapunov=true train.steps=5 {more}", tmp_path / "run")
    report(tmp_path / "run")
    drawn = "".join(path.read_text() for path in tmp_path.glob("run/report/*curves*.svg"))
    for label in ("Lyapunov function", "bound", "gap to the optimum", "objective", "step size"):
        assert f"<!-- {label} -->" in drawn


def test_a_tables_numbers_have_one_precision():
    assert [Precision.of("test_loss", [0.0123, 1.5], [0.002]).number(v) for v in (0.0123, 1.5)] == [
        "0.0123",
        "1.5000",
    ]
    tiny = Precision.of("gap", [2.3e-6, 0.012], [4e-7])
    assert tiny.plus_minus(2.3e-6, 1.9e-6, 2.7e-6) == r"(2.30 \pm 0.40) \times 10^{-6}"


def test_sensitivity_is_drawn_with_the_other_hyperparameters_at_their_best():
    """The best learning rate falls as beta rises, and at that learning rate beta does not matter."""
    rng = np.random.default_rng(0)
    space = {
        "optimizer.lr": Range(low=1e-5, high=0.1),
        "optimizer.beta": Range(low=0, high=1, scale="linear"),
    }
    rate, beta = rng.uniform(-5, -1, 150), rng.uniform(0, 1, 150)
    losses = 1 + (rate + 2 + 2 * beta) ** 2 + rng.normal(0, 0.01, 150)
    runs = pd.DataFrame({"optimizer.lr": 10**rate, "optimizer.beta": beta, "score": losses})
    runs["diverged"] = losses > 8
    measure = Measure("val_loss", "test_loss")
    found = profiles(runs, space, list(space), measure)
    np.testing.assert_allclose(found["optimizer.beta"][1], 1, atol=0.08)
    assert losses[beta > 0.9].mean() > 2  # which a trend through the runs would show
    rates, median, low, high = found["optimizer.lr"]
    exact = 1 + (np.log10(rates) - np.log10(rates).clip(-4, -2)) ** 2
    np.testing.assert_allclose(median, exact, rtol=0.12)
    assert (low < median).all() and (median < high).all()

    accuracies = runs.assign(score=1 - losses / 20)
    found = profiles(accuracies, space, ["optimizer.beta"], Measure("val_accuracy", "test_accuracy", 1, True))
    np.testing.assert_allclose(found["optimizer.beta"][1], 0.95, atol=0.004)
    assert profiles(runs[:4], space, list(space), measure) == {}


@pytest.mark.long
def test_a_language_models_report_has_tokens_named_layers_and_single_panels(train, tmp_path):
    write_words("words.txt")
    run = train(f"dataset=corpus dataset.path=words.txt {TINY_MODEL} train.steps=4 monitor=norms")
    assert command(f"report run={run.path} panels=[val_accuracy]").returncode == 0
    html, figure = ((run.path / name).read_text() for name in ("report.html", "report/curves-tokens.svg"))
    assert 'value="tokens" autocomplete="off" checked' in html
    assert f"Validation loss {run.results['val_loss']:.4g}, test loss" in html
    layers = [name.partition("/")[2] for name in run.metrics if name.startswith("weight_norm/")]
    assert len(layers) > 6 and all(f"<!-- {name} -->" in figure for name in [*layers, "tokens"])
    assert b"/MediaBox [ 0 0 243 " in (run.path / "report/panels/val_accuracy-tokens.pdf").read_bytes()
    refused = command(f"report run={run.path} panels=[val_los]")
    assert refused.returncode == 2 and "Did you mean val_loss?" in refused.stderr
