"""Ordinary tables give no leak and no useless model at the first command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from support import command

import learnlab
from learnlab import Refusal
from learnlab._system.files import write_table
from learnlab.data.files.libsvm import Libsvm
from learnlab.data.files.npz import Npz
from learnlab.data.files.tabular import Csv
from learnlab.data.files.text import Text
from learnlab.data.sparse import SparseMatrix

N = 300
A, B = np.random.RandomState(0).normal(size=(2, N)).round(2)
SIGN = np.where(A > 0, "up", "down")
CSV = "dataset=csv dataset.path=t.csv"


def loaded(name="t.csv", **columns):
    getattr(pd.DataFrame(columns), f"to_{name[2:]}")(name, index=False)
    return Csv(path=name).load()


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("column", "values", "is_kept"),
    [
        ("Pos", np.arange(N) + 1, False),
        ("Pos", np.arange(N)[::-1] * 3 // 2, False),  # with rows deleted, and in reverse
        ("Sr. No", np.arange(N) * 37, False),
        ("day", np.arange(N), True),
        ("income", np.arange(N) ** 2, True),
    ],
)
def test_a_row_counter_is_left_out(name, column, values, is_kept):
    inputs = loaded(name, **{column: values}, noise=B, label=np.sort(SIGN)).encoding["inputs"]
    assert (column in inputs) == is_kept


def shared_rows(data):
    train, *held = ({row.tobytes() for row in np.asarray(split.x)} for split in data.splits[:3])
    return len(train & (held[0] | held[1])) + len(held[0] & held[1])


def test_copies_stay_in_one_split_in_every_kind_of_file():
    rows = np.random.RandomState(1).randint(N // 2, size=N)
    table = loaded(id=np.arange(N), a=A[rows], b=B[rows], c=(A * B)[rows], label=SIGN[rows])
    x = np.column_stack([A, B, A * B])[rows]
    np.savez("t.npz", x=x, y=SIGN[rows])
    Path("t.svm").write_text("".join(f"{int(a > 0)} 1:{a} 2:{b} 900:{c}\n" for a, b, c in x))
    for data in (table, Npz(path="t.npz").load(), Libsvm(path="t.svm").load()):
        assert shared_rows(data) == 0 and abs(len(data.splits.test.y) - 0.2 * N) <= 3
    assert shared_rows(Csv(path="t.csv", find_copies=False).load()) > 20


def test_no_test_message_of_the_sms_collection_is_in_training(real_file, monkeypatch):
    splits = []
    monkeypatch.setattr(
        "learnlab.data.files.text.Vocabulary.__call__",
        lambda self, raw: splits.append(raw) or np.ones((len(raw), 1)),
    )
    Text(path=real_file("sms/SMSSpamCollection")).load()
    train, val, test = (set(split.cells[:, 1]) for split in splits)
    assert not train & (val | test) and abs(len(splits[2]) - 1115) < 10


@pytest.mark.parametrize("is_noisy", [False, True])
def test_rows_that_repeat_naturally_are_split_as_any_others(is_noisy):
    """Independent categories repeat by chance. Dependent ones are told from copies by their labels."""
    levels = np.random.RandomState(2).randint(4, size=(3, N))
    columns = {f"c{n}": np.char.add("v", levels[n % 3].astype(str)) for n in range(9 if is_noisy else 3)}
    data = loaded(**columns, label=SIGN if is_noisy else levels[0] > 1)
    assert data.checksum == Csv(path="t.csv", find_copies=False).load().checksum


@pytest.mark.parametrize(
    ("rare", "common", "more", "scored"),
    [("churned", "stayed", "", "churned"), ("no", "yes", "", "yes"), ("a", "b", "dataset.positive=b", "b")],
)
def test_f1_is_of_the_rarer_class_unless_told_otherwise_and_names_it(rare, common, more, scored):
    frame = pd.DataFrame({"a": A, "label": np.where(A + B > 1.2, rare, common)})
    frame.to_csv("t.csv", index=False)
    result = command(
        f"train {CSV} dataset.test_path=t.csv model=linear monitor=f1 train.epochs=20 {more} hydra.run.dir=r"
    )
    run = learnlab.load("r")
    assert f"f1_class={scored}" in result.stdout
    assert run.results["test_f1"] == pytest.approx(
        f1_score(frame["label"], run.predict(frame), pos_label=scored)
    )


@pytest.mark.parametrize(
    "spelled",
    [
        lambda v: f"{v} kg",
        lambda v: f"{v}%",
        lambda v: f"{v}°C",
        lambda v: f"{v} m²",
        lambda v: f"USD {v}",
        lambda v: f"{'-' * bool(v < 0)}${abs(v):,.2f}",
        lambda v: f"(£{-v:,.2f})" if v < 0 else f"£{v:,.2f}",
        lambda v: f"{v:,.2f} €".translate(str.maketrans(",.", ".,")),
    ],
)
def test_numbers_with_one_unit_read_as_the_bare_numbers(spelled, encode):
    values = (A * 1234.5).round(2)
    cells = list(map(spelled, values))
    bare, data = loaded(a=values, target=values), loaded(a=cells, target=cells)
    for one, other in zip(bare.splits.train, data.splits.train, strict=True):
        np.testing.assert_array_equal(one, other)
    np.testing.assert_array_equal(encode(data, "t.csv")[:, 0], values)


def test_mixed_units_are_named_and_codes_stay_categories(encode):
    cells = [f"{abs(v)} {'lb' if row == 7 else 'kg'}" for row, v in enumerate(A)]
    with pytest.raises(
        Refusal, match=r"^t.csv, column 'w', mixes units: '1.76 kg' on line 2, '0.15 lb' on line 9"
    ):
        loaded(w=cells, label=SIGN)
    with pytest.raises(Refusal, match=r"'0\.15 lb' is not a number"):
        encode(loaded(w=[f"{v} kg" for v in A], label=SIGN), pd.DataFrame({"w": cells}))
    seats = [f"{row % 30 + 1}{'ABCDEF'[row % 6]}" for row in range(N)]
    data = loaded(seat=seats, rank=np.resize(["1st", "2nd", "3rd"], N), label=np.resize(["4G", "5G"], N))
    assert data.encoding["categories"].keys() == {"seat", "rank"} and data.schema.classes == ("4G", "5G")


@pytest.mark.parametrize("sparse", [False, True])
def test_a_date_gives_its_hour_weekday_and_season(train, sparse):
    moments = pd.date_range("2021-03-01", periods=N, freq="53h")
    sales = (
        (moments.day_of_week > 4) + np.cos(moments.day_of_year / 58.1) + np.sin(moments.hour / 3.82) + B / 20
    )
    frame = pd.DataFrame({"when": moments, "sales": sales})
    frame.to_csv("t.csv", index=False)
    run = train(f"{CSV} model=linear train.epochs=200 dataset.sparse={sparse}")
    assert run.results["test_r2"] > 0.95
    np.testing.assert_allclose(run.predict(frame), run.predict("t.csv"))


def test_further_header_rows_are_named(write):
    body = "".join(f"{90210 + 7 * row},{('bus', 'car')[row % 2]},{label}\n" for row, label in enumerate(SIGN))
    name = write("RespondentID,Commute,Answer\n,Response,Response\n,Q1,Q2\n" + body)
    with pytest.raises(Refusal, match=r"^data.csv, line 2, looks like a second header.*skip_lines=\[2,3\]"):
        Csv(path=name).load()
    data = Csv(path=name, skip_lines=(2, 3)).load()
    assert data.encoding["inputs"] == ("Commute",) and data.schema.classes == ("down", "up")


@pytest.mark.parametrize("last", [3, 3000])
def test_libsvm_features_are_scaled_only_if_they_need_it(train, last):
    def write(factor):
        lines = (
            f"{int(a > 0)} 1:{factor * a} 2:{factor**2 * b} {last}:1\n" for a, b in zip(A, B, strict=True)
        )
        Path("t.svm").write_text("".join(lines))
        return Libsvm(path="t.svm").load().splits

    assert write(1).normalizer.kind == "none"
    assert isinstance(write(300).train.x, SparseMatrix) == (last > 3)
    run = train("dataset=libsvm dataset.path=t.svm model=linear train.epochs=200")
    assert run.results["test_accuracy"] > 0.9 and np.mean(run.predict("t.svm") == (A > 0)) > 0.9


def test_adam_fits_a_linear_model_to_a_large_target_and_can_be_compared_on_its_gap(train):
    pd.DataFrame({"a": A, "b": B, "price": 4e5 + 5e4 * A - 3e4 * B + 1e3 * A * B}).to_csv(
        "t.csv", index=False
    )
    assert train(f"{CSV} model=linear optimizer=adam").results["test_r2"] > 0.95
    line = (
        f"{CSV} model=linear optimizers=[adam,sgd] metric=gap budget=1 seeds=2 train.epochs=2 hydra.run.dir=c"
    )
    assert len(learnlab.compare(line.split(), quiet=True)) == 2


def test_only_formulas_are_escaped():
    labels = ["+", "-", "++", "+/-", "-3", "-5%", "=1+1", "+A1", "-2+3", "@x", "+\n=1"]
    write_table(Path("t.csv"), pd.DataFrame({"label": labels}))
    assert list(pd.read_csv("t.csv")["label"]) == labels[:6] + [f"'{label}" for label in labels[6:]]


def test_a_very_wide_file_is_refused_before_the_curvature_probe(monkeypatch):
    Path("t.svm").write_text("1 1:1 2:0.5\n-1 2:1\n" * 20 + "1 3000000:1\n")
    monkeypatch.setattr("learnlab._system.memory.host_memory_bytes", lambda: 4 * 10**9)
    result = command("train dataset=libsvm dataset.path=t.svm")
    assert result.returncode == 2 and "finding its curvature needs" in result.stderr


def test_a_typed_file_reads_as_its_csv_does():
    columns = {
        "real": np.where(B > 1, np.nan, A),
        "whole": (B * 10).astype(int),
        "when": pd.date_range("2020-01-01", periods=N, freq="41h", tz="Europe/Paris"),
        "kind": SIGN,
        "label": (A > B).astype(int),
    }
    assert loaded("t.parquet", **columns).checksum == loaded(**columns).checksum


def test_a_run_of_config_format_2_reads_its_table_as_it_did(tmp_path):
    """Its table has a row counter, dates, units and copies, and its rarer class is the first."""
    folder = Path(shutil.copytree(Path(__file__).parents[1] / "runs/format_2_table", tmp_path / "table"))
    config = folder / "run/.hydra/config.yaml"
    config.write_text(config.read_text().replace("path: table.csv", f"path: {folder / 'table.csv'}"))
    expected = json.loads((folder / "longer.json").read_text())
    run = learnlab.resume(folder / "run", steps=8, quiet=True)
    assert {name: run.results[name] for name in expected} == pytest.approx(expected, rel=1e-4)
