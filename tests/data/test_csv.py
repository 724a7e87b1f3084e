import unicodedata

import numpy as np
import pandas as pd
import pytest

from learnlab.data.files.tabular import Csv
from learnlab.errors import Refusal

CLEAN = """\
size,weight,région,kind
1.5,1250.5,NA,café
2.25,80,Zürich,thé
-3,70.5,NA,café
4,55,Oslo,thé
"""
X = np.array([[1.5, 1250.5, 1, 0, 0], [2.25, 80, 0, 0, 1], [-3, 70.5, 1, 0, 0], [4, 55, 0, 1, 0]])
ORDER = np.random.RandomState(0).permutation(4)
SEMICOLONS = CLEAN.replace(",", ";")
BODY = CLEAN.partition("\n")[2]


def load(path, **keys):
    return Csv(
        **{"path": path, "target": "kind", "validation": 0, "test": 0, "missing": "refuse"} | keys
    ).load()


def column(name, values):
    return f"{name};kind\n" + "".join(f"{value};{'ab'[i % 2]}\n" for i, value in enumerate(values))


FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n") + ",,,\n",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes and spaces": '"' + CLEAN.strip().replace(",", '" , "').replace("\n", '" \n"') + '"',
    "letter case": CLEAN.replace("kind", "KIND"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "title": "Survey, spring\n\n" + CLEAN,
    "padded title": "Survey;;;\nExported;2024\n;;;\n" + SEMICOLONS,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index": ",size,weight,région,kind\n" + "".join(f"{i},{r}\n" for i, r in enumerate(BODY.split())),
}


@pytest.mark.parametrize("target", ["kind", None])
@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(write, encode, form, target):
    data = load(write(FORMS[form]), target=target)
    np.testing.assert_array_equal(data.splits.train.x, X[ORDER])
    np.testing.assert_array_equal(data.splits.train.y, np.array([-1, 1, -1, 1])[ORDER])
    assert data.schema.classes == ("café", "thé")
    np.testing.assert_array_equal(encode(load(write(CLEAN, "clean.csv")), "data.csv"), X)


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (CLEAN.replace(",80,", ",,"), "line 3, column 'weight'.*missing=drop", {"missing": "drop"}),
        (CLEAN.replace(",80,", ",NA,"), "line 3, column 'weight'.*missing=fill", {"missing": "fill"}),
        (CLEAN.replace("Oslo", ""), "line 5, column 'région'.*dataset.missing", {"missing": "fill"}),
        (CLEAN.replace("Oslo,thé", "Oslo,"), "line 5, column 'kind'.*missing=drop", {"missing": "drop"}),
        (CLEAN.replace(",80,", ",$80,"), "line 3, column 'weight'.*categorical", {"categorical": "weight"}),
        (CLEAN.replace(",80,", ",inf,"), "'inf' is not a number.*dataset.ignore", {"ignore": "weight"}),
        (CLEAN.replace(",80,", ","), r"line 3, has 3 cells.*skip_lines=\[3\]", {"skip_lines": (3,)}),
        (CLEAN.replace(",80,", ",8,0,"), r"line 3, has 5 cells.*skip_lines=\[3\]", {"skip_lines": (3,)}),
        (CLEAN + "Total,1456,,\n", r"line 6, looks like a row of totals", {"skip_lines": (6,)}),
        (CLEAN + CLEAN, "line 6, repeats the header", {"skip_lines": (6,)}),
        (CLEAN.replace("Oslo", '"Oslo'), "line 5: a quote.*dataset.quotes=false", {"quotes": False}),
        (BODY, "no header: give a position", {"target": "4"}),
        (CLEAN.replace("kind", "kinds"), "Did you mean kinds", {"target": "kinds"}),
        (
            CLEAN.replace("thé", "café"),
            "one class only.*dataset.target",
            {"target": "région", "no_label": []},
        ),
        (column("a", ["1,234", "2,500"]), "column 'a'.*dataset.decimal=point", {"decimal": "comma"}),
        (column("a", ["1.234", "2.500"]), "column 'a'.*dataset.decimal=point", {"decimal": "point"}),
        (column("a", ["1.5", "2,5"]), "line 3.*decimal point", None),
        (column("a", ["1", "1e300"]), "line 3.*too large", None),
        (CLEAN.replace("size", "weight"), "two columns are named 'weight'", None),
        ("size,kind\n", "no examples", None),
        ("\n", "is empty", None),
    ],
)
def test_a_message_names_the_place_and_the_key_that_settles_it(write, text, message, remedy):
    with pytest.raises(Refusal, match=message) as refusal:
        load(write(text))
    assert "data.csv" in str(refusal.value)
    if remedy:
        assert np.isfinite(load("data.csv", **remedy).splits.train.x).all()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding(write, encode, encoding):
    with pytest.raises(Refusal, match=f"data.csv, line 1.*dataset.encoding={encoding}"):
        load(write(CLEAN, encoding=encoding))
    np.testing.assert_array_equal(encode(load("data.csv", encoding=encoding), "data.csv"), X)


def test_three_digits_after_a_mark(write, encode):
    def values(text, **keys):
        return sorted(load(write(text), **keys).splits.train.x[:, 0])

    assert values(column("a", ["1,234", "2,5"])) == [1.234, 2.5]
    assert values(column("a", ["1,234", "2.5"])) == [2.5, 1234]
    assert values(column("a", ["1,234", "2"]), decimal="point") == [2, 1234]
    assert values("a,kind\n1.234,x\n2,y\n") == [1.234, 2]
    trained = load(write(column("a", ["1,5", "2,5"])))
    assert encode(trained, write("a\n1,234\n")).tolist() == [[1.234]]
    assert encode(trained, pd.DataFrame({"a": [1.234]})).tolist() == [[1.234]]


@pytest.mark.parametrize(
    ("values", "keys", "classes", "logged"),
    [
        (["+1", "-1.0"] * 3, {}, (-1, 1), ""),
        (["NA", "EU"] * 3, {}, ("EU", "NA"), "taking NA for a class"),
        (["007", "7"] * 3, {}, ("007", "7"), ""),
        (["yes", "Yes", "no"] * 3, {}, ("Yes", "no", "yes"), "look alike"),
        (["yes", "no"] * 3, {"positive": "no"}, ("yes", "no"), ""),
        ([3, 10, 2] * 3, {}, (2, 3, 10), "dataset.task=regression"),
        ([3, 10, 2] * 3, {"task": "regression"}, (), ""),
        (range(0, 300, 7), {}, (), "dataset.task=classification"),
        ([0.5, 1] * 3, {}, (), ""),
        (["0.50", "1"] * 3, {"task": "classification"}, ("0.50", "1"), ""),
        ([1, 2, "many"] * 3, {"task": "classification"}, ("1", "2", "many"), ""),
    ],
)
def test_targets(write, caplog, values, keys, classes, logged):
    data = load(write("a,kind\n" + "".join(f"{i}.5,{v}\n" for i, v in enumerate(values))), **keys)
    assert data.schema.classes == classes
    assert logged in caplog.text if logged else not caplog.text
    x, y = data.splits.train
    given = [str(values[int(i)]) for i in x[:, 0]]
    if not classes:
        assert y.tolist() == list(map(float, given))
    else:
        found = [classes[max(label, 0)] for label in y]
        assert found == (given if isinstance(classes[0], str) else list(map(float, given)))


@pytest.mark.parametrize("values", [list(range(30)) * 2, [1, 2, "many"], [f"n{i}" for i in range(30)]])
def test_doubtful_targets_are_refused(write, values):
    with pytest.raises(Refusal, match=r"column 'kind'.*dataset.task=classification"):
        load(write("a,kind\n" + "".join(f"0,{v}\n" for v in values)))


def test_columns_that_identify_rows(write, caplog):
    write("userId,name,year,kind\n" + "".join(f"{7 * i},n{i},{1990 + i},{i % 2}\n" for i in range(30)))
    assert load("data.csv").encoding["inputs"] == ("year",)
    for remark in ("leaving out 'userId', 'name', as only identifying", "counts the rows"):
        assert remark in caplog.text
    assert load("data.csv", columns=("USERID", "name")).schema.shape == (31,)
    with pytest.raises(Refusal, match=r"dataset.max_gb"):
        load("data.csv", columns="name", max_gb=7e-6)


def test_only_the_training_split_is_fitted(write):
    rows = "".join(f"{i or ''},c{i},{i % 2}\n" for i in range(10))
    data = load(write("a,c,kind\n" + rows), test=0.3, missing="fill", split_seed=1)
    seen = np.random.RandomState(1).permutation(10)[:7]
    assert data.encoding["categories"] == {"c": tuple(f"c{i}" for i in sorted(seen))}
    assert data.encoding["means"] == {"a": seen[seen > 0].mean()}
    assert data.splits.train.x[seen == 0, 0] == [seen[seen > 0].mean()]
    assert not data.splits.test.x[:, 1:].any()


def test_the_target_is_scaled_by_the_training_split(write):
    write("a,kind\n" + "".join(f"{i},{1000.5 * i}\n" for i in range(10)))
    train, _, test, *_ = load("data.csv", test=0.3, scale_target=True).splits
    np.testing.assert_allclose(test.y, (test.x[:, 0] - train.x.mean()) / train.x.std())


def test_a_test_file_is_matched_by_name(write):
    write("Kind;Région;weight;size;other\nthé;Oslo;5,5;4;x\n", "test.csv")
    test = load(write(CLEAN), test_path="test.csv", test=None).splits.test
    assert (test.x.tolist(), test.y.tolist()) == ([[4, 5.5, 0, 1, 0]], [1])
    write(CLEAN.replace("thé", "tea"), "test.csv")
    with pytest.raises(Refusal, match=r"test.csv.*lacks: 'tea'"):
        load("data.csv", test_path="test.csv", test=None)


def test_a_first_example_is_not_taken_for_a_header_or_a_title(write):
    assert len(load(write("a,x\nb,y\na,y\n"), target=None).splits.train.y) == 3
    assert len(load(write("?,1,a\n1,2,b\n2,3,a\n"), target=None, missing="fill").splits.train.y) == 3
    assert len(load(write("u,,a\nu,2,b\nv,3,a\n"), target=None, missing="fill").splits.train.y) == 3


def test_new_rows(write, encode, caplog):
    data = load(write(CLEAN))
    frame = pd.read_csv("data.csv", keep_default_na=False)
    for source in (
        frame,
        frame[["région", "weight", "size"]].rename(columns=str.upper),
        frame.to_dict("records"),
        frame.iloc[:, :3].to_numpy().tolist(),
        write(BODY, "bare.txt"),
        X,
    ):
        np.testing.assert_array_equal(encode(data, source), X)
    new = write("kind,size,weight,région\n,1,2,Rome\n,,2,OSLO\n")
    with pytest.raises(Refusal, match=r"line 3, column 'size'.* missing=fill"):
        encode(data, new)
    assert encode(data, new, missing="fill").tolist() == [[1, 2, 0, 0, 0], [X[:, 0].mean(), 2, 0, 1, 0]]
    assert "training had no 'Rome'" in caplog.text
    with pytest.raises(Refusal, match=r"lacks a column.*'weight'"):
        encode(data, write("size,région\n1,Oslo\n"))
    with pytest.raises(Refusal, match="decimal does not apply"):
        encode(data, X, decimal="comma")


def test_names_count_in_the_checksum(write):
    texts = (CLEAN, CLEAN.replace("thé", "tea"), CLEAN.replace("Oslo", "Rome"), CLEAN.replace("size", "s"))
    assert len({load(write(text)).checksum for text in texts}) == 4
