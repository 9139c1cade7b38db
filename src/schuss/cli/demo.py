"""`schuss demo`."""

from argparse import Namespace
from pathlib import Path

from schuss.cli.files import check_outputs


def run(options: Namespace) -> None:
    """Run the experiments, and write their report."""
    check_outputs([], options.output)
    from schuss.lab.demo import run_demo

    run_demo(options.output and Path(options.output))
