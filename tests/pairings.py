"""The options that conf/ lists, small runs made of them, and a design that covers their pairs."""

import copy
import functools
import itertools
import re
import types
import typing
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import yaml
from jax.interpreters.partial_eval import dce_jaxpr
from PIL import Image
from support import options

from learnlab._system.files import CONF
from learnlab.config.components import parse
from learnlab.config.defaults import resolve_defaults
from learnlab.config.plain import leaves
from learnlab.config.spec import RunSpec
from learnlab.engine.device import computing_in
from learnlab.engine.step import StepFunctions, Tally
from learnlab.errors import Refusal
from learnlab.training.jobs import make_jobs

GROUPS = ("optimizer", "schedule", "regularizer", "loss", "model", "dataset")  # as train.yaml merges them
# Applied wherever the config has the key.
SMALL = {
    "dataset.limit": 48,
    "dataset.rows": 80,
    "dataset.test_rows": 16,
    "dataset.dim": 6,
    "model.hidden": [4],
    "model.channels": [2],
    "model.blocks": 1,
    "model.centres": 24,
    "model.layers": 1,
    "regularizer.adversarial.steps": 2,
    "train.optimum": False,
}
STEPPING = {"train.epochs": 12, "train.batch_size": 16}  # where an optimizer steps, and takes batches

TRAIN = yaml.safe_load((CONF / "train.yaml").read_text())
parsed = functools.cache(yaml.safe_load)


@functools.cache
def option(group, name):
    """An option's part of the config, and the choices that it makes for other groups."""
    text = (CONF / group / f"{name}.yaml").read_text()
    node = yaml.safe_load(text)
    if not text.startswith("# @package _global_"):
        return {group: node}, {}
    entries = [entry for entry in node.pop("defaults", []) if isinstance(entry, dict)]
    return node, {key.removeprefix("override /"): value for entry in entries for key, value in entry.items()}


def compose(words):
    """Hydra's config for these overrides, and the overrides with SMALL's. Hydra takes 200 times as long."""
    settings = {key: parsed(value) for key, _, value in (word.partition("=") for word in words)}
    choices = {
        key: value for entry in TRAIN["defaults"] if isinstance(entry, dict) for key, value in entry.items()
    }
    for group in reversed(GROUPS):
        choices[group] = settings.pop(group, choices[group])
        for name in _listed(choices[group]):
            choices |= option(group, name)[1]
    config = {"seed": TRAIN["seed"], "train": dict(TRAIN["train"])}
    for group in GROUPS:
        for name in _listed(choices[group]):
            _merge(config, option(group, name)[0])
    present = dict(_nodes(config))
    small = {key: value for key, value in SMALL.items() if key in present}
    if choices["optimizer"]:
        small |= {key: value for key, value in STEPPING.items() if present[key] != "full"}
    for key, value in (small | settings).items():
        if key in present:  # a `check` list may speak of an option that another choice has replaced
            *path, name = key.split(".")
            functools.reduce(dict.get, path, config)[name] = value
    kept = [word for word in words if word.partition("=")[0] in (*GROUPS, *present)]
    return config, [f"{key}={spelled(value)}" for key, value in small.items()] + kept


def spelled(value):
    if type(value) in (int, bool):
        return str(value).lower()
    return yaml.safe_dump([value], default_flow_style=True, width=999).strip()[1:-1].replace(", ", ",")


def _nodes(config, prefix=""):
    for key, value in config.items():
        yield prefix + key, value
        if isinstance(value, dict) and key != "search":
            yield from _nodes(value, f"{prefix}{key}.")


def _listed(choice):
    return choice if isinstance(choice, list) else [choice] * bool(choice)


def _merge(config, part):
    for key, value in part.items():
        if isinstance(value, dict):
            _merge(config.setdefault(key, {}), value)
        else:
            config[key] = copy.copy(value)


def checks(group, name):
    """What an option needs in order to run. Its needs of the data are met by trying each kind instead."""
    listed = [v for key, v in leaves(option(group, name)[0]) if key.endswith(".check")]
    return [word for words in listed for word in words if not word.startswith(("dataset.", "dataset="))]


def job_of(words):
    return make_jobs([spec_of(words)], warn=True)[0]


def spec_of(words):
    config, overrides = compose(words)
    spec = RunSpec(Path("run"), config, overrides)
    choices = {group: name for group, name in spec.typed.items() if group in GROUPS}
    changed = [key for key in spec.typed if key not in GROUPS]
    return spec._replace(
        config=resolve_defaults(config, changed, {"optimizer": "acc_sgd"} | choices), changed=changed
    )


def write_samples(folder):
    """For each dataset of the user's own files, the overrides that give it some."""
    rng = np.random.RandomState(0)
    x, y = rng.rand(60, 3).round(2), np.arange(60) % 3
    rows = [f'{a},{b},"{c}",{label}' for (a, b, c), label in zip(x, y, strict=True)]
    (folder / "table.csv").write_text("\n".join(["a,b,c,label", *rows, ",0.5,0.5,1"]))
    messages = [
        f'"w{a} w{a}, w{b}",{label}' for (a, b), label in zip(rng.randint(6, size=(60, 2)), y, strict=True)
    ]
    (folder / "text.csv").write_text("\n".join(["text,label", *messages, ",1"]))
    (folder / "corpus.txt").write_text("\n".join(messages))
    (np.arange(400, dtype=np.uint16) ** 2 % 13).tofile(folder / "ids.bin")
    (folder / "libsvm").write_text(
        "\n".join(f"{label} 1:{a} 3:{b}" for (a, b, _), label in zip(x, y, strict=True))
    )
    np.savez(folder / "arrays.npz", x=rng.randn(60, 4, 6), y=y)  # images, but in no range
    for number, label in enumerate(y):
        (folder / "images" / str(label)).mkdir(parents=True, exist_ok=True)
        pixels = rng.randint(256, size=(5, 6, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / "images" / str(label) / f"{number}.png")
    pretokenized = ["dataset.vocabulary=16", "dataset.context=4", "train.stream=false"]
    return {
        "csv": [f"dataset.path={folder / 'table.csv'}", "dataset.missing=fill"],
        "text": [f"dataset.path={folder / 'text.csv'}", "dataset.missing=fill"],
        "libsvm": [f"dataset.path={folder / 'libsvm'}"],
        "npz": [f"dataset.path={folder / 'arrays.npz'}"],
        "image_folder": [f"dataset.path={folder / 'images'}"],
        "corpus": [f"dataset.path={folder / 'corpus.txt'}", "dataset.context=4"],
        "tokens": [f"dataset.path={folder / 'ids.bin'}", *pretokenized],
        "tiny_shakespeare": ["dataset.context=4"],
        "english_novels": ["dataset.context=4"],
        "fineweb": pretokenized,
        "tfds": ["dataset.name=sample"],
    }


def dataset_kinds(samples, fine):
    """One dataset's overrides for each kind of data that any of them gives, under any task.

    A kind is a task on tables or on images. A fine one also tells how the data is stored and split.
    """
    kinds = {}
    names = sorted(options("dataset"), key=lambda name: name != "digits")
    for name, task in itertools.product(names, ([], ["dataset.positive=[0]"], ["dataset.task=regression"])):
        words = (f"dataset={name}", *samples.get(name, ()), *task)
        dataset = parse(spec_of(words).config).objective.dataset
        if not hasattr(dataset, "load"):
            kinds.setdefault(name, words)
            continue
        try:
            data = dataset.load()
        except Refusal:
            assert task, name
            continue
        kind = [data.schema.task, "images" if len(data.schema.shape) == 3 else "table"]
        kind = ["text"] if data.schema.next_token else kind
        if fine:
            kind += [str(data.splits.train.x.dtype), f"pixels={bool(data.schema.pixel_max)}"]
            kind += [f"val={bool(data.splits.val)}", data.splits.normalizer.kind]
        kinds.setdefault(" ".join(kind), words)
    return dict(sorted(kinds.items(), key=lambda item: not item[0].startswith("binary")))


class Row(NamedTuple):
    choices: frozenset  # of (group, option)
    words: tuple[str, ...]


def pairs_in(choices):
    return {frozenset(pair) for pair in itertools.combinations(choices, 2)}


class Design:
    """Rows that are accepted, and together hold every pair of options that can run at all.

    Only an accepted row covers anything. A pair counts as refused when it is refused with nothing else
    chosen, on every kind of data, both with and without what its `check` lists ask for.
    """

    def __init__(self, kinds):
        self.kinds = kinds
        self.options = {group: list(kinds) if group == "dataset" else options(group) for group in GROUPS}
        self.reason = functools.cache(self._reason)

    def row(self, choices):
        """The accepted row with these choices, or else None."""
        return next((Row(frozenset(choices), w) for w in self.attempts(choices) if not self.reason(w)), None)

    def attempts(self, choices):
        chosen = dict(sorted(choices))
        kinds = [chosen.pop("dataset")] if "dataset" in chosen else self.kinds
        needs = [word for group, name in chosen.items() for word in checks(group, name)]
        named = [f"{group}={name}" for group, name in chosen.items()]
        added = [word.partition("=")[2] for word in needs if word.startswith("regularizer=")]
        both = sorted({*added, chosen.get("regularizer", "none")})
        joined = [f"regularizer=[{','.join(both)}]"] * ("none" not in both)
        needs = [word for word in needs if word.partition("=")[0] not in chosen]
        for kind, words in itertools.product(kinds, ([*needs, *named, *joined], named)):
            yield (
                *self.kinds[kind],
                *dict(zip((w.partition("=")[0] for w in words), words, strict=True)).values(),
            )

    @functools.cached_property
    def rows(self):
        """Greedily: start from a pair that is not yet covered, and add the options that cover most others."""
        waiting, rows = dict.fromkeys(pair for pair in self.pairs if pair not in self.refused), []
        while waiting:
            row = self.row(next(iter(waiting)))
            for group in (group for group in GROUPS if group not in dict(row.choices)):
                added = {
                    name: [frozenset({(group, name), c}) for c in row.choices] for name in self.options[group]
                }
                gains = {
                    name: sum(pair in waiting for pair in pairs)
                    for name, pairs in added.items()
                    if self.refused.keys().isdisjoint(pairs)
                }
                tried = sorted(filter(gains.get, gains), key=gains.get, reverse=True)
                row = next(filter(None, (self.row(row.choices | {(group, name)}) for name in tried)), row)
            rows.append(row)
            for pair in pairs_in(row.choices):
                waiting.pop(pair, None)
        return rows

    @functools.cached_property
    def pairs(self):
        order = sorted(GROUPS, key=lambda group: -len(self.options[group]))
        return [
            frozenset({(one, a), (other, b)})
            for one, other in itertools.combinations(order, 2)
            for a, b in itertools.product(self.options[one], self.options[other])
        ]

    @functools.cached_property
    def refused(self):
        """Each such pair's reasons."""
        return {pair: set(map(self.reason, self.attempts(pair))) for pair in self.pairs if not self.row(pair)}

    def _reason(self, words):
        try:
            job_of(words)
        except Refusal as refusal:
            return str(refusal)
        except Exception as crash:
            crash.add_note(" ".join(words))
            raise
        return None


def traced(trial):
    """All that a run would compile, as one jaxpr."""
    return _traced(trial.signature, trial.period is not None).jaxpr


@functools.lru_cache(maxsize=8)
def _traced(signature, has_rounds):
    functions = StepFunctions(signature)

    def run(values, arrays, tally, rows, step):
        states = [functions.start(arrays, values)]
        if has_rounds:
            states.append(functions.refresh(arrays, values, states[-1], step)[0])
        state, tally = functions.train_step(arrays, values, (states[-1], tally), rows, step, step)
        states += [state, functions.review(arrays, values, state, step)[0] if has_rounds else state]
        first, *later = (jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), each) for each in states)
        assert all(shapes == first for shapes in later)  # or the loop over steps would not compile
        return states, tally, functions.measure(arrays, values, states[-1])

    with computing_in(signature.precision):
        whole, real = (jax.ShapeDtypeStruct((), jax.numpy.result_type(kind)) for kind in (int, float))
        rows = signature.batch_size and jax.ShapeDtypeStruct((1, signature.batch_size), np.int32)
        tally = Tally(real, whole, whole, real)
        return jax.make_jaxpr(run)(list(signature.traced), signature.arrays, tally, rows, whole)


@functools.lru_cache(maxsize=8)
def _live(jaxpr):
    """It without its dead code, and which of its arguments that reads."""
    return dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))


def _constants(program):
    """The arrays that it closes over, which printing leaves out."""
    yield from (np.asarray(own).tobytes() for own in getattr(program, "consts", ()))
    for equation in program.eqns:
        for inner in jax.tree.leaves(equation.params):
            yield from _constants(inner) if hasattr(inner, "eqns") else ()


def behave_alike(one, other):
    """Whether two jobs have the same data, rhythm and batches, and run one program on the same values."""

    def setting(job):
        trial, batch_size = job.trial, job.trial.budget.batch_size
        rows = batch_size and trial.parts.optimizer.draw(
            np.random.RandomState(0), trial.problem.size, batch_size
        )
        rhythm = trial.budget, trial.period, trial.eval_every, trial.checkpoint_every, trial.width
        rhythm += (trial.keeps_best, trial.patience)
        return job.data_checksum, rhythm, np.asarray(rows).tolist(), trial.problem.facts.optimum

    def values(job):
        return [value.tolist() for value in itertools.compress(job.trial.traced, _live(traced(job.trial))[1])]

    def program(job):
        return _live(traced(job.trial))[0]

    def constants(job):
        return list(_constants(_traced(job.trial.signature, job.trial.period is not None)))

    if setting(one) != setting(other) or values(one) != values(other):
        return False
    if one.trial.signature == other.trial.signature:
        return True
    if len(program(one).eqns) != len(program(other).eqns):  # printing is slow
        return False
    texts = {re.sub("0x[0-9a-f]+", "", str(program(job))) for job in (one, other)}
    return len(texts) == 1 and constants(one) == constants(other)


def alternatives(cls, name, value):
    """By a setting's annotation: all its choices but auto, and some other values than `value`."""
    hint = typing.get_type_hints(cls)[name]
    choices, others = [], []
    for kind in (
        typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else [hint]
    ):
        origin = typing.get_origin(kind) or kind
        if origin is typing.Literal or origin is bool:
            choices += [choice for choice in typing.get_args(kind) or (False, True) if choice != "auto"]
        elif origin is int:
            others += [value + 1, 1] if type(value) is int else [2, 1]
        elif origin is float:
            others += [value / 2, value * 8, 1e-9] if type(value) in (int, float) and value else [0.01, 100.0]
        elif origin is tuple:
            others.append([*value, 3][1:] if value and isinstance(value, list) else [3])
        elif origin in (str, dict):
            others.append("nonsense" if origin is str else {"nonsense": 1})
    return choices, [other for other in others if other != value]
