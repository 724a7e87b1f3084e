"""Measurements of trained networks under noise and attack."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from harness import Tables, spread

import learnlab
from learnlab.analysis.fgsm import Fgsm
from learnlab.analysis.subject import Subject
from learnlab.data.normalization import raw_inputs


def curves(runs: list[Any], words: str) -> pd.DataFrame:
    """An analysis's curve for each run."""
    return pd.concat(
        pd.DataFrame(learnlab.evaluate(run, words.split(), quiet=True).summary["curve"]) for run in runs
    )


def expansions(runs: list[Any], examples: int, eps: float) -> pd.DataFrame:
    """The measured rise in loss, over what each expansion predicts."""
    common, parts = f"analysis=implicit_regularizer analysis.limit={examples}", []
    for run in runs:
        x = raw_inputs(Subject(run, trust=False).split("train", examples).x, np.float32)
        jacobians = jax.jit(jax.vmap(jax.jacrev(lambda image, run=run: run.predictor(image[None]))))(x)
        noise = curves([run], f"{common} analysis.transformation=noise analysis.strength=0.4")
        # A curve covers a strength and four halvings of it, so these two join up.
        fgsm = f"{common} analysis.transformation=fgsm analysis.strength="
        attack = pd.concat(curves([run], f"{fgsm}{strength}") for strength in (eps / 32, eps))
        tychonoff = noise.strength**2 / 2 * float((jacobians**2).sum()) / len(x)
        parts += [
            noise.assign(term="Tychonoff", ratio=noise.measured / tychonoff),
            noise.assign(term="with the Laplacian", ratio=noise.measured / noise.second_order),
            attack.assign(term="total variation", ratio=attack.measured / attack.first_order),
            attack.assign(term="to second order", ratio=attack.measured / attack.second_order),
        ]
    return spread(pd.concat(parts), ["term", "strength"], "ratio")


def fooled(run: Any, eps: float) -> Tables:
    """The first three test images that are classified rightly, and wrongly after FGSM."""
    subject = Subject(run, trust=False)
    split = subject.split("test", 100)
    split = split._replace(x=raw_inputs(split.x, np.float32))
    attacker = Fgsm(eps=eps, norm="linf", points=1, split="test", limit=100).attacker(subject, split)
    moved = attacker(np.arange(100), eps).x
    before, after = (subject.scores(split._replace(x=x)).argmax(axis=1) for x in (split.x, moved))
    rows = np.flatnonzero((before == split.y) & (after != before))[:3]
    pixels = np.block([[image[..., 0] for image in x[rows]] for x in (split.x, moved)])
    return {
        "pixels": pd.DataFrame(np.rint(255 * pixels).astype(int)),
        "answers": pd.DataFrame({"before": before[rows], "after": after[rows]}),
    }
