"""Result folders with chosen contents, written without training, and a reader for the page."""

import itertools
import re
from html.parser import HTMLParser

import pytest

from learnlab.config.plain import length_of
from learnlab.config.spec import RunSpec
from learnlab.report.builder import write_report
from learnlab.runs.folder import RunFolder
from learnlab.runs.sweep import SweepFolder


def _spec(path, values):
    return RunSpec(path, dict(values), [f"{key}={value}" for key, value in values.items()])


@pytest.fixture
def write_run():
    def write(path, values=(), score=0.5, status="finished", group_size=1, steps=4, **metrics):
        """Its objective falls to `score` in a straight line. A step is 10 gradients and half a second."""
        path.mkdir(parents=True)
        folder = RunFolder(path)
        spec = _spec(path, {"seed": 0} | dict(values))
        folder.write_spec(spec)
        folder.append(
            [
                {"step": t, "grad_evals": 10 * t, "seconds": t / 2, "objective": score + steps - t}
                for t in range(steps + 1)
            ]
        )
        final = {"objective": score} | metrics if status == "finished" else {}
        record = {"status": status, "step": steps, "steps": steps, "metrics": final}
        record |= {"length": length_of(spec.config), "eval_every": 1, "maximized": ["val_accuracy"]}
        record["ranked_by"] = next((name for name in metrics if name.startswith("val_")), "objective")
        folder.write_record(record | {"seconds": {"train": 77.25}, "group_size": group_size})
        return path

    return write


@pytest.fixture
def write_sweep(write_run):
    def write(path, axes, outcome=lambda **values: {}):
        """`outcome` gives a trial's arguments for `write_run`, or None if it never began."""
        grid = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
        requests = [_spec(path / str(i), {"seed": 0} | values) for i, values in enumerate(grid)]
        path.mkdir(parents=True)
        SweepFolder(path).write(requests)
        for request, values in zip(requests, grid, strict=True):
            if (given := outcome(**values)) is not None:
                write_run(request.path, values, **given)
        return path

    return write


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(re.sub(r"<style>.*?</style>", "", path.read_text(encoding="utf-8"), flags=re.DOTALL))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def report():
    def make(path, detail=6, tensorboard=False):
        return Page(write_report(path, path, detail, tensorboard).page)

    return make
