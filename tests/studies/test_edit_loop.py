"""Editing, renaming and dropping a comparison's methods; taking runs from other folders."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support import command, contents, trained

from learnlab.studies.folder import ComparisonFolder

pytestmark = pytest.mark.long

LINE = "compare dataset=quadratic train.steps=20 budget=2 seeds=2"


def write(factor):
    Path("mine.py").write_text(f"import optax\ndef mine(lr=0.05): return optax.sgd({factor} * lr, 0.5)\n")


def compare(line):
    result = command(f"{LINE} {line}")
    assert result.returncode == 0, result.stderr
    return result


def test_the_same_command_after_an_edit_trains_that_method_alone():
    write(1)
    compare("optimizers=[mine.py,sgd,adam]")
    (folder,) = Path("outputs").glob("*/*")
    first, before = pd.read_csv(folder / "comparison.csv"), trained(folder)
    write(0.1)
    result = compare("optimizers=[mine.py,sgd,adam]")
    assert list(Path("outputs").glob("*/*")) == [folder] and before.items() < trained(folder).items()
    assert all("mine-2" in path.parts for path in trained(folder).keys() - before.keys())
    assert 'Fixed: optimizer="mine.py:mine"' in result.stdout
    assert "mine has changed" in result.stderr and "2 versions of mine were tried" in result.stdout
    compare("optimizers=[mine.py,sgd,adam] hydra.run.dir=fresh")
    pd.testing.assert_frame_equal(pd.read_csv(folder / "comparison.csv"), pd.read_csv("fresh/comparison.csv"))
    assert command(f"report run={folder}").returncode == 0
    assert "2 versions of mine" in (folder / "report.html").read_text()

    write(1)  # undoing the edit trains nothing
    both = trained(folder)
    compare("optimizers=[mine.py,sgd,adam]")
    assert trained(folder) == both
    pd.testing.assert_frame_equal(pd.read_csv(folder / "comparison.csv"), first)


def test_a_method_is_renamed_dropped_and_redefined():
    Path("plan.yaml").write_text(
        "methods: {A: [optimizer=sgd], B: [optimizer=adam], C: [optimizer=momentum]}"
    )
    compare("plan=plan.yaml hydra.run.dir=study")
    before = trained("study")
    Path("plan.yaml").write_text("methods: {A: [optimizer=sgd], Adam: [optimizer=adam]}")
    result = compare("plan=plan.yaml hydra.run.dir=study")
    assert (
        trained("study") == before
        and "B is now Adam" in result.stderr
        and "dropped from the tables: C" in result.stdout
    )
    assert set(pd.read_csv("study/comparison.csv")["method"]) == {"A", "Adam"}
    compare("plan=plan.yaml +methods.Adam.optimizer.b2=0.9 hydra.run.dir=study")
    assert ComparisonFolder(Path("study")).plan().versions == {"A": 1, "Adam": 2, "C": 1}
    held = contents(Path("study"))
    refused = command(f"{LINE} plan=plan.yaml dataset.noise=0.5 hydra.run.dir=study")
    assert refused.returncode == 2 and "dataset.noise" in refused.stderr and contents(Path("study")) == held


def test_reuse_takes_equal_runs_and_no_others():
    write(1)
    compare("optimizers=[mine.py,sgd] hydra.run.dir=first")
    write(0.1)
    result = compare("optimizers=[mine.py,sgd] reuse=[first] hydra.run.dir=second")
    assert "Tuning, with 4 runs taken from other folders: 4 of 4 runs to train" in result.stderr
    compare("optimizers=[mine.py,sgd] hydra.run.dir=fresh")
    pd.testing.assert_frame_equal(pd.read_csv("second/comparison.csv"), pd.read_csv("fresh/comparison.csv"))
    assert "not a folder" in command(f"{LINE} optimizers=[mine.py,sgd] reuse=[absent]").stderr


def test_lr_scale_and_the_plateau_are_searched():
    line = "compare model.hidden=[8] dataset.limit=64 train.steps=4 budget=2 seeds=2"
    line += " optimizers=[acc_sgd,acc_adam]"
    ranges = "+methods.acc_adam.optimizer.search.lr_scale.head={low:0.1,high:10}"
    for folder, more, second in (
        ("a", "", "optimizer.plateau"),
        ("b", "+methods.acc_sgd.optimizer.search.c.high=9", "optimizer.c"),
    ):
        assert command(f"{line} {ranges} {more} hydra.run.dir={folder}").returncode == 0
        tuned = pd.read_csv(f"{folder}/comparison.csv", index_col="method")["tuned"]
        assert tuned["acc_sgd"] == f"optimizer.lr {second}" and "optimizer.lr_scale.head" in tuned["acc_adam"]


def test_reuse_takes_no_other_versions_runs_and_no_other_machines_seconds():
    compare("optimizers=[adam,sgd] hydra.run.dir=first")
    for path in Path("first/tuning/adam").glob("rows.jsonl"):
        path.write_text(path.read_text().replace('"learnlab":"', '"learnlab":"0.'))
    for path in Path("first").rglob("run.json"):
        record = json.loads(path.read_text())
        record["environment"]["machine"] = "another"
        if "adam" in path.parts:
            record["environment"]["versions"]["learnlab"] = "0.1.0"
        path.write_text(json.dumps(record))
    assert (
        "Tuning, with 4 runs taken"
        in compare("optimizers=[adam,sgd] reuse=[first] hydra.run.dir=second").stderr
    )
    seconds = pd.read_csv("second/timings.csv", index_col="method")["step_seconds"]
    assert seconds["adam"] > 0 and pd.isna(seconds["sgd"])


def test_an_edit_to_a_file_that_the_code_reads_is_an_edit():
    Path("factor.txt").write_text("1")
    Path("mine.py").write_text(
        "import numpy, optax, pathlib\n"
        "def mine(lr=0.05):\n"
        "    with open('log.txt', 'a+') as log: log.write('called')\n"
        "    return optax.sgd(float(numpy.loadtxt('factor.txt')) * lr, 0.5)\n"
    )
    compare("optimizers=[mine.py,sgd] hydra.run.dir=study")
    first, before = pd.read_csv("study/comparison.csv", index_col="method"), trained("study")
    compare("optimizers=[mine.py,sgd] hydra.run.dir=study")
    assert trained("study") == before
    Path("factor.txt").write_text("0.01")
    refused = command("resume run=study/final/mine/0 trust=true")
    assert refused.returncode == 2 and "factor.txt changed" in refused.stderr
    assert "mine has changed" in compare("optimizers=[mine.py,sgd] hydra.run.dir=study").stderr
    assert pd.read_csv("study/comparison.csv", index_col="method")["mean"]["mine"] != first["mean"]["mine"]
