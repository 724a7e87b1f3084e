"""`learnlab predict`."""

import dataclasses

import pandas as pd
from omegaconf import DictConfig

from learnlab._system.files import absolute, write_table
from learnlab.config.composition import plain
from learnlab.data.reader import Reading
from learnlab.errors import Refusal
from learnlab.runs.outputs import data_paths, require_no_input
from learnlab.runs.run import load_run
from learnlab.settings import Component, construct


class _Settings(Component):
    run: str
    input: str
    output: str
    trust: bool


def task(config: DictConfig) -> None:
    keys = plain(config)
    options = {
        field.name: keys.pop(field.name, None)
        for field in dataclasses.fields(Reading)
        if field.name in config
    }
    settings = construct(_Settings, keys, "")
    source, target = absolute(settings.input), absolute(settings.output)
    run = load_run(settings.run, settings.trust)
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise Refusal(f"output={settings.output} must name a .csv file.")
    require_no_input(target, [source, *data_paths(run.path)])
    inputs = run.encoded(source, **{key: value for key, value in options.items() if value is not None})
    predictions = run.predict(inputs.x)
    files = {} if inputs.files is None else {"file": inputs.files}
    columns = {"prediction": predictions}
    if predictions.ndim == 2:  # a projection's coordinates, or an answer at each position
        columns = {f"prediction_{number}": column for number, column in enumerate(predictions.T, 1)}
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_table(target, pd.DataFrame(files | columns))
    except OSError as error:
        raise Refusal(f"Cannot write output={target}: {error.strerror}.") from error
    unfinished = (
        "" if run.status == "finished" else f", from the latest checkpoint of a run that is {run.status}"
    )
    print(f"Wrote {len(predictions)} predictions to {target}{unfinished}")
