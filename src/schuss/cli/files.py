"""The files that a command reads and writes."""

import glob
import os
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import schuss
from schuss.atomic import check_writable
from schuss.cli.console import Display


def scan_of(options: Namespace, display: Display, **roles: Any) -> Any:
    """The command's files as a scan, with these roles for its columns."""
    names = "separator", "encoding", "decimal", "day_first", "sheet", "memory", "scheduler", "n_jobs"
    given = {name: getattr(options, name) for name in names}
    return schuss.scan(
        options.files, header=not options.no_header, progress=display.reading, **given, **roles
    )


def check_outputs(inputs: Sequence[str], *outputs: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace another file in use."""
    used = [path for given in inputs for path in (given, *glob.glob(given, recursive=True))]
    for output in filter(None, outputs):
        if output == "-":
            raise ValueError("'-' is no name for an output file. Name a file, or leave the option out.")
        if any(_is_same(output, path) for path in used):
            raise ValueError(f"{output} is also an input or another output. Name a different file.")
        check_writable(output)
        used.append(output)


def _is_same(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.isfile(one) and os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)
