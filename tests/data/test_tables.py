"""Tables as they are found: gaps, dates, codes, other formats, and all of a file's faults at once."""

import bz2
import gzip
import lzma
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from learnlab.data.files import dates
from learnlab.data.files.libsvm import Libsvm
from learnlab.data.files.tabular import Csv
from learnlab.errors import Refusal

FRAME = pd.DataFrame(
    {
        "size": [1.5, 2.25, -3.0, 4.0, 10.5],
        "town": ["New York", "Oslo", "NA", "Oslo", "São Paulo"],
        "label": ["up", "down", "up", "down", "up"],
    }
)
CLEAN = FRAME.to_csv(index=False)
ROWS = [(size, f'"{town}"', label) for size, town, label in FRAME.to_numpy()]
ARFF = "% A, b\n@RELATION t\n@attribute size\treal\n@attribute 'town' string\n"
ARFF += "@attribute label {up,down}\n@data\n"


def load(path, **keys):
    """With the keys that conf/ gives. The rows come back in the file's order."""
    data = Csv(**{"path": str(path), "validation": 0, "test": 0, "missing": "fill"} | keys).read()
    encoding = data.fit(data.train.x)
    return encoding(data.train.x), data.train.y.tolist(), encoding


def column(values, name="a"):
    return f"{name};label\n" + "".join(f"{value};{'xy'[i % 2]}\n" for i, value in enumerate(values))


FORMS = {
    "aligned.txt": "  size  town  label\n" + "".join(f"{a:>7}  {b:12}{c}  \n" for a, b, c in ROWS),
    "tabs_and_spaces.data": "".join(f"{a}   {b}\t{c}\n" for a, b, c in [tuple(FRAME), *ROWS]),
    "r.tsv": '"size"\t"town"\t"label"\n'
    + "".join(f'"{i}"\t{a}\t{b}\t"{c}"\n' for i, (a, b, c) in enumerate(ROWS)),
    "r.txt": '"size" "town" "label"\n'
    + "".join(f'"r{i}" {a} {b} "{c}"\n' for i, (a, b, c) in enumerate(ROWS)),
    "t.arff": ARFF + "".join(f"{a},{b},{c}\n% a, comment\n" for a, b, c in ROWS),
    "t.parquet": FRAME.to_parquet(),
    "t.csv.gz": gzip.compress(CLEAN.encode()),
    "t.CSV.BZ2": bz2.compress(CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
    "t.arff.xz": lzma.compress((ARFF + "".join(f"{a},{b},{c}\n" for a, b, c in ROWS)).encode()),
}


@pytest.mark.parametrize("name", FORMS)
def test_the_forms_that_public_data_comes_in(write, encode, name):
    Path(name).write_bytes(FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode())
    x, y, _ = load(name)
    np.testing.assert_array_equal(x, np.c_[FRAME["size"], pd.get_dummies(FRAME["town"])])
    assert y == FRAME["label"].tolist()
    np.testing.assert_array_equal(encode(Csv(path=write(CLEAN), test=0, validation=0).load(), name), x)


def test_spaces_part_only_what_is_a_table_of_numbers(write):
    assert load(write("0,5  1,25  a\n1,5  -2,75  b\n"))[0].tolist() == [[0.5, 1.25], [1.5, -2.75]]
    assert load(write("town,label\nRoute 66,a\nZone 1,b\n"))[2].categories == {"town": ("Route 66", "Zone 1")}
    assert load(write("a, b, label\n1, 2, x\n3, 4, y\n"))[0].tolist() == [[1, 2], [3, 4]]


def test_arff_declares_categories_dates_and_gaps(write):
    head = '@relation t\n@attribute z {1,2}\n@attribute d date "yyyy-MM-dd"\n'
    head += "@attribute v numeric\n@attribute class {0,5,9}\n@data\n"
    x, y, _ = load(write(head + "2,1970-01-02,?,0\n1,1970-01-01,3,5\n?,1970-01-01,5,9\n1,?,4,?\n", "t.arff"))
    assert (x.tolist(), y) == ([[0, 1, 86400, 4], [1, 0, 0, 3], [0, 0, 0, 5]], [0, 5, 9])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cannot be read or decompressed"),
        ("t.csv.xz", CLEAN.encode(), "cannot be read or decompressed"),
        ("t.csv.bz2", bz2.compress(b"1,2\n" * 10**6), "dataset.max_gb"),
        ("t.csv", gzip.compress(CLEAN.encode()), "must end in .gz"),
        ("t.parquet", CLEAN.encode(), "cannot be read as Parquet"),
        (
            "t.parquet",
            pd.DataFrame({"a": [[1, 2]], "y": [1]}).to_parquet(),
            "several values to a cell in 'a'",
        ),
        ("t.arff", (ARFF + "1,a,sideways\n").encode(), "sideways.*example 1"),
    ],
    ids=range(7),
)
def test_a_broken_or_huge_file_is_refused(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(Refusal, match=message):
        load(name, max_gb=0.01)


def test_a_compressed_libsvm_file():
    Path("a.bz2").write_bytes(bz2.compress(b"1 1:0.5\n-1 2:1\n"))
    assert Libsvm(path="a.bz2").read().train.x.toarray().tolist() == [[0.5, 0], [0, 1]]


def test_a_quoted_field_keeps_its_spaces(write):
    text = 'a,label\n"he said ""hi"" , ok" ,x\n "b" , y\n'
    assert load(write(text))[2].categories == {"a": ("b", 'he said "hi" , ok')}


MOMENTS = [
    datetime(*parts, tzinfo=UTC) for parts in ((2019, 1, 25), (1999, 12, 3), (2024, 2, 29), (1969, 5, 5))
]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%m-%y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%a, %d %b %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d 02:00+02:00",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_every_spelling_of_a_date_gives_its_seconds(write, form):
    x, _, _ = load(write(column([moment.strftime(form) for moment in MOMENTS])))
    assert x[:, 0].tolist() == [moment.timestamp() for moment in MOMENTS]


def test_times_and_dates_that_are_none():
    cells = np.array(["01:02:03.5", "1:00 pm", "2019-02-30", "13/13/2019", "soon", "Mar 2020"], object)
    expected = [3723.5, 46800, np.nan, np.nan, np.nan, datetime(2020, 3, 1, tzinfo=UTC).timestamp()]
    np.testing.assert_array_equal(dates.parse(cells, None), expected)


def test_the_order_of_day_and_month_is_never_guessed(write, encode):
    write(column(["01/02/1970", "03/01/1970"]))
    with pytest.raises(Refusal, match=r"line 2.*01/02/1970.*dataset.date_order=day_first"):
        load("data.csv")
    assert (load("data.csv", date_order="day_first")[0] / 86400).tolist() == [[31], [2]]
    trained = Csv(path=write(column(["01/13/1970", "01/01/1970"])), test=0, validation=0).load()
    assert encode(trained, write("a\n01/02/1970\n")).tolist() == [[86400]]
    assert encode(trained, pd.DataFrame({"a": pd.to_datetime(["1970-01-03"])})).tolist() == [[2 * 86400]]
    with pytest.raises(Refusal, match=r"line 3.*'01/13/1970' is not a date"):
        load(write(column(["13/01/1970", "01/13/1970"])))


def test_gaps_are_filled_and_rows_without_a_target_dropped_and_both_counted(write, caplog):
    x, y, encoding = load(write("a,region,empty,label\n1,NA,,yes\n,EU,,no\n5,,,no\n70,EU,,NA\n,EU,,\n"))
    assert (x.tolist(), y) == ([[1, 0, 1], [3, 1, 0], [5, 0, 0]], ["yes", "no", "no"])
    assert encoding.categories == {"region": ("EU", "NA")}
    for remark in ("2 rows with no target", "filling 2 missing values of 'a', 'region'", "out 'empty'"):
        assert remark in caplog.text


@pytest.mark.parametrize(
    ("labels", "keys", "kept"),
    [
        ("EU NA AS", {}, "EU NA AS"),
        ("YES NA NO", {}, "YES NO"),
        ("none ? mild", {}, "none mild"),
        ("Europe NA Asia", {"no_label": ()}, "Europe NA Asia"),
        ("a unknown b", {"no_label": "unknown"}, "a b"),
    ],
)
def test_labels_that_stand_for_none(write, labels, keys, kept):
    assert (
        load(write("a,label\n" + "".join(f"1,{label}\n" for label in labels.split())), **keys)[1]
        == kept.split()
    )


@pytest.mark.parametrize("values", [["QX 10", "11", "12"], ["0213", "9021", "1000"], ["0", "1", "3+"]])
def test_a_column_of_codes_is_a_category(write, caplog, values):
    assert load(write(column(values * 6)))[2].categories == {"a": tuple(sorted(values))}
    assert "taking 'a' for codes" in caplog.text


def test_a_category_matches_however_its_number_is_spelled(write, encode):
    write(column(["1", "1.0", "+1", "10", "2.50", "007"]))
    trained = Csv(path="data.csv", categorical="a", test=0, validation=0).load()
    assert trained.encoding["categories"] == {"a": ("007", "1", "10", "2.5")}
    assert encode(trained, write("a\n1.00\n10.0\n2.5\n7\n")).argmax(axis=1).tolist() == [1, 2, 3, 0]


def test_one_message_lists_every_cause_and_its_keys_settle_them(write):
    rows = [f'"1,{i:03}",0{1 + i % 9}/02/2024,{i},{i % 30}\n' for i in range(90)]
    rows[3], rows[5], rows[8] = "1,2\n", "3,4\n", '"1,000",01/02/2024,$7,1\n'
    with pytest.raises(Refusal) as refusal:
        load(write("a,day,cost,label\n" + "".join(rows)))
    causes = str(refusal.value).splitlines()[1:]
    keys = ("skip_lines=[5,7]", "dataset.decimal=", "dataset.date_order=", "dataset.ignore", "dataset.task=")
    assert [key in cause for key, cause in zip(keys, causes, strict=True)] == [True] * 5
    settings = {"decimal": "point", "date_order": "day_first", "ignore": "cost", "task": "regression"}
    assert load("data.csv", skip_lines=(5, 7), **settings)[0].shape == (88, 2)


def test_test_labels_that_training_lacks_are_shown_beside_the_known_ones(write):
    write(CLEAN.replace("up", "up."), "test.csv")
    with pytest.raises(Refusal, match=r"lacks: 'up\.'.*training classes are 'down', 'up'"):
        load(write(CLEAN), test_path="test.csv", test=None)
