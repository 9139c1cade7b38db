"""Loss, gap and score against epochs or time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from schuss.aliases import Array
from schuss.history import History
from schuss.lab.canvas import add_legend, axes_for, draw_line, padded, set_log_from_zero, set_scale
from schuss.lab.traces import Trace, legend_entries, traces_of


def loss(
    runs: Any,
    *,
    x: str = "epoch",
    xscale: str | None = None,
    yscale: str | None = None,
    validation: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The loss of each run against "epoch" or "seconds"; with `validation`, the loss on those rows.

    `runs` is a Comparison, a fitted model, a History, or a list or dict of models. A scale is "linear" or
    "log", and by default follows the range of the values. An arrow marks where a run leaves the axes.
    """

    def series(trace: Trace) -> Array:
        history = trace.history
        if validation and not len(history.validation_loss):
            raise ValueError(f"{trace.label} has no validation loss for each epoch.")
        return np.r_[np.nan, history.validation_loss] if validation else _losses(history)

    return _draw(traces_of(runs), series, "validation loss" if validation else "loss", x, xscale, yscale, ax)


def gap(
    runs: Any,
    optimum: float | None = None,
    *,
    x: str = "epoch",
    xscale: str | None = None,
    yscale: str | None = "log",
    ax: Axes | None = None,
) -> Axes:
    """How far each run's loss is above the least possible, which a Comparison knows. See `loss`."""

    def series(trace: Trace) -> Array:
        least, history = trace.optimum if optimum is None else optimum, trace.history
        if least is None:
            raise ValueError("gap needs a result of compare, or the least loss as optimum=.")
        return _losses(history) - least

    return _draw(traces_of(runs), series, "loss above the optimum", x, xscale, yscale, ax, depth=1e-9)


def score(
    runs: Any, *, x: str = "epoch", xscale: str | None = None, yscale: str = "linear", ax: Axes | None = None
) -> Axes:
    """Each run's accuracy, R² or share of deviance explained, on the training rows. See `loss`."""
    return _draw(traces_of(runs), lambda t: np.r_[np.nan, t.history.score], "score", x, xscale, yscale, ax)


def _losses(history: History) -> Array:
    """The loss at the start and after each epoch. One that overflowed to NaN is drawn as going up."""
    losses = history.loss
    return np.r_[history.start_loss, np.where(np.isnan(losses), np.inf, losses)]


def _draw(
    traces: list[Trace],
    series: Callable[[Trace], Array],
    name: str,
    x: str,
    xscale: str | None,
    yscale: str | None,
    ax: Axes | None,
    depth: float = 1e-30,
) -> Axes:
    """`series` gives a run's value at its start and after each epoch. A log axis spans at most `depth`."""
    if x not in ("epoch", "seconds"):
        raise ValueError(f"x must be 'epoch' or 'seconds', not {x!r}.")
    times = [np.arange(len(t.history) + 1) if x == "epoch" else np.r_[0, t.history.seconds] for t in traces]
    values, ends = list(map(series, traces)), [time[-1] for time in times]
    uneven = xscale is None and max(ends) > 20 * min(ends)
    first = int(xscale == "log")  # which has no place for the start
    shown = _worth_showing(traces, values, first, name == "score")
    yscale = yscale or ("log" if shown.min() > 0 and shown.max() > 20 * shown.min() else "linear")
    if yscale == "log":
        shown = shown[shown > depth * shown.max()] if shown.max() > 0 else np.ones(1)
    low, high = padded(shown, log=yscale == "log")
    # Far values are pulled in to just outside the axes, so that a line leaves them at about its true time.
    reach = padded([low, high], 0.02, log=yscale == "log")
    ax, drawn = axes_for(ax, x, name), []
    for trace, time, value in zip(traces, times, values, strict=True):
        time, value = time[first:], value[first:]
        drawn.append((draw_line(ax, time, np.clip(value, *reach), trace.look, 12), trace))
    if uneven:
        set_log_from_zero(ax, min(time[1] for time in times) or 1e-6, max(ends))
    else:
        set_scale(ax, "x", xscale or "linear")
    set_scale(ax, "y", yscale, (low, high))
    if x == "epoch" and ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True)
    for line, trace in drawn:
        if trace.named:
            _mark_exits(ax, line)
    add_legend(ax, legend_entries(drawn))
    return ax


def _mark_exits(ax: Axes, line: Any) -> None:
    """An arrow where the line first crosses the top of the axes, and one for the bottom."""
    to_axes = ax.transData + ax.transAxes.inverted()
    ax.get_xlim()  # which settles the limits
    x, y = to_axes.transform(line.get_xydata()).T
    for outside, edge, arrow in ((y > 1, 1, "^"), (y < 0, 0, "v")):
        if outside.any():
            out = int(outside.argmax())
            share = (y[out] - edge) / (y[out] - y[out - 1]) if out and np.isfinite(y[out - 1]) else 0.0
            place = to_axes.inverted().transform((x[out] - share * (x[out] - x[out - 1]), edge))
            ax.plot(
                *place, arrow, color=line.get_color(), clip_on=False, zorder=6, scalex=False, scaley=False
            )


def _worth_showing(traces: list[Trace], values: list[Array], first: int, is_score: bool) -> Array:
    """The values that the axis should span: those of the runs that did not blow up, within reason."""
    sound = [v for trace, v in zip(traces, values, strict=True) if trace.status != "diverged"]
    shown = np.concatenate([value[first:] for value in sound or values])
    if is_score:
        kept = shown >= min(-0.1, np.nanmax(shown, initial=-1e300))
    else:
        start = max(value[int(np.isnan(value[0]))] for value in sound or values)
        if len(sound) < len(values):
            shown = np.r_[shown, 1.5 * start]  # room to see a run leave
        kept = shown <= max(start * (100 if sound else 1e6), np.nanmin(shown, initial=1e300))
    kept &= np.isfinite(shown)
    return shown[kept] if kept.any() else np.ones(1)
