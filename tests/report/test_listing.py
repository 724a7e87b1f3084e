"""`learnlab runs` and `learnlab.list_runs`."""

from pathlib import Path

import pytest
from support import SMALL, TUTORIAL, command

import learnlab
from learnlab.runs.folder import RunFolder, locked

FIXTURES = Path(__file__).parents[1] / "runs"


@pytest.fixture
def outputs(tmp_path, write_run, write_sweep):
    root = tmp_path / "outputs"
    write_run(root / "one", {"lr": 0.1, "name": "[a,b]"}, val_accuracy=0.9, val_loss=0.3)
    write_run(root / "two", {"lr": 10, "name": "[a,b]"}, status="diverged")
    (write_run(root / "cut") / "run.json").write_text("{")
    write_sweep(root / "sweep", {"lr": [0.2, 0.4]}, lambda lr: {"val_loss": lr} if lr < 0.3 else None)
    return root


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([], {"one", "two", "cut", "0", "1"}),
        (["status=finished"], {"one", "0"}),
        (["status!=finished,damaged"], {"two", "1"}),
        (["lr=1e-1,10"], {"one", "two"}),
        (["val_loss<0.25"], {"0"}),
        (["val_accuracy>=90%", "name=[a,b]"], {"one"}),
        (["folder=*sweep*", "started>2001-01-01"], {"0", "1"}),
        (["started<2001-01-01"], set()),
    ],
)
def test_filters(outputs, filters, expected):
    assert {Path(folder).name for folder in learnlab.list_runs(outputs, filters)["folder"]} == expected


def test_the_command_shows_status_result_and_what_differs(outputs):
    lines = command("runs name=* sort=-lr lr>0 folder!=*sweep*").stdout.splitlines()[2:]
    assert [line.split()[2:] for line in lines] == [
        ["outputs/two", "diverged", "at", "step", "4", "lr=10"],
        ["outputs/one", "finished", "val_accuracy=90.00%", "lr=0.1"],
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [("val_los<1", "val_loss"), ("lr<big", "a number"), ("nowhere", "does not exist"), ("a b", "one folder")],
)
def test_a_mistake_is_refused(outputs, words, message):
    result = command(f"runs {words}")
    assert result.returncode == 2 and message in result.stderr


def test_real_runs_are_told_apart_by_option_default_and_code(train, tmp_path):
    mine = tmp_path / "mine.py"
    for number, b2 in enumerate(("0.95", "0.9")):
        mine.write_text((TUTORIAL / "mine.py").read_text().replace("b2=0.95", f"b2={b2}"))
        train(f"{SMALL} train.steps=2 optimizer={mine}", tmp_path / f"all/{number}")
    train(f"{SMALL} train.steps=2 optimizer=sgd", tmp_path / "all/2")
    table = learnlab.list_runs("all", sort="folder")
    assert list(table["optimizer"]) == ["mine.py", "mine.py", "sgd"]
    assert list(table["optimizer.b2"][:2]) == [0.95, 0.9] and table["code"].nunique() == 2
    assert "train.steps" not in table
    assert table["test_loss"][2] == learnlab.load("all/2").results["test_loss"]


def test_every_stored_format_is_listed():
    table = learnlab.list_runs(FIXTURES)
    assert set(table["kind"]) == {"run", "trial", "comparison", "scaling", "results"}
    assert "damaged" not in set(table["status"])


def test_a_run_that_no_process_holds_is_killed_and_not_running(train):
    run = train("model=linear train.steps=2", folder="outputs/run")
    RunFolder(run.path).write_record(run.record | {"status": "running"})
    assert list(learnlab.list_runs("outputs")["status"]) == ["killed"] == [learnlab.load(run.path).status]
    with locked(run.path):
        assert list(learnlab.list_runs("outputs")["status"]) == ["running"]
