"""The manual's generated pages are current, its links lead somewhere, and its commands work."""

import doctest
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import command

import learnlab

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# These need a download, a cluster, files that are not ours, or minutes. Their configs are only composed.
LONG = re.compile(
    r"mnist|imagenet|slurm|SMSSpam|a9a|photos|minute|shakespeare|novels|suite=|fineweb|learnlab compile"
    r"|ladder=|sine.py"
)
# The README's are run all the same, with these overrides.
SHRUNK = {
    "dataset=mnist": ["dataset.limit=512"],
    "workloads=[docs/tutorial/sine.py]": ["budget=2", "seeds=2", "train.steps=100"],
    "suite=quick": ["workloads=[quick_regression]", "seeds=2"],
    "ladder=quick": ["~ladder.rungs.w32", "seeds=2"],
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [re.sub(r" \[\w+=\w+\]", "", line) for line in lines if line.startswith("learnlab ")]


@pytest.mark.parametrize("name", ["config", "pairings"])
def test_a_reference_page_is_current(name):
    page = runpy.run_path(ROOT / f"scripts/{name}_reference.py")["page"]()
    assert page == (ROOT / f"docs/reference/{name}.md").read_text(), f"Run scripts/{name}_reference.py."


def test_the_gallery_follows_from_its_stored_tables(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/reproduce")
    gallery = runpy.run_path(ROOT / "scripts/reproduce/gallery.py")
    assert gallery["page"]() == (ROOT / "docs/reference/gallery.md").read_text(), (
        "Run scripts/reproduce/gallery.py."
    )
    sizes = [path.stat().st_size for path in ROOT.glob("docs/reference/gallery/*/figure.png")]
    assert len(sizes) == len(gallery["SCRIPTS"]) == 16
    assert sum(sizes) < 3e6


def test_the_manual_quotes_its_plan_as_it_is():
    assert (ROOT / "docs/tutorial/paper.yaml").read_text() in blocks(ROOT / "docs/comparing.md", "yaml")


@pytest.mark.parametrize(
    ("page", "number", "file"),
    [
        ("README.md", 0, "sine.py"),
        ("README.md", 1, "signum.py"),
        ("docs/your-optimizer.md", 0, "mine.py"),
        ("docs/your-workload.md", 0, "classifier.py"),
        ("docs/your-regularizer.md", 0, "rdrop.py"),
        ("docs/tutorial.md", 0, "cautious.py"),
    ],
)
def test_the_manual_quotes_a_file_as_it_is(page, number, file):
    quoted = blocks(ROOT / page, "python")[number].removeprefix(f"# docs/tutorial/{file}\n")
    assert quoted in (ROOT / "docs/tutorial" / file).read_text()


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in ROOT.glob("docs/*.md")) < 20_000


def test_links():
    for page in (*PAGES, ROOT / "CHANGELOG.md"):
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page.name, name, anchor)


@pytest.mark.docs
@pytest.mark.parametrize(
    "name", ["train", "compare", "resume", "evaluate", "load", "list_runs", "roles", "arrays"]
)
def test_the_example_in_a_public_functions_docstring(name):
    text = getattr(learnlab, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {"learnlab": learnlab}, name, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed


def run(words):
    result = command(words)
    assert result.returncode == 0 and result.stdout, (words, result.stderr)


@pytest.mark.docs
@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name) for page in PAGES if commands(page) or blocks(page, "python")],
)
def test_commands(page, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    shutil.copytree(ROOT / "docs/tutorial", "docs/tutorial")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["area", "age"])
    table.to_csv("new.csv", index=False)
    for name, target in (("mine.csv", "label"), ("houses.csv", "sold")):
        table.assign(**{target: np.where(table["area"] > 0, "yes", "no")}).to_csv(name, index=False)
    run(["train", "train.epochs=2", "hydra.run.dir=outputs/2026-01-15/10-30-00-123456"])

    skipping = False
    for line in commands(page):
        newest = max(Path("outputs").glob("*/*/run.json"), key=lambda path: path.stat().st_mtime).parent
        words = [word.replace("DIR", str(newest)) for word in shlex.split(line, comments=True)[1:]]
        # What follows a long command may depend on its folder.
        skipping = bool(LONG.search(line)) or (skipping and "run=" in line)
        if skipping and page.name == "README.md":
            run(words + [more for word in words for more in SHRUNK.get(word, ())])
            skipping = False
        elif skipping:
            swept = [word for word in words if word != "-m" and not re.search(r"=[^[]*[,(]", word)]
            run([*swept, "--cfg", "job"])
        else:
            is_tuned = words[0] == "compare" and "results=" not in line
            run(words + ["budget=1", "tuning_seeds=1", "seeds=2"] * is_tuned)
    for code in blocks(page, "python"):
        if code.startswith(("import", "from")):  # the others are fragments
            exec(code, {})
