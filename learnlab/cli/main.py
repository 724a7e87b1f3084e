"""The `learnlab` command: picks the subcommand, composes its config, runs it, and sets the exit status."""

import contextlib
import importlib
import os
import re
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from learnlab._system.stopping import SIGNALS, exit_at_signals
from learnlab.errors import Interrupted, Refusal, UnmetRequirement, suggest

if TYPE_CHECKING:
    from learnlab.config.arguments import Arguments

COMMANDS = {
    "train": "Train a model; with -m, a sweep",
    "resume": "Continue a run, a sweep or a comparison: run=DIR",
    "eval": "Analyse a trained model: run=DIR analysis=NAME",
    "predict": "Apply a trained model: run=DIR input=FILE output=FILE.csv",
    "compare": "Tune methods equally, and test their differences: optimizers=[A,B], suite=NAME, plan=FILE",
    "scale": "Measure speed-ups over AdamW as the model grows: optimizers=[A] ladder=quick",
    "export": "Write a study as a suite, or a run's weights: run=DIR output=DIR name=NAME, or output=FILE",
    "report": "Draw a run, a sweep, a comparison or all outputs as one page: run=DIR",
    "runs": "List the runs under a folder, and what differs among them: [DIR] [KEY=VALUE ...]",
    "compile": "Compile a job for a GPU that need not be there, and say whether it fits: device=h100",
    "check": "Look for the usual mistakes in your code: optimizer=FILE.py, workload=FILE.py",
    "list": "Show every option of every group",
}

_COMMAND_LINES = "\n".join(f"  {name:<9}{text}" for name, text in COMMANDS.items())
HELP = f"""\
learnlab runs optimization and regularization experiments.

Usage: learnlab COMMAND [KEY=VALUE ...]

{_COMMAND_LINES}

Examples:
  learnlab train
  learnlab train optimizer=acc_sgd dataset=mnist
  learnlab train -m optimizer.c=1,2,4,8 seed=0,1,2

`learnlab COMMAND --help` shows a command's keys.
For tab completion: eval "$(learnlab -sc install=bash)"\
"""


def main() -> None:
    exit_at_signals()  # first, and so this module imports little
    from learnlab.cli.process import exit_on_refusal, take_over

    take_over()
    with exit_on_refusal():
        try:
            _dispatch(sys.argv[1:])
        except UnmetRequirement as unmet:
            print(f"learnlab: {unmet}", file=sys.stderr)
            sys.exit(3)
        except KeyboardInterrupt as stop:
            sys.exit(128 + (stop.signal if isinstance(stop, Interrupted) else 2))


def _dispatch(words: list[str]) -> None:
    if not words or words[0] in ("-h", "--help", "help"):
        return print(HELP)
    if words[0] == "--version":
        from importlib import metadata

        return print(f"learnlab {metadata.version('learnlab')}")
    if words[0] in ("-sc", "--shell-completion"):
        return _complete(words)
    command = next((word for word in words if word not in ("-m", "--multirun")), "")
    if command not in COMMANDS:
        raise Refusal(f"{command or 'That'} is not a command. {suggest(command, COMMANDS)}")
    words.remove(command)
    if command == "runs":
        return importlib.import_module("learnlab.cli.runs").run(words)
    is_one_run = command == "train" and not any(
        word.startswith("-") and "config" not in word for word in words
    )
    if is_one_run and sys.platform == "linux" and "jax" not in sys.modules:
        from learnlab.report.curves_process import start_process

        start_process()
    _run(command, words)


def _complete(words: list[str]) -> None:
    """The shell asks without a subcommand, so take that from the line being typed."""
    command = "train"
    if any(word.startswith("query=") for word in words):
        typed = re.fullmatch(r"(\S*)\s*(\S*)(\s.*)?", os.environ.get("COMP_LINE", "").lstrip(), re.DOTALL)
        assert typed
        program, command, rest = typed.groups()
        if command == "runs" and rest is not None:
            return None
        if rest is None or command not in COMMANDS:
            return print(" ".join(name for name in COMMANDS if name.startswith(command)))
        os.environ["COMP_LINE"] = program + rest
    _run(command, words)


def _run(command: str, words: list[str]) -> None:
    """Compose the command's config, and run its task. Hydra's own loop serves sweeps and --help."""
    from hydra.core.hydra_config import HydraConfig

    from learnlab._system.cache.limit import trimming_the_cache
    from learnlab.cli.process import set_environment
    from learnlab.config.arguments import explained, parse_arguments
    from learnlab.config.composition import is_multirun
    from learnlab.config.user_code import forget_edited_modules

    forget_edited_modules()
    arguments = parse_arguments(words)
    with explained(command, arguments), trimming_the_cache(), _as_one_of_the_hosts(command) as leads:
        if not leads:
            return
        if arguments.is_query:
            return _run_hydra(command, arguments)
        config = arguments.compose_command(command)
        set_environment(config)
        if command == "train" and is_multirun(config):
            return _run_hydra(command, arguments)
        HydraConfig.instance().set_config(config)
        importlib.import_module(f"learnlab.cli.{command}").task(config)


def _run_hydra(command: str, arguments: "Arguments") -> None:
    import hydra

    from learnlab._system.files import CONF
    from learnlab.cli.process import exit_on_refusal
    from learnlab.config.arguments import explained
    from learnlab.config.hydra_private import without_mode

    def task(config: Any) -> float:
        # Refused here, before Hydra adds a line of its own to the message.
        with exit_on_refusal(), explained(command, arguments):
            return importlib.import_module("learnlab.cli.train").trial_task(config)

    sys.argv[1:] = arguments.for_hydra()
    with without_mode() if arguments.multirun else contextlib.nullcontext():
        hydra.main(str(CONF), command, version_base="1.3")(task)()


@contextlib.contextmanager
def _as_one_of_the_hosts(command: str) -> Iterator[bool]:
    """Yield whether this process is to carry out the command. If not, it has served the one that did."""
    coordinator = os.environ.get("LEARNLAB_COORDINATOR")
    if not coordinator or command not in ("train", "resume", "compare", "scale"):
        yield True
        return
    from learnlab.engine import multihost
    from learnlab.training.follower import follow

    def interrupt(number: int, frame: Any) -> None:
        raise Interrupted(number)

    with multihost.joined(coordinator) as leads:
        # The leader cannot just exit: it needs the others for its checkpoint, and then dismisses them.
        for number in SIGNALS:
            signal.signal(number, interrupt if leads else signal.SIG_IGN)
        if not leads:
            follow()
        yield leads
