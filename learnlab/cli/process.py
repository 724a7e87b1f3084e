"""What the `learnlab` command changes in its own process. The Python functions change none of it."""

import atexit
import contextlib
import gc
import io
import logging
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from learnlab.errors import Refusal

if TYPE_CHECKING:
    from omegaconf import DictConfig


def take_over() -> None:
    """Set up the streams, logging, hooks and environment."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a folder's name need not be in the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    # Python would spend half a second searching the libraries for garbage as they load, and again at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")  # before a library sets a format of its own
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises its errors instead of exiting with 1
    # JAX would claim three quarters of a GPU at once, and starve PyTorch or a launcher's jobs beside it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    fuse_small_loops()
    _report_failures_once()


def set_environment(config: "DictConfig") -> None:
    """Apply hydra.job.env_set, before JAX is imported and reads its own variables."""
    from learnlab.config.composition import choice, is_multirun
    from learnlab.config.job_settings import LOCAL_LAUNCHERS, shared_environment

    if choice(config, "hydra/launcher") in LOCAL_LAUNCHERS or not is_multirun(config):
        os.environ.update(shared_environment(config))
        fuse_small_loops()


def fuse_small_loops() -> None:
    """Have the CPU compile a loop as one kernel if a turn of it touches under 256 kB, and not just 1 kB.

    A one-example step of a linear model otherwise spends much of its time passing between kernels. XLA takes
    this setting only from the environment, before JAX's first computation in the process.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_backend_extra_options" not in flags:
        option = f"--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold={2**18}"
        os.environ["XLA_FLAGS"] = f"{flags} {option}".strip()


def _report_failures_once() -> None:
    """Besides raising a failure, Orbax logs it, and each transfer under way then prints a traceback."""
    report = sys.unraisablehook

    def unless_abandoned(failure: Any) -> None:
        if str(failure.exc_value) != "Event loop is closed":
            report(failure)

    sys.unraisablehook = unless_abandoned
    logging.getLogger("absl").addFilter(lambda record: "_SignalingThread" not in str(record.msg))


@contextlib.contextmanager
def exit_on_refusal() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        print(f"learnlab: {refusal}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # a path that cannot be used, or a full disk
        print(f"learnlab: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, PermissionError | NotADirectoryError | FileExistsError) else 1)
