import itertools
import os
import socket
import sys
from pathlib import Path

import jax
import pytest

import learnlab
from learnlab.cli.process import fuse_small_loops
from learnlab.data.builtin.tfds import import_tfds, offline
from learnlab.report import curves, sweep_curves

# Compiling takes longer than running these small problems, and these flags cut it to a third. To test the
# code that users get, set XLA_FLAGS to nothing, as scripts/check_install.sh does.
HASTY = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault(
    "XLA_FLAGS", HASTY + " --xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11))
)
fuse_small_loops()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEARNLAB_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("LEARNLAB_CACHE_GB", raising=False)
        patch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
        yield


@pytest.fixture(autouse=True)
def offline_in_an_empty_folder(monkeypatch, tmp_path):
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        if host not in ("127.0.0.1", "localhost"):
            pytest.fail(f"A test tried to reach {host}.")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys, "path", list(sys.path)
    )  # outside a command, nothing takes a user's folder off it


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Train from a line of overrides, into a fresh folder. A sweep gives the list of its trials.

    It draws no pictures, which would take longer than most of these runs.
    """
    monkeypatch.setattr(curves, "plot_run", lambda *args: None)
    monkeypatch.setattr(sweep_curves, "plot_sweep", lambda *args: None)
    numbers = itertools.count()

    def run(line="", folder=None):
        folder = folder or tmp_path / f"run{next(numbers)}"
        result = learnlab.train([*line.split(), f"hydra.run.dir={folder}"], quiet=True)
        if isinstance(result, learnlab.Run):
            return result
        return [learnlab.load(folder / str(trial), trust=True) for trial in result["trial"].unique()]

    return run


@pytest.fixture(scope="module")
def tfds():
    """For tests that prepare a dataset, which TFDS would first look for in the cloud."""
    with offline():
        yield import_tfds()


@pytest.fixture
def marin():
    path = Path(os.environ.get("LEARNLAB_DATA_DIR", ""), "published/marin.csv")
    if not path.is_file():
        pytest.skip("LEARNLAB_DATA_DIR does not hold published/marin.csv")
    return path


@pytest.fixture
def mnist():
    root = os.environ.get("LEARNLAB_DATA_DIR")
    if not root or not Path(root, "mnist").is_dir():
        pytest.skip("LEARNLAB_DATA_DIR does not hold mnist/")
