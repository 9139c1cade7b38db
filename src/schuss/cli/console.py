"""All that goes to standard error: notes, and progress on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from schuss.terminal import printable


def say(text: str) -> None:
    """One line on standard error, with no control codes."""
    with suppress(OSError):  # nobody is listening
        print(printable(text), file=sys.stderr, flush=True)


class Display:
    """One line that tells what is going on, and how far it has come. Without a `bar` it shows nothing."""

    def __init__(self, bar: Any = None) -> None:
        self._bar, self._counting = bar, False
        self._task = bar and bar.add_task("starting", total=None)

    def show(self, doing: str, done: float = 0, total: float | None = None) -> None:
        """Name the work in hand, with its share if the `total` is known."""
        if self._bar is None:
            return
        if self._counting and not total:  # Rich cannot forget a total
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(doing, total=None)
        self._counting = bool(total)
        self._bar.update(self._task, description=doing, completed=done, total=total or None)

    def reading(self, done: int, total: int) -> None:
        """A scan's `progress`."""
        if done < total:
            self.show("reading", done, total)
        else:
            self.show("working")


@contextmanager
def display(wanted: bool) -> Iterator[Display]:
    """A display that is live if standard error is a terminal, and leaves no trace."""
    if not (wanted and sys.stderr.isatty()):
        yield Display()
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(20),
        progress.TextColumn("{task.description}", markup=False),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(file=sys.stderr, highlight=False)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield Display(bar)
