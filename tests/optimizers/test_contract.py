"""What every optimizer in conf/ must do."""

import numpy as np
import pytest
import yaml
from support import assert_identical, flat, options

import learnlab
from learnlab.files import CONF


def required(name):
    content = yaml.safe_load((CONF / "optimizer" / f"{name}.yaml").read_text())
    return " ".join(content.get("optimizer", content).get("check", []))


@pytest.mark.parametrize("name", options("optimizer"))
def test_contract(train, name):
    model = "" if "model=" in required(name) else "model.hidden=[16]"
    line = f"optimizer={name} {model} dataset.limit=256 train.batch_size=32 train.precision=float64"
    line += f" {required(name)}"
    alone = train(f"{line} train.steps=40")
    assert alone.results["objective"] < 0.9 * alone.metrics["objective"][0]
    batch = 256 if alone.config.train.batch_size == "full" else 32
    assert all(alone.metrics["grad_evals"] >= batch * alone.metrics["step"])

    assert_identical(learnlab.resume(train(f"{line} train.steps=13").path, steps=40, quiet=True), alone)

    other, together = train(f"-m {line} train.steps=40 train.width=2 seed=1,0")
    assert together.record["group_size"] == 2
    np.testing.assert_allclose(flat(together.params), flat(alone.params), atol=1e-9)
    assert not np.allclose(flat(other.params), flat(alone.params))
