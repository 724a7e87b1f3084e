"""Runs the contract suite on the options that some overrides choose."""

import itertools
from collections.abc import Iterator

from learnlab._system.files import absolute, is_file_target
from learnlab.config.arguments import Arguments
from learnlab.config.composition import Specs
from learnlab.config.plain import leaves
from learnlab.errors import Refusal
from learnlab.studies import plain_loop
from learnlab.studies.contract import Finding, check
from learnlab.training.jobs import make_jobs


def findings(arguments: Arguments) -> Iterator[Finding]:
    """Run the suite on a small problem: the chosen options' `check` lists amend it, then the overrides."""
    specs, overrides = Specs(arguments, in_comparison=True), arguments.overrides
    listed = [own for key, own in leaves(specs.defaults(overrides)) if key.endswith(".check")]
    arguments = arguments._replace(overrides=[*itertools.chain(*listed), *overrides])
    chosen, overrides = specs.composed(arguments.overrides), arguments.overrides
    small = ["train.deterministic=true", *([] if chosen.value("workload") else ["train.precision=float64"])]
    small += ["dataset.limit=256"] if "limit" in chosen.config.get("dataset", ()) else []
    if chosen.value("optimizer"):
        is_batched = chosen.value("train.batch_size") != "full"
        small += ["train.steps=40", *(["train.batch_size=32"] if is_batched else [])]
    if chosen.value("model._target_") == "mlp":
        small += ["model.hidden=[16]"]
    spec, beside = specs.composed(small + overrides), None
    if is_file_target(spec.value("optimizer._target_") or ""):
        try:
            make_jobs([spec])
        except Refusal:  # some of PyTorch's optimizers take float32 alone
            spec = specs.composed([*small, "train.precision=float32", *overrides])
        own = arguments.without(*arguments.groups - {"optimizer", "seed"})
        precision = f"train.precision={spec.value('train.precision')}"
        beside = specs.composed([*plain_loop.OVERRIDES, precision, *own]).config
    return check(spec._replace(path=absolute("."), overrides=overrides), beside)
