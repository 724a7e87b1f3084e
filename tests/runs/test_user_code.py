"""A run's identity covers all the user's code that it reaches, and nothing else."""

import hashlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SMALL, assert_identical, command, contents, process

import learnlab
from learnlab.config.sources import read_source
from learnlab.config.trust import importing_user_code
from learnlab.config.user_code import allow_imports_from, code_checksums
from learnlab.errors import Refusal

OPTIMIZER = """
import optax
import rule
from learnlab.optimizers.adapter import Adapter

class Mine(Adapter):
    lr: float

    def transformation(self, lr):
        return optax.chain(optax.sgd(lr), optax.scale(rule.SCALE))
"""
MODEL = """
import jax
from flax import nnx
from learnlab.interfaces import Model

class Net(Model):
    def module(self, schema, rngs):
        from layers import ACTIVATION
        return nnx.Sequential(
            lambda x: x.reshape(len(x), -1), nnx.Linear(64, 8, rngs=rngs), ACTIVATION,
            nnx.Linear(8, schema.outputs, rngs=rngs),
        )
"""
BOWL = "dataset=quadratic dataset.eigenvalues=[1.0] dataset.noise=0 train.steps=2"
BOWL += " optimizer=mine --config-dir own"


def write(files, root="own"):
    for name, text in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))


def checksums(target="mine.Mine", folder="own"):
    with importing_user_code():
        allow_imports_from(str(Path(folder).resolve()))
        return code_checksums({"optimizer": {"_target_": target}})


@pytest.fixture(autouse=True)
def own_files(offline_in_an_empty_folder, monkeypatch):
    # Python takes a file of the same size, written within the same second, for the one that it has compiled.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write(
        {
            "mine.py": OPTIMIZER,
            "rule.py": "SCALE = 1.0",
            "optimizer/mine.yaml": "_target_: mine.Mine\nlr: 0.25\nsearch: {lr: {low: 0.03, high: 0.5}}",
            "net.py": MODEL,
            "layers.py": "from jax.nn import relu as ACTIVATION",
            "model/net.yaml": "_target_: net.Net",
        }
    )


@pytest.mark.parametrize(
    ("files", "reached"),
    [
        ({"mine.py": "def f():\n    import rule"}, {"rule.py"}),
        ({"mine.py": "import importlib\nimportlib.import_module('rule')"}, {"rule.py"}),
        ({"mine.py": "import rule", "rule.py": "import mine, deep", "deep.py": ""}, {"rule.py", "deep.py"}),
        (
            {
                "mine.py": "from kit.rules import fast",
                "kit/__init__.py": "",
                "kit/unused.py": "",
                "kit/base.py": "",
                "kit/rules/__init__.py": "",
                "kit/rules/fast.py": "from . import slow\ndef f():\n    from ..base import x",
                "kit/rules/slow.py": "",
            },
            {"kit/__init__.py", "kit/base.py", *(f"kit/rules/{n}.py" for n in ("__init__", "fast", "slow"))},
        ),
        ({"mine.py": "import bare.inner.part", "bare/inner/part.py": ""}, {"bare/inner/part.py"}),
        (
            {"mine.py": "from importlib import import_module\nf = lambda n: import_module(n)", "r/a.py": ""},
            {"rule.py", "net.py", "layers.py", "r/a.py"},
        ),
        ({"mine.py": "import json, numpy, optax, learnlab.settings\ndef f():\n    import absent"}, set()),
    ],
)
def test_the_files_that_a_module_reaches(files, reached):
    write(files)
    assert checksums().keys() == {"mine.py", *reached}
    assert not {"kit", "bare", "deep"} & sys.modules.keys()


def test_an_editable_or_local_install_is_the_users_and_one_from_an_index_is_not(monkeypatch):
    origin = {"url": Path("project").resolve().as_uri(), "dir_info": {}}
    write({"mine.py": "import editable, copied, indexed"})
    write({"editable/__init__.py": ""}, "project")
    write(
        {
            "copied/__init__.py": "",
            "copied-1.dist-info/RECORD": "copied/__init__.py,,",
            "copied-1.dist-info/direct_url.json": json.dumps(origin),
            "indexed/__init__.py": "",
        },
        "libraries",
    )
    for folder in ("project", "libraries"):
        monkeypatch.syspath_prepend(Path(folder).resolve())
    assert checksums().keys() == {"mine.py", "editable/__init__.py", "copied/__init__.py"}


def test_comments_docstrings_and_layout_are_no_part_of_the_code():
    def checksum(text):
        Path("file.py").write_bytes(text.encode())
        return read_source("file", Path("file.py")).checksum

    plain = "def f(x, *, y=0):\n    return f'{x:>{y}}', [1.0, 'a', None]\n"
    tidied = '\ufeff"""Doc."""\r\n\r\ndef f(\r\n\tx, *, y = 0,\r\n):  # é\r\n\t"Why."\r\n'
    tidied += '\treturn (f"{x:>{y}}", [1., u"a", None])'
    # Stored runs hold these checksums, so they must be the same in every release and version of Python.
    assert checksum(plain) == checksum(tidied)
    assert checksum(plain).startswith("4dd2a1ff93287755932a6907")
    edits = [("1.0", "1"), ("'a'", "'a '"), ("y=0", "y=False"), (", None", ""), ("*, ", ""), (":>", ":<")]
    assert len({checksum(plain), *(checksum(plain.replace(*edit)) for edit in edits)}) == 1 + len(edits)


def test_an_edit_takes_effect_in_the_same_process_and_the_earlier_run_is_not_continued(train):
    first = train(BOWL)
    assert first.results["objective"] == pytest.approx(0.75**4 / 2)
    write({"mine.py": OPTIMIZER + "# A comment.\n"})
    assert learnlab.resume(first.path, steps=3, trust=True, quiet=True).record["step"] == 3
    write({"rule.py": "SCALE = 2.0"})
    before = contents(first.path)
    with pytest.raises(Refusal, match=r"other code than this: rule\.py changed"):
        learnlab.resume(first.path, steps=9, trust=True, quiet=True)
    assert contents(first.path) == before
    assert train(BOWL).results["objective"] == pytest.approx(0.5**4 / 2)


def test_another_folder_with_the_same_names_is_other_code(train):
    train(BOWL)
    write(
        {path.name: path.read_text() for path in Path("own").glob("*.py")} | {"rule.py": "SCALE = 2"}, "new"
    )
    write({"optimizer/mine.yaml": "_target_: mine.Mine\nlr: 0.25"}, "new")
    assert train(BOWL.replace("own", "new")).results["objective"] == pytest.approx(0.5**4 / 2)


def test_an_edit_while_a_command_runs_is_refused():
    with importing_user_code():
        allow_imports_from(str(Path("own").resolve()))
        code_checksums(config := {"_target_": "mine.Mine"})
        write({"rule.py": "SCALE = 2.0"})
        with pytest.raises(Refusal, match=r"rule\.py changed while the command ran"):
            code_checksums(config)


@pytest.mark.long
def test_no_table_holds_two_versions():
    line = "compare --config-dir own optimizers=[mine,sgd] dataset=quadratic train.steps=9 budget=2"
    line += " hydra.run.dir=c"
    assert command(f"{line} seeds=2").returncode == 0
    write({"mine.py": f'"""Now documented."""\n{OPTIMIZER}'})
    assert command(f"{line} seeds=3").returncode == 0
    before = contents(Path("c"))
    write({"rule.py": "SCALE = 0.1"})
    result = command("resume run=c trust=true")
    assert (result.returncode, result.stdout) == (2, "")
    assert "The code of mine has changed" in result.stderr and "rule.py" in result.stderr
    assert contents(Path("c")) == before
    assert "2 versions of mine were tried" in command(f"{line} seeds=3").stdout
    assert command(f"{line} seeds=3 hydra.run.dir=fresh").returncode == 0
    pd.testing.assert_frame_equal(pd.read_csv("c/comparison.csv"), pd.read_csv("fresh/comparison.csv"))


@pytest.mark.long
def test_predict_and_eval_refuse_an_edited_model_and_take_an_edited_optimizer(train):
    run = train("model=net optimizer=mine train.epochs=1 --config-dir own")
    np.save("x.npy", np.random.RandomState(0).randint(17, size=(30, 64)))
    lines = f"predict run={run.path} input=x.npy output=y.csv trust=true", f"eval run={run.path} trust=true"
    write({"rule.py": "SCALE = 3.0"})
    assert [command(line).returncode for line in lines] == [0, 0]
    before, answers = contents(run.path), pd.read_csv("y.csv")
    write({"layers.py": "from jax.nn import sigmoid as ACTIVATION"})
    for line in lines:
        result = command(line)
        assert result.returncode == 2 and "layers.py changed" in result.stderr
    assert contents(run.path) == before and pd.read_csv("y.csv").equals(answers)


def test_an_edited_analysis_keeps_the_earlier_result(train):
    source = """
        import pandas as pd
        from learnlab.analysis.interface import Analysis, Findings

        class Answer(Analysis):
            def __call__(self, subject):
                return Findings({"answer": %d}, pd.DataFrame({"row": [0]}), {})
    """
    run, found = train(f"{SMALL} train.steps=2"), []
    for answer in (1, 1, 2):
        write({"answer.py": source % answer, "analysis/answer.yaml": "_target_: answer.Answer"})
        found.append(learnlab.evaluate(run, ["analysis=answer", "--config-dir", "own"], quiet=True).path)
    assert [json.loads((path / "summary.json").read_text())["answer"] for path in found] == [1, 1, 2]
    assert found[0] == found[1] != found[2]


def test_a_run_of_the_first_format_is_checked_by_the_checksum_that_it_has(train):
    run = train(BOWL)
    record = run.record | {}
    record["environment"]["code_checksum"] = {"mine.Mine": hashlib.sha256(OPTIMIZER.encode()).hexdigest()}
    (run.path / "run.json").write_text(json.dumps(record))
    write({"mine.py": OPTIMIZER.replace("rule.SCALE", "2.0")})
    with pytest.raises(Refusal, match=r"mine\.py changed"):
        learnlab.resume(run.path, steps=3, trust=True, quiet=True)
    write({"mine.py": OPTIMIZER})
    resumed = learnlab.resume(run.path, steps=3, trust=True, quiet=True)
    assert resumed.record["environment"]["code_checksum"].keys() == {"mine.py", "rule.py"}


@pytest.mark.long
def test_a_class_in_a_script_or_notebook_is_known_by_its_code_and_the_globals_that_it_reads():
    script = f"""
import learnlab
CELL = {OPTIMIZER.replace("import rule", "").replace("rule.SCALE", "scale()")!r}
def scale(): return SCALE
def train(folder):
    words = {BOWL.split()} + ["optimizer._target_=__main__.Mine", "hydra.run.dir=" + folder]
    try:
        print(round(learnlab.train(words, quiet=True).results["objective"], 5))
    except learnlab.Refusal as refusal:
        print("refused" if "class __main__.Mine changed" in str(refusal) else refusal)
SCALE = 1.0; exec(CELL); train("a")
UNRELATED = 1; exec("# The same cell.\\n" + CELL); train("a")
SCALE = 2.0; train("a"); train("b")
exec(CELL.replace("sgd(lr)", "sgd(lr / 2)")); train("b")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ)
    assert result.stdout.split() == ["0.1582", "0.1582", "refused", "0.03125", "refused"], result.stderr


@pytest.mark.long
def test_another_process_resumes_a_file_that_imports_the_one_beside_it():
    Path("code").mkdir()
    Path("code/decay.py").write_text("DECAY = 0.8\n")
    Path("code/mine.py").write_text(
        "import optax\nfrom decay import DECAY\n\ndef mine(lr=0.01):\n    return optax.rmsprop(lr, DECAY)\n"
    )
    line = "train optimizer=code/mine.py model=linear train.eval_every=5"
    assert command(f"{line} train.steps=5 hydra.run.dir=part").returncode == 0
    assert command(f"{line} train.steps=10 hydra.run.dir=whole").returncode == 0
    resumed = process("resume run=part train.steps=10 trust=true")
    assert resumed.returncode == 0, resumed.stderr
    assert_identical(learnlab.load("part"), learnlab.load("whole"))

    Path("code/decay.py").write_text("DECAY = 0.99\n")
    refused = process("resume run=part train.steps=15 trust=true")
    assert refused.returncode == 2 and "decay.py changed" in refused.stderr
