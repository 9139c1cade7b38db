"""Whatever users pass to a plot, as a list of runs with their names and line styles."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from schuss.data.datasets import Dataset
from schuss.fitting import LinearModel
from schuss.history import History
from schuss.kernels import threads
from schuss.lab.canvas import COLOURS, DASHES, GREY, line_style
from schuss.lab.grid import distinct, names_of, spelled
from schuss.lab.results import TROUBLED, Comparison

# Of more runs, the best few are named and the others are grey.
_MOST_NAMED, _BEST_FEW, _MOST_DRAWN = 15, 6, 200


@dataclass
class Trace:
    """A run to draw. `run` is an estimator, a History, or a result of `minimize`."""

    label: str
    run: Any
    optimum: float | None = None
    style: dict[str, Any] = field(default_factory=dict)
    named: bool = True

    @property
    def history(self) -> History:
        history = self.run if isinstance(self.run, History) else getattr(self.run, "history_", None)
        if _is_minimum(self.run):
            raise ValueError("A result of minimize has no history. Draw it with plot.path(result, fun).")
        if history is None:
            raise ValueError(f"{self.label or 'The model'} has no history to draw. Fit it first.")
        return history

    @property
    def status(self) -> str:
        return self.run["ending"] if _is_minimum(self.run) else self.history.status

    @property
    def troubled(self) -> bool:
        return self.status in TROUBLED

    @property
    def look(self) -> dict[str, Any]:
        """Its style, but thin and behind the others if it swings all over the picture."""
        return self.style | {"linewidth": 0.9, "zorder": 1.8} if self.troubled and self.named else self.style

    @property
    def caption(self) -> str:
        """Its text in a legend."""
        if not self.named:
            return "other runs"
        return f"{self.label} ({self.status})" if self.troubled else self.label


def _is_minimum(run: Any) -> bool:
    return isinstance(run, Mapping) and "ending" in run and "nit" in run


def traces_of(runs: Any) -> list[Trace]:
    """The runs in a Comparison, a dict or a list, or the one run that is given."""
    if isinstance(runs, Comparison):
        return _compared(runs)
    if isinstance(runs, Mapping) and not _is_minimum(runs):
        labels, runs = list(map(str, runs)), [_engine(run) for run in runs.values()]
    else:
        runs = [_engine(run) for run in (runs if isinstance(runs, list | tuple) else [runs])]
        labels = ["run"] * len(runs)
        if runs and all(isinstance(run, LinearModel) for run in runs):
            labels = names_of(runs)
    if not runs:
        raise ValueError("There are no runs to draw.")
    return [
        Trace(label, run, None, line_style(n))
        for n, (label, run) in enumerate(zip(distinct(labels), runs, strict=True))
    ]


def _engine(run: Any) -> Any:
    run = getattr(run, "estimator", run)  # the classroom's front
    if not (isinstance(run, LinearModel | History) or _is_minimum(run)):
        raise ValueError(f"A plot takes fitted Schuss models, or a comparison, but was given {run!r}.")
    return run


def _compared(result: Comparison) -> list[Trace]:
    traces = [Trace(*each) for each in zip(result.labels, result.models, result.optima, strict=True)]
    if len(traces) > _MOST_NAMED:
        order = np.argsort(result._column(result._criterion), kind="stable")
        best, rest = sorted(order[:_BEST_FEW]), order[_BEST_FEW:]
        for place, number in enumerate(best):
            traces[number].style = line_style(place)
        rest = rest[:: 1 + len(rest) // _MOST_DRAWN]
        for number in rest:
            traces[number].style, traces[number].named = (
                {"color": GREY, "linewidth": 0.7, "zorder": 1.5},
                False,
            )
        return [traces[number] for number in (*best, *rest)]
    places = [places_along(result, name)[1] for name in result._varied]
    by_setting = len(places) == 2 and max(places[0]) < len(COLOURS) and max(places[1]) < len(DASHES)
    for number, trace in enumerate(traces):
        trace.style = line_style(number)
        if by_setting:
            trace.style = {"color": COLOURS[places[0][number]], "linestyle": DASHES[places[1][number]]}
    return traces


def places_along(result: Comparison, setting: str) -> tuple[list[str], list[int]]:
    """A setting's values as text, in the grid's order, and each run's place among them."""
    settings = result._outcomes[0].plan.settings
    if setting not in settings:
        raise ValueError(
            f"The comparison has no setting {setting!r}. It has: {', '.join(settings) or 'none'}."
        )
    values = {repr(value): value for value in result._column(setting)}
    places = {key: place for place, key in enumerate(values)}
    return list(map(spelled, values.values())), [places[repr(value)] for value in result._column(setting)]


def legend_entries(drawn: list[tuple[Any, Trace]]) -> list[tuple[Any, str]]:
    """An entry for each named run, and one for all others."""
    others = [(artist, trace.caption) for artist, trace in drawn if not trace.named]
    return [(artist, trace.caption) for artist, trace in drawn if trace.named] + others[:1]


def fitted(traces: list[Trace]) -> list[Trace]:
    """The runs that have coefficients for the same terms as the first of them."""
    sound = [t for t in traces if isinstance(t.run, LinearModel) and t.run.__sklearn_is_fitted__()]
    if not sound:
        raise ValueError("None of these runs is a fitted model: each diverged, or was never fitted.")
    if len({trace.run._theta.shape for trace in sound}) > 1:
        raise ValueError("These models have different terms or outputs, so they cannot share a plot.")
    return sound


def target_name(runs: Any, y: Any) -> str:
    """What to call the target on an axis."""
    name = runs._sample.schema.target if isinstance(runs, Comparison) else getattr(y, "name", None)
    return name if name and isinstance(name, str) else "y"


@contextmanager
def rows_for(runs: Any, model: LinearModel, X: Any, y: Any) -> Iterator[Dataset]:
    """The given rows, read as the model reads them, or else the sample that a comparison has kept."""
    with threads.using(model.n_jobs):
        if X is not None:
            with model._open(X, y, None, None, model._fitted_schema) as dataset:
                yield dataset
        elif isinstance(runs, Comparison):
            yield runs._sample
        else:
            raise ValueError("This plot needs X and y.")
