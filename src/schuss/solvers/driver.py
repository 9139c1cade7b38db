"""The one loop around every solver: history, early stopping, progress and the verdict."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from schuss.aliases import Array
from schuss.errors import DivergenceError
from schuss.history import MOST_RECORDED_COEFFICIENTS, History, Status
from schuss.objective import Objective

# Early stopping waits this many epochs for a better validation loss.
PATIENCE = 10


@dataclass(frozen=True)
class Verdict:
    """How a fit ended."""

    status: Status
    message: str


@dataclass(slots=True)
class Epochs:
    """What a solver did in one advance, with one entry for each epoch."""

    thetas: Array
    losses: list[float]
    errors: Array
    rates: Sequence[float] = ()


class Solver(Protocol):
    """A method that improves coefficients."""

    start: Array
    start_loss: float  # read after the first advance
    # What lets a later run go on exactly from here, if the method has more than its coefficients.
    state: Any

    @property
    def method(self) -> str:
        """The rule's name, or that of the method that is in use now."""

    def advance(self, most: int) -> Epochs:
        """Run at least one epoch, and at most this many."""

    def verdict(self, history: History, final: bool) -> Verdict | None:
        """Whether the fit should end now, and why. If `final`, it must."""


@dataclass
class Run:
    """A fit as far as it has come. `theta` is the last epoch's, or the best on the validation rows."""

    theta: Array
    history: History
    method: str
    state: Any = None


def drive(
    solver: Solver,
    objective: Objective,
    max_epochs: int,
    validation: Objective | None = None,
    *,
    earlier: Run | None = None,
    observers: Sequence[Callable[[Run], None]] = (),
    began: float | None = None,
) -> Run:
    """Advance the solver to its verdict, going on from an `earlier` part of the same fit if given.

    `began` is the `time.perf_counter()` from before the solver was set up.
    """
    run = earlier or Run(np.empty(0), History(), solver.method)
    history, verdict, recorded = run.history, None, objective.size <= MOST_RECORDED_COEFFICIENTS
    elapsed = history.series["seconds"][-1] if len(history) else 0.0
    began = (began or time.perf_counter()) - elapsed
    held_out = history.series["validation_loss"]
    best = int(np.argmin(held_out)) if held_out else 0
    while verdict is None:
        most = max_epochs - len(history)
        epochs = solver.advance(min(most, PATIENCE + 1 + best - len(history)) if validation else most)
        count, before, elapsed = len(epochs.losses), elapsed, time.perf_counter() - began
        if not len(history):
            history.start_loss, history.start = solver.start_loss, solver.start if recorded else None
        history.extend(
            loss=epochs.losses,
            score=objective.scores(epochs.errors).tolist(),
            seconds=[elapsed] if count == 1 else np.linspace(before, elapsed, count + 1)[1:].tolist(),
            learning_rate=epochs.rates,
            coefficients=epochs.thetas if recorded else (),
        )
        run.method, run.state = solver.method, solver.state
        if validation is None:
            run.theta = epochs.thetas[-1]
        else:
            for theta, loss in zip(
                epochs.thetas, validation.measure(epochs.thetas)[0].sum(axis=1), strict=True
            ):
                if not held_out or loss < held_out[best]:
                    best, run.theta = len(held_out), theta
                held_out.append(float(loss))
        exhausted = validation is not None and len(history) - best > PATIENCE
        judging = time.perf_counter()
        verdict = solver.verdict(history, len(history) >= max_epochs)
        began += time.perf_counter() - judging
        if validation and _ends_at_best(verdict, exhausted, best < len(history) - 1):
            message = f"The validation loss was least after epoch {best + 1}, so those coefficients are kept."
            verdict = Verdict("early_stopped", message)
        if verdict is None:
            for observe in observers:
                observe(run)
    history.status, history.message = verdict.status, verdict.message
    if verdict.status == "diverged":
        raise DivergenceError(verdict.message, history)
    return run


def _ends_at_best(verdict: Verdict | None, exhausted: bool, best_is_earlier: bool) -> bool:
    if verdict is None:
        return exhausted
    return verdict.status != "diverged" and (
        exhausted or (best_is_earlier and verdict.status != "max_epochs")
    )


@contextmanager
def progress_bar(max_epochs: int) -> Iterator[Callable[[Run], None]]:
    """An observer that shows the epochs and the loss on standard error."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("epoch"), MofNCompleteColumn(), BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=max_epochs)

        def show(run: Run) -> None:
            bar.update(
                task, completed=len(run.history), description=f"loss {run.history.series['loss'][-1]:.6g}"
            )

        yield show
