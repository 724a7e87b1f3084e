"""Whichever one file of a folder is damaged, a command gives the undamaged result or names that file."""

import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf
from support import assert_identical, contents, flat

import learnlab
from learnlab._system.files import CONF
from learnlab.cli import predict, report
from learnlab.errors import Refusal
from learnlab.report import builder, curves, sweep_curves

pytestmark = pytest.mark.long

HARMS = {
    "delete": None,
    "empty": lambda data, rng: b"",
    "truncate": lambda data, rng: data[: rng.randrange(len(data) + 1)],
    "append": lambda data, rng: data + rng.choice([b"\n", b"x\n", b"7,7\n", data[-80:], rng.randbytes(40)]),
    "NULs": lambda data, rng: data[: (at := rng.randrange(len(data) + 1))] + bytes(32) + data[at + 32 :],
}
COMMON = (
    "dataset=csv dataset.scale_target=true model=linear train.optimum=false train.batch_size=16 train.steps=7"
)
RHYTHM = "train.eval_every=2 train.checkpoint_every=4 train.width=1"
KINDS = {
    "run": (learnlab.train, "optimizer=sgd"),
    "sweep": (learnlab.train, "-m optimizer=sgd optimizer.lr=0.1,0.3,1e30"),
    "comparison": (learnlab.compare, "optimizers=[sgd,gd] schedule=constant budget=1 seeds=2"),
}


def task(command, **keys):
    defaults = OmegaConf.to_container(OmegaConf.load(CONF / f"{command.__name__.rpartition('.')[2]}.yaml"))
    command.task(OmegaConf.create({k: v for k, v in defaults.items() if k != "defaults"} | keys))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A folder of each kind. Pictures are not drawn, and a report's answer is all that it would draw."""
    root, x = tmp_path_factory.mktemp("stored"), np.random.default_rng(0).normal(size=60)
    pd.DataFrame({"area": x, "price": 4e5 + 1e5 * x}).to_csv(root / "houses.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(curves, "plot_run", lambda *args: None)
        patch.setattr(sweep_curves, "plot_sweep", lambda *args: None)
        for kind, (function, line) in KINDS.items():
            words = f"{COMMON} {RHYTHM} {line} dataset.path={root}/houses.csv hydra.run.dir={root / kind}"
            function(words.split(), quiet=True)
        yield root


def predicted(folder, run):
    task(
        predict, run=str(folder / run), input=learnlab.load(folder / run).config.dataset.path, output="p.csv"
    )
    return pd.read_csv("p.csv").to_json()


def reported(folder, run):
    sections = []

    def collect(title, own, destination, panels):
        destination.open()
        sections.extend(own)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder, "write_page", collect)
        task(report, run=str(folder), output="paper")
    charts = [chart.draw.keywords for section in sections for chart in section.charts if chart.draw]
    frames = [table.frame for section in sections for table in section.tables]
    frames += [band.mean for chart in charts for band in chart.get("bands", ())]
    frames += [chart[key] for chart in charts for key in ("history", "trials", "budgets") if key in chart]
    return [(s.kind, s.status, s.command, s.notes) for s in sections], list(map(timeless, frames))


def resumed(folder, run):
    result = learnlab.resume(folder, quiet=True)
    runs = [learnlab.load(path.parent.parent) for path in sorted(folder.rglob("config.yaml"))]
    runs = [run for run in runs if "pilot" not in run.path.parts]  # which keeps no model
    return (
        timeless(getattr(result, "metrics", result)),
        [(r.status, r.results, timeless(r.metrics), r.results and flat(r.params).tolist()) for r in runs],
        [timeless(pd.read_csv(path)) for path in sorted(folder.rglob("*.csv"))],
    )


def timeless(frame):
    return frame.drop(columns=[name for name in frame if "seconds" in name]).to_csv()


def damage_at_random(stored, tmp_path, trials):
    """Counts how each command ended. After a resume, the others must give the undamaged result."""
    rng, expected, counts = random.Random(0), {}, Counter()
    for number in range(trials):
        kind = list(KINDS)[number % len(KINDS)]
        # Most files are inside checkpoints, so the kind of file is drawn first.
        files = [path.relative_to(stored / kind) for path in sorted(contents(stored / kind))]
        sorts = {path: "checkpoint" if "checkpoints" in path.parts else path.name for path in files}
        sort = rng.choice([*sorted(set(sorts.values())), "checkpoint"])
        file, harm = rng.choice([path for path in files if sorts[path] == sort]), rng.choice(list(HARMS))
        models = sorted(
            {Path(*p.parts[: p.parts.index("checkpoints")]) for p in files if sorts[p] == "checkpoint"}
        )
        run = next((path for path in models if path in file.parents and "pilot" not in path.parts), models[0])
        for command in (predicted, reported, resumed):
            key = kind, command, run if command is predicted else None
            expected[key] = expected.get(key) or command(stored / kind, run)

        folder = shutil.copytree(stored / kind, tmp_path / kind)
        if HARMS[harm]:
            (folder / file).write_bytes(HARMS[harm]((folder / file).read_bytes(), rng))
        else:
            (folder / file).unlink()
        is_mended = False
        for command in (predicted, reported, resumed, predicted, reported):
            case = number, kind, str(file), harm, command.__name__
            try:
                assert (
                    command(folder, run) == expected[kind, command, run if command is predicted else None]
                ), case
                outcome = "undamaged result"
            except Refusal as refusal:
                assert file.name in str(refusal) and not is_mended, (*case, refusal)
                outcome = "refused by name"
            counts[command.__name__, outcome] += not is_mended
            if command is resumed and not (is_mended := outcome == "undamaged result"):
                break
        shutil.rmtree(folder)
    return counts


@pytest.mark.parametrize("trials", [18, pytest.param(1000, marks=pytest.mark.slow)])
def test_random_damage(stored, tmp_path, capsys, trials):
    counts = damage_at_random(stored, tmp_path, trials)
    capsys.readouterr()
    print(*sorted(counts.items()), sep="\n")
    assert {outcome for (_, outcome), count in counts.items() if count} == {
        "undamaged result",
        "refused by name",
    }


@pytest.fixture
def run(stored, tmp_path):
    return shutil.copytree(stored / "run", tmp_path / "run")


@pytest.mark.parametrize("name", ["inputs.json", "run.json", "metrics.csv", ".hydra/config.yaml"])
def test_a_lost_file_is_made_again_with_a_line_that_says_so(stored, run, caplog, name):
    (run / name).unlink()
    if name.endswith(".json"):
        with pytest.raises(Refusal, match=f"{name} is missing"):
            learnlab.load(run).predict([[0.0]])
    assert_identical(learnlab.resume(run, quiet=True), learnlab.load(stored / "run"))
    assert f"{name} is missing" in caplog.text and (run / name).exists()
    assert learnlab.load(run).predict([[0.0]]) == pytest.approx(4e5, rel=0.05)


def test_a_run_without_its_record_still_knows_its_data(stored, run, tmp_path):
    (tmp_path / "other.csv").write_text((stored / "houses.csv").read_text().replace("1", "2"))
    config = run / ".hydra/config.yaml"
    config.write_text(config.read_text().replace(str(stored / "houses.csv"), str(tmp_path / "other.csv")))
    (run / "run.json").unlink()
    with pytest.raises(Refusal, match="other data"):
        learnlab.resume(run, quiet=True)


def test_a_config_may_be_told_where_its_data_has_moved_and_nothing_else(stored, run, tmp_path):
    config = run / ".hydra/config.yaml"
    config.write_text(config.read_text().replace(str(stored), str(tmp_path)))
    shutil.copy(stored / "houses.csv", tmp_path)
    assert learnlab.resume(run, steps=8, quiet=True).config.dataset.path == str(tmp_path / "houses.csv")
    config.write_text(config.read_text().replace("lr: 0.1", "lr: 0.2"))
    with pytest.raises(Refusal, match=r"config.yaml does not fit.*optimizer.lr"):
        learnlab.resume(run, steps=9, quiet=True)


def test_a_blank_last_line_trains_nothing(run):
    with (run / "metrics.csv").open("a") as file:
        file.write("\n\n")
    before = contents(run)
    assert learnlab.resume(run, quiet=True).metrics["step"].tolist() == [0, 2, 4, 6, 7]
    assert contents(run) == before
