"""The `schuss` command. Each command's module loads only once it is chosen, so that help is instant."""

import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from schuss.cli.arguments import parse
from schuss.cli.console import say
from schuss.cli.imports import defer_unused
from schuss.errors import DivergenceError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the one that started this process, and return its exit status."""
    if arguments is not None:
        return _run(arguments)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the process was started without it
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # drafts are removed
    # Imports make a million lasting objects. Looking through them for garbage is a fifth of a small fit.
    gc.set_threshold(200_000)
    status = _run(sys.argv[1:], own_process=True)
    gc.freeze()
    try:
        sys.stdout.flush()
    except OSError:  # or Python would try again as it ends, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def _run(arguments: Sequence[str], own_process: bool = False) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("always", UserWarning)
            options = parse(arguments)
            if own_process:
                defer_unused()
            import_module(f"schuss.cli.{options.command}").run(options)
            sys.stdout.flush()
    except SystemExit as ending:
        return int(ending.code or 0)
    except KeyboardInterrupt:
        say("Interrupted.")
        return INTERRUPTED
    except Exception as error:
        if _is_closed_pipe(error):  # the reader has all that it wants
            return 0
        if os.environ.get("SCHUSS_DEBUG"):
            raise
        status, message = _explain(error)
        say(f"error: {message}")
        return status
    return 0


def _is_closed_pipe(error: Exception) -> bool:
    as_windows_says = isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and as_windows_says)


def _show_warning(message: Any, *details: Any, **more: Any) -> None:
    say(f"warning: {message}")


def _explain(error: Exception) -> tuple[int, str]:
    """The exit status, and the words."""
    if isinstance(error, DivergenceError):
        return FAILED, str(error)
    if isinstance(error, MemoryError):
        return FAILED, "The machine ran out of memory. Set a budget, such as --memory 500MB."
    if isinstance(error, OSError):
        words = error.strerror or str(error)
        status = FAILED if error.errno in _MACHINE_FAULTS else BAD_INPUT
        return status, f"{error.filename}: {words}" if error.filename else words
    if isinstance(error, ValueError | ImportError):
        return BAD_INPUT, str(error)
    return FAILED, f"{type(error).__name__}: {error}. Set SCHUSS_DEBUG=1 to see where this happened."
