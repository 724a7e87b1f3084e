"""Runs the contract suite on the options that some overrides choose."""

from collections.abc import Iterator

from omegaconf import OmegaConf

from learnlab.config.arguments import Loader, compose
from learnlab.config.composition import choice, plain
from learnlab.config.defaults import resolve_defaults
from learnlab.config.plain import Request, leaves
from learnlab.files import absolute
from learnlab.studies.contract import Finding, check


def findings(loader: Loader, overrides: list[str]) -> Iterator[Finding]:
    """Run the suite on a small problem: the chosen options' `check` lists amend it, and then `overrides`."""
    chosen = compose(loader, "train", overrides)
    listed = [v for key, v in leaves(OmegaConf.to_container(chosen)) if key.endswith(".check")]
    overrides = [override for needed in listed for override in needed] + overrides
    chosen = compose(loader, "train", overrides)
    small = ["train.precision=float64", "train.deterministic=true"]
    small += ["dataset.limit=256"] if "limit" in chosen.dataset else []
    if chosen.get("optimizer"):
        small += ["train.steps=40", *(["train.batch_size=32"] if chosen.train.batch_size != "full" else [])]
    if choice(chosen, "model") == "mlp":
        small += ["model.hidden=[16]"]
    config = resolve_defaults(
        plain(compose(loader, "train", small + overrides)), overrides, in_comparison=True
    )
    return check(Request(absolute("."), config, overrides))
