"""A comparison's results against its settings."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from schuss.aliases import Array
from schuss.lab.canvas import (
    COLOURS,
    GREY,
    add_legend,
    axes_for,
    line_style,
    literal,
    set_log_from_zero,
    set_scale,
)
from schuss.lab.grid import spelled, swept_penalty
from schuss.lab.results import TROUBLED, Comparison
from schuss.lab.traces import places_along

_MOST_WRITTEN_CELLS, _MOST_TICKS = 80, 12
_MOST_COEFFICIENT_LINES = 200


def heatmap(
    result: Comparison,
    x: str | None = None,
    y: str | None = None,
    *,
    value: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A column of the table over two settings: by default the loss, over learning rate and batch size.

    Where more settings vary, a cell shows its best run. Darker is better.
    """
    _check(result)
    usual = sorted(result._varied, key=lambda name: name not in ("learning_rate", "batch_size"))
    spare = sorted([name for name in usual if name not in (x, y)][:2], key=lambda n: n != "learning_rate")
    if len(spare) < (x is None) + (y is None):
        raise ValueError("heatmap needs a comparison in which two settings vary.")
    x = x or spare.pop(0)
    y = y or spare.pop(0)
    value = value or result._criterion
    if value not in result._figures[0] or value == "status":
        raise ValueError(f"value must be one of {', '.join(list(result._figures[0])[1:])}, not {value!r}.")
    (across, columns), (up, rows) = places_along(result, x), places_along(result, y)
    runs = np.empty((len(up), len(across)), int)
    for number in np.argsort(result._column(result._criterion), kind="stable")[::-1]:
        runs[rows[number], columns[number]] = number
    status = np.array(result._column("status"))[runs]
    cells = np.ma.masked_invalid(
        np.where(status == "diverged", np.nan, np.array(result._column(value))[runs])
    )
    norm, rising = _colour_range(cells.compressed()), value.endswith("score")
    ax = axes_for(ax, x.replace("_", " "), y.replace("_", " "), grid=False)
    ax.set_facecolor("#eeeeee")
    mesh = ax.pcolormesh(
        cells, cmap="cividis_r" if rising else "cividis", norm=norm, edgecolors="white", lw=0.5
    )
    bar = ax.figure.colorbar(mesh, ax=ax, label=value.replace("_", " "))
    if isinstance(norm, LogNorm):
        set_scale(bar.ax, "y", "log", (norm.vmin, norm.vmax))  # type: ignore[arg-type]
    for axis, texts in ((ax.xaxis, across), (ax.yaxis, up)):
        step = 1 + (len(texts) - 1) // _MOST_TICKS
        axis.set_ticks(np.arange(0.5, len(texts), step), list(map(literal, texts[::step])))
    if sum(map(len, across)) > 45:
        ax.tick_params(axis="x", labelrotation=45)
    if cells.size <= _MOST_WRITTEN_CELLS and len(across) <= 10:
        for (row, column), state in np.ndenumerate(status):
            cell, blank = cells.data[row, column], np.ma.is_masked(cells[row, column])
            lines = [] if blank else [f"{cell:.4g}"]
            lines += [state] if state in TROUBLED else []
            colour = "white" if not blank and (norm(cell) < 0.5) != rising else "black"
            size = 8.5 if len(across) <= 5 else 6
            ax.text(column + 0.5, row + 0.5, "\n".join(lines), ha="center", va="center", c=colour, size=size)
    return ax


def _colour_range(values: Array) -> Normalize:
    """A range that a few exploded runs cannot flatten."""
    if not len(values):
        return Normalize(0, 1)
    low, high = values.min(), values.max()
    if low > 0 and high > 20 * low:
        return LogNorm(low, min(high, 1e3 * np.median(values)))
    return Normalize(low, high if high > low else low + 1e-3 * (abs(low) or 1))


def coefficients(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """The regularisation path: each coefficient against the penalty that was swept. The largest are named.

    Where other settings vary too, it is the path through the best run.
    """
    penalty, paths = _penalty_paths(result)
    numbers = next((path for path in paths.values() if result.best_index in path), next(iter(paths.values())))
    numbers = [number for number in numbers if result.models[number].__sklearn_is_fitted__()]
    if not numbers:
        raise ValueError("Every run on this path diverged, so there are no coefficients to draw.")
    models, model = [result.models[number] for number in numbers], result.models[numbers[0]]
    sizes = np.max([np.abs(each.coef_).ravel() for each in models], axis=0)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_COEFFICIENT_LINES]
    values = np.array([each.coef_.ravel()[largest] for each in models])
    ax, strengths = axes_for(ax, penalty, "coefficient"), [getattr(each, penalty) for each in models]
    lines, terms, entries = ax.plot(strengths, values, color=GREY, linewidth=0.7), model.terms_, []
    for rank, (line, place) in enumerate(zip(lines[: len(COLOURS) - 1], largest, strict=False)):
        line.set(linewidth=1.6, zorder=3, **line_style(rank))
        output, term = divmod(int(place), len(terms))
        owner = model.classes_[output] if hasattr(model, "classes_") else f"target {output}"
        entries.append((line, terms[term] if len(sizes) == len(terms) else f"{terms[term]} ({owner})"))
    _finish_path(ax, result, penalty, entries)
    return ax


def validation(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """The held-out loss against the penalty that was swept, with one standard error over the folds."""
    penalty, paths = _penalty_paths(result)
    if not result._held_out:
        raise ValueError("validation needs a comparison that was given validation= or cv=.")
    ax, entries = axes_for(ax, penalty, "held-out loss"), []
    strengths, losses = (np.array(result._column(name), float) for name in (penalty, "validation_loss"))
    finite = losses[np.isfinite(losses)]
    losses[~(losses <= 100 * finite.min(initial=1e300))] = np.nan
    for rank, (label, path) in enumerate(list(paths.items())[: 2 * len(COLOURS)]):
        [line] = ax.plot(strengths[path], losses[path], marker=".", **line_style(rank))
        entries += [(line, label)] if label else []
        if (folds := len(result._outcomes[0].held_out)) > 1:
            error = np.array(result._column("validation_std"))[path] / np.sqrt(folds)
            band = losses[path] - error, losses[path] + error
            ax.fill_between(strengths[path], *band, color=line.get_color(), alpha=0.15, linewidth=0)
    _finish_path(ax, result, penalty, entries)
    return ax


def _check(result: Any) -> None:
    if not isinstance(result, Comparison):
        raise ValueError(f"This plot takes a result of schuss.compare, but was given {result!r}.")


def penalty_of(result: Comparison) -> str | None:
    """The penalty that a comparison sweeps, if any."""
    return swept_penalty({name: result._column(name) for name in result._varied})


def _penalty_paths(result: Comparison) -> tuple[str, dict[str, list[int]]]:
    """The swept penalty, and for each combination of the other settings, its runs by rising strength."""
    _check(result)
    if (penalty := penalty_of(result)) is None:
        raise ValueError("This plot needs a comparison over several values of l2 or l1.")
    paths: dict[str, list[int]] = {}
    for number in np.argsort(result._column(penalty), kind="stable").tolist():
        settings = result._outcomes[number].plan.settings
        label = ", ".join(f"{name} {spelled(settings[name])}" for name in result._varied if name != penalty)
        paths.setdefault(label, []).append(number)
    return penalty, paths


def _finish_path(ax: Axes, result: Comparison, penalty: str, entries: list[tuple[Any, str]]) -> None:
    strengths = np.array(result._column(penalty), float)
    if result._held_out and result.best_index is not None:
        mark = ax.axvline(strengths[result.best_index], color="#555555", linestyle=":", linewidth=1.2)
        entries = [*entries, (mark, "least held-out loss")]
    if strengths.min() > 0:
        set_scale(ax, "x", "log")
    else:
        set_log_from_zero(ax, strengths[strengths > 0].min(), strengths.max())
    add_legend(ax, entries)
