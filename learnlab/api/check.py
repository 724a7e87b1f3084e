"""Runs the contract suite on the options that some overrides choose."""

from collections.abc import Iterator

from omegaconf import OmegaConf

from learnlab.config.arguments import Loader, compose
from learnlab.config.composition import choice, plain
from learnlab.config.defaults import resolve_defaults
from learnlab.config.overrides import group_of
from learnlab.config.plain import Config, Request, leaves
from learnlab.errors import Refusal
from learnlab.files import absolute, is_file_target
from learnlab.studies import plain_loop
from learnlab.studies.contract import Finding, check
from learnlab.training.jobs import make_jobs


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

    def composed(words: list[str]) -> Config:
        return resolve_defaults(plain(compose(loader, "train", words)), overrides, in_comparison=True)

    config, beside = composed(small + overrides), None
    if is_file_target((config.get("optimizer") or {}).get("_target_", "")):
        try:
            make_jobs([Request(absolute("."), config, overrides)])
        except Refusal:  # some of PyTorch's optimizers take float32 alone
            config = composed([*small, "train.precision=float32", *overrides])
        own = [word for word in overrides if group_of(word) in ("optimizer", "seed")]
        beside = composed([*plain_loop.OVERRIDES, f"train.precision={config['train']['precision']}", *own])
    return check(Request(absolute("."), config, overrides), beside)
