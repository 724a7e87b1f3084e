"""The modules and the `_target_`s of the first release, which tests/released/ lists, still work."""

import importlib
import pkgutil
import re
from pathlib import Path

from support import assert_identical

import learnlab
from learnlab.files import CONF
from learnlab.moved import present_target

RELEASED = Path(__file__).parent / "released"


def test_each_released_target_is_a_class_that_conf_names_now():
    named = {
        found for path in CONF.rglob("*.yaml") for found in re.findall(r"_target_: (\S+)", path.read_text())
    }
    for target in (RELEASED / "targets.txt").read_text().split():
        module, _, name = target.rpartition(".")
        assert getattr(importlib.import_module(module), name) is pkgutil.resolve_name(present_target(target))
        assert present_target(target) in named


def test_each_released_module_imports():
    for name in (RELEASED / "modules.txt").read_text().split():
        assert importlib.import_module(name).__name__ == name


def test_old_names_lead_to_the_new_objects(monkeypatch):
    import learnlab.optimizers.sgd
    from learnlab.engine.cohort import Cohort

    from learnlab.engine import group
    from learnlab.optimizers.finite_sum import VarianceReduced, base

    assert (Cohort, VarianceReduced) == (group.TrialGroup, base.VarianceReduced)
    assert learnlab.optimizers.sgd.Sgd.__module__ == "learnlab.optimizers.first_order.sgd"
    monkeypatch.setattr(group, "CHUNK_SECONDS", group.CHUNK_SECONDS)  # to have it put back
    learnlab.engine.cohort.CHUNK_SECONDS = 7
    assert group.CHUNK_SECONDS == 7


def test_a_config_with_an_old_target_is_the_same_run(train):
    line = "dataset=quadratic optimizer=sgd train.steps=3"
    old = train(f"{line} optimizer._target_=learnlab.optimizers.sgd.Sgd")
    assert_identical(train(line, old.path), learnlab.load(old.path))
    assert learnlab.load(old.path).record["seconds"] == old.record["seconds"]
