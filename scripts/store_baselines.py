"""Trains a suite's or a ladder's baselines, and stores their results beside its YAML file.

    python scripts/store_baselines.py quick
    python scripts/store_baselines.py quick --ladder
    python scripts/store_baselines.py mine --config-dir my_conf

Stop it at any time: the same command goes on from there. It trains in --folder, which it refuses if a
baseline or a workload has changed since that was begun. The stored results are replaced only at the end.
"""

import argparse
import platform
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path

import psutil

from learnlab.api import compare, scale
from learnlab.api.runner import Runner
from learnlab.config.arguments import explained, parse_arguments
from learnlab.errors import Refusal
from learnlab.files import CONF
from learnlab.studies.export import Storing
from learnlab.studies.scaling.export import LadderStoring
from learnlab.studies.stored import Provenance
from learnlab.training.recorder import environment


def hardware() -> str:
    found, cpuinfo = environment(), Path("/proc/cpuinfo")
    if found["platform"] != "cpu":
        return f"{found['devices']} {found['device']}"
    name = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text(encoding="utf-8"))
    return f"{psutil.cpu_count()} CPU cores ({name[1] if name else platform.machine()})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite")
    parser.add_argument("--ladder", action="store_true", help="the name is a ladder's")
    parser.add_argument("--seeds", type=int, help="repeats to store; by default the suite's")
    parser.add_argument("--config-dir", help="the folder that has your suite/NAME.yaml, and gets its results")
    parser.add_argument("--folder", help="where to train; by default outputs/baselines/GROUP/NAME")
    options = parser.parse_args()
    seeds = ["--seeds", str(options.seeds)] if options.seeds else []
    group, name, api, kind = (
        ("ladder", "scale", scale, LadderStoring)
        if options.ladder
        else ("suite", "compare", compare, Storing)
    )
    words = [f"{group}={options.suite}", "retrain=true"]
    words += [f"hydra.run.dir={options.folder or f'outputs/baselines/{group}/{options.suite}'}"]
    words += [f"seeds={options.seeds}"] if options.seeds else []
    words += ["--config-dir", options.config_dir] if options.config_dir else []
    arguments = parse_arguments(words)
    with explained(name, arguments):
        config = arguments.compose(name, arguments.overrides)
    comparison = api.planned(config)
    storing = kind(comparison)
    api.complete(comparison, Runner(config=config))
    place = (arguments.user_conf or CONF) / group / options.suite
    ladder = ["--ladder"] if options.ladder else []
    command = shlex.join(["python", "scripts/store_baselines.py", options.suite, *ladder, *seeds])
    versions = environment()["versions"] | {"scipy": metadata.version("scipy")}
    storing.write(place, Provenance(command=command, hardware=hardware(), versions=versions))
    print(f"Stored results: {place}")


if __name__ == "__main__":
    try:
        main()
    except Refusal as refusal:
        sys.exit(str(refusal))
    except KeyboardInterrupt:
        sys.exit("Give the same command again to go on, and to store the results.")
