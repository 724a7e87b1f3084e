"""Each pair of options works or is refused with a reason, and no setting is ignored in silence.

The options come from conf/. The tests marked slow take the same ideas further: `pytest -m slow`.
"""

import dataclasses
import functools
import itertools
import pydoc
import re

import numpy as np
import pytest
from omegaconf import OmegaConf
from pairings import (
    GROUPS,
    SMALL,
    STEPPING,
    Design,
    alternatives,
    behave_alike,
    compose,
    dataset_kinds,
    job_of,
    option,
    pairs_in,
    spec_of,
    spelled,
    traced,
    write_samples,
)
from support import options

import learnlab
from learnlab.api import evaluate as eval_api
from learnlab.config.components import Train
from learnlab.data.builtin.fineweb import Fineweb
from learnlab.data.builtin.novels import EnglishNovels
from learnlab.data.builtin.official import OfficialDataset
from learnlab.data.builtin.shakespeare import TinyShakespeare
from learnlab.data.builtin.tfds import Prepared
from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.data.tokens.documents import Text
from learnlab.errors import Refusal
from learnlab.settings import ANNOTATIONS
from learnlab.studies.store.probes import evaluations
from learnlab.training.jobs import make_jobs

pytestmark = pytest.mark.long

SMALL_ANALYSIS = {
    "limit": 16,
    "points": 5,
    "samples": 16,
    "selection": 4,
    "steps": 2,
    "step": 0.05,  # so short that where a run starts matters
    "sign_steps": 2,
    "queries": 20,
    "sign_examples": 16,
}
LAUNCHING = ("per_job",)  # only a launcher reads it; see cli/test_launchers.py
# These act only on data that calls for them; see test_documents, test_tables and test_first_command.
WHERE_NEEDED = ("field", "no_label", "date_order", "scale_target", "limit_lr")
WHERE_NEEDED += ("find_copies", "skip_padding", "end_of_document")  # see test_copies and test_padding
DEBUGGING = ("debug",)  # it changes how the same program is run; see runs/test_debugging.py
FROM_THE_HUB = ("tokenizer", "pretrained", "source")  # any other value would be looked for there
OF_NETWORKS = [name for name in options("analysis") if name != "pac_bayes"]  # see analysis/test_pac_bayes.py
NO_ANALYSIS = {("dataset", "quadratic"), ("model", "kmeans"), ("model", "pca")}  # they predict no labels


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Datasets that would need a download read a few random images instead. Each is loaded once."""
    pixels = np.random.RandomState(0).randint(256, size=(80, 6, 6, 1), dtype=np.uint8)
    stored = Stored(
        Split(pixels[:60], np.arange(60) % 3), Split(pixels[60:], np.arange(20) % 3), pixel_max=255
    )
    with pytest.MonkeyPatch.context() as patch:
        for cls in (OfficialDataset, Prepared):
            patch.setattr(cls, "read", lambda self: stored)
        patch.setattr(Dataset, "load", functools.cache(Dataset.load))
        folder = tmp_path_factory.mktemp("samples")
        for cls in (TinyShakespeare, EnglishNovels):
            patch.setattr(cls, "text", lambda self: Text([folder / "corpus.txt"]))
        patch.setattr(
            Fineweb, "sequences", lambda self: [np.arange(n) % 16 for n in (100 * self.shards, 40, 40)]
        )
        yield write_samples(folder)


@pytest.fixture(scope="module")
def design(samples):
    return Design(dataset_kinds(samples, fine=False))


@pytest.fixture
def silent_keys(caplog):
    """The keys under `prefix` that can be changed with no effect, no refusal and no warning."""

    def attempt(words, key, value):
        caplog.clear()
        try:
            job = job_of([*words, f"{key}={spelled(value)}"])
        except Refusal:
            return "refused"
        return "warned" if f"{key} has no effect" in caplog.text else job

    def is_silent(words, key, choices, others):
        jobs = [job for value in choices if not isinstance(job := attempt(words, key, value), str)]
        if any(behave_alike(*pair) for pair in itertools.combinations(jobs, 2)):
            return True
        base, alike, refused = job_of(words), False, False
        for value in others:
            if (job := attempt(words, key, value)) == "refused":
                refused = True
            elif job == "warned" or not behave_alike(job, base):
                return False
            else:
                alike = True
        return alike and not (refused and key.startswith("dataset."))  # a reader's limits act by refusing

    def find(words, groups, wanted=lambda choices, others: True):
        return [
            f"{key} in {' '.join(words)}"
            for key, values in settings(words, groups).items()
            if wanted(*values) and is_silent(words, key, *values)
        ]

    return find


def settings(words, groups):
    """The alternatives for each key that these groups have."""
    config = compose(words)[0]
    nodes = {group: config.get(group) for group in groups if group != "regularizer"}
    if "regularizer" in groups:
        nodes |= {f"regularizer.{name}": node for name, node in config["regularizer"].items()}
    found = {}
    for prefix, node in nodes.items():
        cls = node and (Train if prefix == "train" else pydoc.locate(node["_target_"]))
        # Nothing reads TFDS here; its own keys are tested beside its reader.
        common = {field.name for field in dataclasses.fields(Dataset)}
        names = [name for name in node or () if cls is not Prepared or name in common]
        found |= {
            f"{prefix}.{n}": alternatives(cls, n, node[n])
            for n in names
            if n not in ANNOTATIONS + LAUNCHING + WHERE_NEEDED + DEBUGGING + FROM_THE_HUB
        }
    return found


def is_real(choices, others):
    """Such a setting is traced, so trying another value needs no new program."""
    return not choices and all(type(value) is float for value in others)


def assert_traces(words):
    try:
        traced(job_of(words).trial)
    except Exception as crash:
        crash.add_note(" ".join(words))
        raise


@pytest.mark.slow
def test_every_pair_is_refused_or_traces(design):
    covered = set().union(*(pairs_in(row.choices) for row in design.rows))
    assert covered == set(design.pairs) - design.refused.keys()
    assert set().union(*covered) == set().union(*design.pairs)  # no option is refused everywhere
    for row in design.rows:
        assert_traces(row.words)


@pytest.mark.parametrize("seed", range(4))
def test_a_seeded_sample_of_pairings_trains_or_is_refused(design, seed):
    rng, trained = np.random.RandomState(seed), 0
    for _ in range(100):
        groups = ["dataset", *rng.choice(GROUPS[:-1], 3, replace=False)]
        row = design.row({(str(group), str(rng.choice(design.options[group]))) for group in groups})
        if row and trained < 5:
            job, trained = job_of(row.words), trained + 1
            assert np.isfinite(next(evaluations(job))["objective"]), row.words
    assert trained == 5


@pytest.mark.long
def test_a_refusal_is_charged_to_the_pair_that_causes_it(design):
    pair = frozenset({("optimizer", "sdca"), ("regularizer", "dropout")})
    assert any("Dropout changes it" in reason for reason in design.refused[pair])
    for other in (("model", "cnn"), ("regularizer", "l2"), ("dataset", "regression table")):
        assert frozenset({("optimizer", "sdca"), other}) not in design.refused


@pytest.mark.parametrize("group", [group for group in GROUPS if group != "dataset"])
@pytest.mark.slow
def test_no_setting_of_an_option_is_silent(design, silent_keys, group):
    rows = [design.row({(group, name)}) for name in options(group)]
    assert [key for row in rows for key in silent_keys(row.words, [group])] == []


@pytest.mark.slow
def test_no_setting_of_a_dataset_is_silent(samples, silent_keys):
    lines = [
        [f"dataset={name}", *samples.get(name, ()), "optimizer=sgd", "model.hidden=[]"]
        for name in options("dataset")
    ]
    assert [key for words in lines for key in silent_keys(words, ["dataset"])] == []


@pytest.mark.parametrize("line", ["model=linear regularizer=l2", "model=pca", "dataset=quadratic"])
def test_no_setting_of_train_is_silent(samples, silent_keys, line):
    assert silent_keys(line.split(), ["train"]) == []


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("model=linear regularizer=dropout regularizer.dropout.rate=0.4", "regularizer.dropout.rate"),
        ("model.hidden=[] regularizer=dropout regularizer.dropout.input_rate=0", "regularizer"),
        ("model=linear regularizer=dropout regularizer.dropout.rate=0", None),
        ("model=linear regularizer=dropout", None),
        (
            "model=cnn model.hidden=[] model.activation=tanh regularizer=dropout "
            "regularizer.dropout.rate=0.5",
            None,
        ),
        ("model.hidden=[] model.activation=tanh", "model.activation"),
        (
            "optimizer=adaboost dataset.positive=[0] train.steps=256 model.hidden=[] model.activation=tanh",
            "model.activation",
        ),
        ("optimizer=muon dataset=quadratic optimizer.lr=0.1", "optimizer.lr"),
        ("model=kmeans dataset.positive=[0]", "dataset.positive"),
        ("model=svm train.epochs=3", "train.epochs"),
        ("model=svm train.optimum=true", "train.optimum"),
        ("model=kernel_ridge model.centres=48 model.tolerance=0.1", "model.tolerance"),
        ("model=kernel_ridge model.kernel=polynomial model.degree=2 model.tolerance=0.1", None),
        ("model=naive_bayes dataset.normalize=unit_norm", "dataset.normalize"),
        ("model=naive_bayes dataset.normalize=none", None),
        (
            "optimizer=saga optimizer.lr=0.1 train.batch_size=full optimizer.sampling=independent",
            "optimizer.sampling",
        ),
        ("optimizer=selfieboost optimizer.round_steps=20 optimizer.accept=lecture", "optimizer.accept"),
        ("dataset=quadratic dataset.eigenvalues=[1,2] dataset.dim=5", "dataset.dim"),
        ("model=cnn model.channels=[] model.pool=max", "model.pool"),
        ("train.shard=trials train.width=2", "train.shard"),
    ],
)
def test_a_typed_setting_that_has_no_effect_is_named_once(samples, caplog, line, key):
    make_jobs([spec_of(line.split())] * 2, warn=True)
    shrunk = {name for name in SMALL | STEPPING if name not in line}  # `compose` sets these
    named = [name for name in re.findall(r"(\S+) has no effect", caplog.text) if name not in shrunk]
    assert named == [key] * bool(key)


def test_a_setting_in_the_users_yaml_is_named_and_those_in_ours_are_not(train, caplog, tmp_path):
    (tmp_path / "mine" / "experiment").mkdir(parents=True)
    (tmp_path / "mine" / "experiment" / "long.yaml").write_text(
        "# @package _global_\ntrain: {epochs: 77, steps: 2, width: 3}\n"
    )
    run = train("dataset=quadratic dataset.eigenvalues=[1,2] experiment=long --config-dir mine")
    learnlab.resume(run.path, steps=4, quiet=True)  # nothing is said twice
    assert re.findall(r"(\S+) has no effect", caplog.text) == ["train.epochs", "train.width"]


@pytest.mark.parametrize(("more", "keys"), [([], []), (["grad_evals=4"], ["train.epochs"])])
def test_a_comparison_warns_of_epochs_only_if_they_do_not_set_its_length(caplog, more, keys):
    line = "optimizers=[sgd,gd] dataset=quadratic train.epochs=4 budget=1 tuning_seeds=1 seeds=2"
    learnlab.compare([*line.split(), *more], quiet=True)
    assert re.findall(r"(\S+) has no effect", caplog.text) == keys


def test_training_and_analysis_warn_and_go_on(train, caplog, monkeypatch):
    monkeypatch.setattr(eval_api, "draw", lambda *args: None)
    overrides = compose(["model=naive_bayes", "train.epochs=3"])[1]
    run = train(" ".join(overrides))
    assert run.status == "finished"
    assert OmegaConf.to_container(run.config) == spec_of(overrides).config
    warnings = [
        learnlab.evaluate(run, ["analysis.split=train", f"analysis.delta={delta}"], quiet=True).summary[
            "warnings"
        ]
        for delta in (0.05, 0.1)
    ]
    assert [[text.partition(":")[0] for text in each] for each in warnings] == [
        [],
        ["analysis.delta has no effect"],
    ]
    assert caplog.text.count("train.epochs has no effect") == 1


@pytest.mark.slow
def test_no_real_valued_setting_is_silent_in_any_pair(design, silent_keys):
    groups = [group for group in GROUPS if group != "dataset"]
    assert [key for row in design.rows for key in silent_keys(row.words, groups, is_real)] == []


@pytest.mark.slow
def test_no_third_option_makes_a_refused_pair_run(design):
    for pair in design.refused:
        data = set() if "dataset" in dict(pair) else {("dataset", "binary images")}
        for group in set(GROUPS) - {"dataset", *dict(pair)}:
            for name in options(group):
                if not any(frozenset({(group, name), one}) in design.refused for one in pair):
                    assert not design.row(pair | data | {(group, name)})


@pytest.mark.slow
def test_every_pair_traces_on_finer_kinds_of_data_at_other_precisions_and_batch_sizes(samples):
    design = Design(dataset_kinds(samples, fine=True))
    precisions = itertools.cycle(["bfloat16", "float64"])
    sizes = itertools.cycle(["1", "full", "7"])
    for row, precision, size in zip(design.rows, precisions, sizes, strict=False):
        varied = (
            *row.words,
            f"train.precision={precision}",
            "train.optimum=auto",
            f"train.batch_size={size}",
        )
        words = next(words for words in (varied, varied[:-1], row.words) if not design.reason(words))
        try:
            assert_traces(words)
        except Refusal:  # tracing is the last check before a folder is made
            assert_traces(row.words)


@pytest.mark.long
@pytest.mark.parametrize(
    ("group", "names"),
    [
        *((group, sorted({*options(group)} - {"llama"})) for group in ("optimizer", "regularizer", "model")),
        pytest.param("model", ["llama"], marks=pytest.mark.slow),  # hundreds of programs
    ],
    ids=["optimizer", "regularizer", "model", "llama"],
)
def test_no_setting_is_silent_beside_another_choice_of_its_option_or_on_other_data(
    design, silent_keys, group, names
):
    lines = []
    for name in names:
        words = design.row({(group, name)}).words
        for key, (choices, _) in settings(words, [group]).items():
            lines += [(*words, f"{key}={spelled(choice)}") for choice in choices]
        rows = (design.row({(group, name), ("dataset", kind)}) for kind in ("regression table", "quadratic"))
        lines += [row.words for row in rows if row]
    assert [key for words in lines if not design.reason(words) for key in silent_keys(words, [group])] == []


@pytest.fixture
def analyse(train, monkeypatch):
    """Train on a row's words, once, and run a small analysis. A refusal, as of a failed run, gives None."""
    monkeypatch.setattr(eval_api, "draw", lambda *args: None)

    @functools.cache
    def trained(words):
        overrides = compose(words)[1]
        run = train(" ".join(overrides))
        assert OmegaConf.to_container(run.config) == spec_of(overrides).config, words
        return run

    def run(words, name, **changes):
        node = option("analysis", name)[0]["analysis"]
        node = node | {key: value for key, value in SMALL_ANALYSIS.items() if key in node} | changes
        stored = trained(words)
        try:
            return eval_api.evaluate_folder(
                {"run": str(stored.path), "analysis": node, "output": None, "trust": False}, quiet=True
            )
        except Refusal:
            return None
        except Exception as crash:
            crash.add_note(f"{' '.join(words)} analysis={name} {changes}")
            raise

    return run


@pytest.mark.slow
def test_every_analysis_runs_or_is_refused_with_every_option(design, analyse):
    """Only a finished analysis covers a row's options. The rest are tried again, each by itself."""
    everything = sorted(set().union(*design.pairs))
    waiting, done = set(everything), set()

    def run(row, names):
        done.update((choice, name) for name in names if analyse(row.words, name) for choice in row.choices)

    while waiting:
        row = max(design.rows, key=lambda row: len(row.choices & waiting))
        waiting -= row.choices
        run(row, OF_NETWORKS)
    for choice, name in itertools.product(everything, OF_NETWORKS):
        if (choice, name) not in done:
            run(design.row({choice}), [name])
    assert {name for _, name in done} == set(OF_NETWORKS)
    assert {choice for choice, _ in done} >= set(everything) - NO_ANALYSIS
    refused = set(itertools.product(everything, OF_NETWORKS)) - done
    by_training = {
        (chosen, name)
        for (group, chosen), name in refused
        if group not in ("dataset", "model") and name != "sample"  # which needs a text
    }
    # These two end with input gradients that vanish, which a gradient attack refuses.
    assert by_training <= set(itertools.product(("adaboost", "catalyst"), ("fgsm", "pgd")))


@pytest.mark.long
@pytest.mark.parametrize(
    "line", ["optimizer=adam optimizer.lr=0.03", "model=svm dataset.positive=[0,1,2,3,4]"]
)
def test_no_setting_of_an_analysis_is_silent(samples, analyse, line):
    words, silent = tuple(line.split()), []

    def findings(evaluation):
        return {k: v for k, v in evaluation.summary.items() if k != "settings"}, evaluation.examples.to_csv()

    accepted = {name: base for name in OF_NETWORKS if (base := analyse(words, name))}
    assert accepted
    for name, base in accepted.items():
        cls = pydoc.locate(option("analysis", name)[0]["analysis"]["_target_"])
        for key, value in base.summary["settings"].items():
            choices, others = alternatives(cls, key, value)
            others = [value[:1]] if isinstance(value, list) else [c for c in choices if c != value] + others
            results = (analyse(words, name, **{key: other}) for other in others)
            if all(
                result
                and findings(result) == findings(base)
                and f"analysis.{key} has" not in str(result.summary)
                for result in results
            ):
                silent.append(f"{name} {key}")
    # The Square attack changes a result only where the gradients miss something; see
    # analysis/test_autoattack.py.
    assert set(silent) <= {"autoattack queries", "autoattack seed"}
