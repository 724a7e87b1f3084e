"""Run every figure's script, each in a process of its own."""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gallery
from harness import add_options, output_root


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    own = argparse.ArgumentParser(add_help=False)
    for target in (parser, own):
        target.add_argument("--jobs", type=int, default=1, help="how many scripts run at once")
        target.add_argument("--publish", action="store_true", help="rewrite the gallery in docs/ afterwards")
    options, passed_on = parser.parse_args(), own.parse_known_args()[1]

    def run(script: Path) -> int:
        done = subprocess.run([sys.executable, script, *passed_on], stdout=subprocess.PIPE, text=True)
        print(done.stdout, end="", flush=True)
        return done.returncode

    with ThreadPoolExecutor(options.jobs) as pool:
        statuses = list(pool.map(run, gallery.SCRIPTS))
    if failed := [script.name for script, status in zip(gallery.SCRIPTS, statuses, strict=True) if status]:
        sys.exit(f"Failed: {', '.join(failed)}")
    if options.publish:
        gallery.publish(output_root(options))


if __name__ == "__main__":
    main()
