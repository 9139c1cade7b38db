"""Models over their data: fitted curves, and decision boundaries."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D

from schuss import block_sums
from schuss.aliases import Array
from schuss.data.blocks import Block
from schuss.data.notes import listed
from schuss.lab.canvas import COLOURS, GREY, MARKERS, add_legend, axes_for, padded
from schuss.lab.results import MOST_DRAWN_ROWS
from schuss.lab.traces import Trace, fitted, legend_entries, rows_for, target_name, traces_of

_GRID = 220
_MOST_LISTED_CLASSES = 14


def fit(
    runs: Any,
    X: Any = None,
    y: Any = None,
    *,
    term: int | str = 0,
    output: int | None = None,
    before: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Each run's prediction along one term, over the data, and with `before`, the prediction at the start.

    Terms that are functions of this one, such as x² beside x, follow it. Otherwise they stay at their
    means. Of several targets or classes, all are drawn unless `output` numbers one.
    """
    traces, block = _models_and_rows(runs, X, y)
    model = traces[0].run
    place, outputs = term_number(model.terms_, term), len(model._theta)
    if output is not None and not 0 <= output < outputs:
        raise ValueError(f"output must be from 0 to {outputs - 1}, not {output!r}.")
    block = block.take(np.argsort(_column(block, place), kind="stable"))
    x, follows = _column(block, place), follow_term(block, place)
    along = x if follows else np.linspace(x[0], x[-1], _GRID)
    chosen = range(outputs) if output is None else [output]

    def predicted(run: Any, theta: Array) -> Array:
        scores = (
            block_sums.scores(theta, block.X, None) if follows else _at_means(theta, block, {place: along})
        )
        with np.errstate(over="ignore"):
            return run._loss(run._schema).mean(scores)[chosen]

    classes = model._schema.classes
    targets = block.y if classes is None or outputs == 1 else 1.0 * (block.y == np.arange(outputs)[:, None])
    if block.offset is not None and classes is None:
        loss = model._loss(model._schema)
        with np.errstate(divide="ignore"):
            targets = loss.mean(loss.link(targets) - block.offset)
    plain = target_name(runs, y) + ("" if block.offset is None else " without its offset")
    label = plain if classes is None else "probability" if outputs > 1 else f"probability of {classes[1]}"
    ax = axes_for(ax, model.terms_[place], label)
    _note_means(ax, not follows)
    for target in targets[chosen]:
        dots = ax.scatter(x, target, s=22, color=GREY, alpha=0.6, linewidths=0, rasterized=len(x) > 300)
    entries: list[tuple[Any, str]] = [(dots, "data")]
    shown = [targets[chosen].ravel()]
    if before and (start := model.history_.start) is not None:
        shown.append((curves := predicted(model, start)).ravel())
        entries.append(
            (ax.plot(along, curves.T, color="#555555", ls=(0, (2, 2)), lw=1.2)[0], "before training")
        )
    limits, drawn = padded(np.concatenate(shown)), []
    for trace in traces:
        curves = np.clip(predicted(trace.run, trace.run._theta), *padded(limits, 100))
        lines = ax.plot(along, curves.T, **trace.style)
        if len(traces) > 1 or len(lines) == 1:
            drawn.append((lines[0], trace))
            continue
        for line, number in zip(lines, chosen, strict=True):
            line.set_color(COLOURS[number % len(COLOURS)])
            entries.append((line, f"target {number}" if classes is None else str(classes[number])))
    ax.set_ylim(limits)
    add_legend(ax, entries[:_MOST_LISTED_CLASSES] + legend_entries(drawn))
    return ax


def boundary(
    runs: Any, X: Any = None, y: Any = None, *, terms: tuple[Any, Any] = (0, 1), ax: Axes | None = None
) -> Axes:
    """Where each classifier's prediction changes, in the plane of two terms. Others stay at their means."""
    traces, block = _models_and_rows(runs, X, y)
    model = traces[0].run
    if (classes := model._schema.classes) is None:
        raise ValueError("boundary needs a classifier. For a regression, use fit.")
    places = term_pair(model.terms_, terms)
    points = [_column(block, place) for place in places]
    limits = [padded(values) for values in points]
    mesh = np.meshgrid(*(np.linspace(*ends, _GRID) for ends in limits))
    ax = axes_for(ax, model.terms_[places[0]], model.terms_[places[1]], grid=False)
    _note_means(ax, len(model.terms_) > 2)
    alone, entries, drawn = len(traces) == 1, [], []
    # With several runs the colours are theirs, and the classes differ by shape and shade.
    shades = COLOURS if alone else ("#333333", "#a8a8a8", "#707070")
    for number in np.unique(block.y[0]).astype(int):
        look: dict[str, Any] = {
            "color": shades[number % len(shades)],
            "marker": MARKERS[number % len(MARKERS)],
        }
        rows = block.y[0] == number
        dots = ax.scatter(points[0][rows], points[1][rows], s=16, lw=0, rasterized=block.rows > 300, **look)
        entries.append((dots, f"class {classes[number]}"))
    for trace in traces:
        style = {"color": "black"} if alone else trace.style
        plane = dict(zip(places, (values.ravel() for values in mesh), strict=True))
        for number, lead in _leads(trace.run._theta, block, plane):
            lead = lead.reshape(_GRID, _GRID)
            if alone:
                tint = ListedColormap([COLOURS[number % len(COLOURS)]])
                ax.contourf(*mesh, lead, [0, 2 * lead.max()], cmap=tint, alpha=0.13, zorder=0)
            if lead.min() < 0 and (number or len(classes) > 2):
                dash, width = style.get("linestyle", "-"), style.get("linewidth", 1.5)
                ax.contour(*mesh, lead, [0], colors=style["color"], linestyles=dash, linewidths=width)
        drawn.append((Line2D([], [], **style), trace))
    ax.set(xlim=limits[0], ylim=limits[1])
    add_legend(ax, entries[:_MOST_LISTED_CLASSES] + legend_entries(drawn), full=True)
    return ax


def _leads(theta: Array, block: Block, plane: dict[int, Array]) -> list[tuple[int, Array]]:
    """For each class that wins somewhere in the plane, its score less the best of the others'."""
    theta = theta if len(theta) > 1 else np.r_[np.zeros_like(theta), theta]
    scores = _at_means(theta, block, plane)
    second, best = np.partition(scores, -2, axis=0)[-2:]
    winners = np.unique(scores.argmax(axis=0)[best > second])
    return [(k, scores[k] - np.where(scores[k] == best, second, best)) for k in winners]


def _models_and_rows(runs: Any, X: Any, y: Any) -> tuple[list[Trace], Block]:
    traces = fitted(traces_of(runs))
    with rows_for(runs, traces[0].run, X, y) as dataset:
        traces[0].run._objective(dataset).refuse_bad_values()
        return traces, dataset.source.sample(MOST_DRAWN_ROWS)


def term_number(names: list[str], term: Any) -> int:
    """The place of a term that is given by its name or its number."""
    if isinstance(term, Integral) and -len(names) <= int(term) < len(names):
        return int(term) % len(names)
    if term in names:
        return names.index(term)
    raise ValueError(f"The model has no term {term!r}. Its terms are {listed(names)}.")


def term_pair(names: list[str], terms: Any) -> list[int]:
    """The places of two different terms."""
    places = [term_number(names, term) for term in terms]
    if len(places) != 2 or places[0] == places[1]:
        raise ValueError(f"terms must be two different terms, not {terms!r}.")
    return places


def _column(block: Block, place: int) -> Array:
    column = block.X[:, [place]]
    return (column.toarray() if block.sparse else column)[:, 0].astype(float)


def follow_term(block: Block, place: int) -> bool:
    """Whether all columns change smoothly along this one, as its powers do, and unlike unrelated ones."""
    if block.sparse and block.X.shape[1] > 200:
        return False
    X = (block.X.toarray() if block.sparse else block.X)[np.argsort(_column(block, place), kind="stable")]
    steps, spread = np.abs(np.diff(X, axis=0)).sum(axis=0), np.abs(X - X.mean(axis=0)).sum(axis=0)
    smooth = steps <= min(0.6, 2 / np.sqrt(len(X))) * spread
    smooth[place] = True
    return bool(smooth.all())


def _at_means(theta: Array, block: Block, moving: dict[int, Array]) -> Array:
    """The scores as some terms take these values and all others keep their means."""
    means = np.asarray(block.X.mean(axis=0), float).ravel()
    centre = block_sums.scores(theta, means[None], None)
    return centre + sum(np.outer(theta[:, place], values - means[place]) for place, values in moving.items())


def _note_means(ax: Axes, needed: bool) -> None:
    if needed:
        ax.set_title("other terms at their means", loc="right", fontsize=8.5, color="#555555")
