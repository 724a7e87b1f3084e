"""The Python functions leave their caller's process as they found it."""

import subprocess
import sys

import pytest
from support import OWN, TINY_MODEL, write_words

SCRIPT = f"""
import logging, os, signal, sys, warnings
import jax, matplotlib, orbax.checkpoint
from tensorflow_datasets.core import visibility
from tensorflow_datasets.core.utils import gcs_utils

def settings():
    return {{
        "hooks": (warnings.showwarning, sys.unraisablehook, sys.excepthook, list(sys.meta_path)),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "logging": (list(logging.root.handlers), list(logging.getLogger("absl").filters)),
        "environment": dict(os.environ),
        "path": list(sys.path),
        "jax": dict(jax.config.values),
        "tfds": (gcs_utils._is_gcs_disabled, visibility.get_availables()),
        "matplotlib": {{name: matplotlib.rcParams[name] for name in ("font.family", "axes.grid")}},
    }}

import sklearn.datasets, flax.nnx, optax
before = settings()
import learnlab
from learnlab.data.builtin.mnist import Mnist
Mnist().url_infos()
run = learnlab.train("{OWN} dataset=arrays model=linear train.steps=2".split(), quiet=True)
learnlab.resume(run.path, steps=3, trust=True, quiet=True).predict([[0] * 64])
learnlab.evaluate(run, ["analysis.split=train"], trust=True, quiet=True)
after = settings()
for name in before:
    if name == "jax":  # a library may define new settings as it is imported
        after[name] = {{key: after[name][key] for key in before[name]}}
    assert after[name] == before[name], (name, before[name], after[name])
"""


@pytest.mark.long
def test_nothing_is_left_changed(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=0")
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.long
def test_a_language_models_run_imports_nothing_of_the_lectures():
    write_words("words.txt")
    line = f"dataset=corpus dataset.path=words.txt model=llama optimizer=adamw train.steps=2 {TINY_MODEL}"
    code = f"import sys, learnlab; learnlab.train({line.split()}, quiet=True); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "learnlab.models.llama" in modules
    assert "learnlab.lectures" not in modules and "learnlab.theory" not in modules
