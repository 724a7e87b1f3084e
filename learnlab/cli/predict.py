"""`learnlab predict`."""

import pandas as pd
from omegaconf import DictConfig

from learnlab.cli.composing import plain
from learnlab.data.inputs import read_inputs
from learnlab.errors import Refusal
from learnlab.files import write_table
from learnlab.runs.loading import absolute, load_run
from learnlab.settings import Component, construct


class _Settings(Component):
    run: str
    input: str
    output: str
    trust: bool


def task(config: DictConfig) -> None:
    settings = construct(_Settings, plain(config), "")
    source, target = absolute(settings.input), absolute(settings.output)
    run = load_run(settings.run, settings.trust)
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise Refusal(f"output={settings.output} must name a .csv file.")
    if target in (source, run.path / "metrics.csv"):
        raise Refusal(f"output={settings.output} would overwrite an input. Choose another name.")
    predictions = run.predict(read_inputs(source))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_table(target, pd.DataFrame({"prediction": predictions}))
    except OSError as error:
        raise Refusal(f"Cannot write output={target}: {error.strerror}.") from error
    unfinished = (
        "" if run.status == "finished" else f", from the latest checkpoint of a run that is {run.status}"
    )
    print(f"Wrote {len(predictions)} predictions to {target}{unfinished}")
