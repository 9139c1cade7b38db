"""The optimisers' paths over the contours of the loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from schuss.aliases import Array
from schuss.history import MOST_RECORDED_COEFFICIENTS
from schuss.lab.canvas import GREY, add_legend, axes_for, draw_line, padded
from schuss.lab.data_plots import term_pair
from schuss.lab.grid import exact_twin
from schuss.lab.running import measure
from schuss.lab.traces import Trace, fitted, legend_entries, rows_for, traces_of

_GRID = 48
_MOST_ROWS = 20_000


def path(
    runs: Any,
    X: Any = None,
    y: Any = None,
    *,
    terms: tuple[Any, Any] = (0, 1),
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each run's coefficients, epoch by epoch, over the first run's loss in the plane of two of them.

    `terms` are names or numbers; "intercept" comes last. The other coefficients stay at the optimum.
    For results of `minimize`, pass the function in place of X.
    """
    traces = traces_of(runs)
    if callable(X):
        paths = [_steps(trace) for trace in traces]
        end = min((trace.run for trace in traces), key=lambda run: np.nan_to_num(run.fun, nan=np.inf)).x
        names = [f"x[{place}]" for place in range(end.size)]

        def values(points: Array) -> Array:
            return np.array([X(point.reshape(end.shape)) for point in points], float)

        return _draw(traces, paths, names, term_pair(names, terms), end.ravel(), values, False, ax)
    model = fitted(traces)[0].run
    if not 0 <= output < len(model._theta):
        raise ValueError(f"output must be from 0 to {len(model._theta) - 1}, not {output!r}.")
    paths, names = [_epochs(trace)[:, output] for trace in traces], [*model.terms_, "intercept"]
    with rows_for(runs, model, X, y) as dataset:
        exact = exact_twin(model)._fit_dataset(dataset)
        objective = model._objective(dataset).on_sample(_MOST_ROWS)
        finite = exact.history.status != "separable"
        theta = exact.theta if finite else model._theta

        def losses(points: Array) -> Array:
            thetas = np.repeat(theta[None], len(points), axis=0)
            thetas[:, output] = points
            return measure(objective, thetas)[:, 0]

        labels = [f"coefficient of {name}" for name in names[:-1]] + names[-1:]
        return _draw(traces, paths, labels, term_pair(names, terms), theta[output], losses, finite, ax)


def _steps(trace: Trace) -> Array:
    steps = trace.run.get("path") if isinstance(trace.run, dict) else None
    if steps is None:
        raise ValueError(
            f"With a function, path needs results of minimize that have a path; {trace.label} has none."
        )
    return steps.reshape(len(steps), -1)


def _epochs(trace: Trace) -> Array:
    history = trace.history
    if not len(history.coefficients):
        raise ValueError(
            f"A path is recorded only for models of up to {MOST_RECORDED_COEFFICIENTS} coefficients."
        )
    return history.coefficients if history.start is None else np.r_[history.start[None], history.coefficients]


def _draw(
    traces: list[Trace],
    paths: list[Array],
    labels: list[str],
    places: list[int],
    centre: Array,
    values: Callable[[Array], Array],
    is_optimum: bool,
    ax: Axes | None,
) -> Axes:
    paths = [steps[:, places] for steps in paths]
    limits = _frame(traces, paths, centre[places])
    mesh = np.meshgrid(*(np.linspace(*ends, _GRID) for ends in limits))
    points = np.tile(centre.astype(float), (_GRID * _GRID, 1))
    points[:, places] = np.column_stack([each.ravel() for each in mesh])
    heights = np.ma.masked_invalid(values(points).reshape(_GRID, _GRID))
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.07, 0.97, 11) ** 2))
    ax = axes_for(ax, labels[places[0]], labels[places[1]], grid=False)
    lines = ax.contour(*mesh, heights, levels, colors=GREY, linewidths=0.7, linestyles="-")
    ax.clabel(lines, levels[1::2], fmt=lambda level: f"{level:.3g}", fontsize=7, colors="#666666")
    drawn = []
    for trace, steps in zip(traces, paths, strict=True):
        steps = steps[: 1 + np.argmax(np.r_[_far(steps, limits, 2), True])]
        drawn.append((draw_line(ax, steps[:, 0], steps[:, 1], trace.look, 60), trace))
    starts = np.array([steps[0] for steps in paths]).T
    marks = [(ax.plot(*starts, "o", color="black", markerfacecolor="white", zorder=3)[0], "start")]
    if is_optimum:
        marks.append((ax.plot(*centre[places], "*", color="black", markersize=10, zorder=3)[0], "optimum"))
    ax.set(xlim=limits[0], ylim=limits[1])
    add_legend(ax, legend_entries(drawn) + marks, full=True)
    return ax


def _frame(traces: list[Trace], paths: list[Array], centre: Array) -> list[tuple[float, float]]:
    """Limits around the starts and the optimum, and as much of the paths as leaves those in clear view."""
    anchors = np.array([centre, *(steps[0] for steps in paths)])
    sound = [steps for t, steps in zip(traces, paths, strict=True) if not t.troubled]
    points = np.concatenate([anchors, *sound])
    reach = 2 * np.ptp(anchors, axis=0).max() or np.inf
    points = points[np.abs(points - centre).max(axis=1) <= reach]
    return [padded(column, 0.25) for column in points.T]


def _far(steps: Array, limits: list[tuple[float, float]], share: float) -> Array:
    """Which steps lie so far outside the limits that the rest of the path would only cross the picture."""
    low, high = np.array([padded(ends, share) for ends in limits]).T
    return ~((steps >= low) & (steps <= high)).all(axis=1)
