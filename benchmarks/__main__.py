"""Run all benchmarks, or the named ones, each in a process of its own."""

import argparse
import os
import subprocess
import sys

NAMES = ("race", "passes", "epochs", "interfaces", "experiments", "commands", "startup", "large")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument(
    "--data", help="a folder of LIBSVM files, and CSV files with the target last, for the race"
)
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"there is no benchmark {unknown.pop()!r}; choose from {', '.join(NAMES)}")

# A BLAS that is pinned to an old processor would hold the peers back.
environment = {
    name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}
failed = False
for name in arguments.names or NAMES:
    print(f"\n## {name}\n", flush=True)
    options = ["--data", arguments.data] if name == "race" and arguments.data else []
    failed |= (
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options], env=environment).returncode
        != 0
    )
sys.exit(failed)
