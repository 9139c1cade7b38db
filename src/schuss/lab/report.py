"""The plots that suit a comparison, as one figure or as an HTML report."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from schuss.atomic import write_text
from schuss.data.notes import counted
from schuss.lab import plot
from schuss.lab.canvas import SIZE
from schuss.lab.data_plots import follow_term
from schuss.lab.grid_plots import penalty_of
from schuss.lab.page import Picture, Section, page_html
from schuss.lab.results import Comparison
from schuss.parameters import is_auto

# Text stays text, so that the browser draws any alphabet.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "schuss", "text.usetex": False, "text.parse_math": True}


def _plots_for(result: Comparison) -> Iterator[Callable[..., Any]]:
    sound = [model for model in result.models if model.__sklearn_is_fitted__()]
    alike = len({(model._loss_kind, model._theta.shape) for model in sound}) == 1
    if penalty_of(result) and sound:
        if result._held_out:
            yield plot.validation
        yield plot.coefficients
    # Along a path of exact fits, each takes a step or two from the last, which shows nothing.
    if not (penalty_of(result) and all(is_auto(model.optimizer) for model in result.models)):
        yield plot.loss
        if all(len(model.history_.validation_loss) for model in result.models):
            yield partial(plot.loss, validation=True)
        if sound:
            yield from (plot.gap, partial(plot.gap, x="seconds"), plot.score)
    if len(result._varied) > 1:
        yield plot.heatmap
    block: Any = result._sample.source.whole
    if not alike or sound[0]._theta.shape[1] != block.X.shape[1] + 1:
        return
    if sound[0]._loss_kind.labelled and block.X.shape[1] == 2:
        yield plot.boundary
    elif follow_term(block, 0):
        yield plot.fit
    one_surface = len(set(result.optima)) == 1 and block.rows == result._rows
    if one_surface and np.shape(sound[0]._theta) in ((1, 2), (1, 3)):
        yield plot.path


def overview(result: Comparison) -> Figure:
    """All plots that suit a comparison, two abreast."""
    from matplotlib import pyplot

    plots = list(_plots_for(result))
    rows, columns = (len(plots) + 1) // 2, min(2, len(plots))
    figure = pyplot.figure(figsize=(columns * SIZE[0], rows * SIZE[1]), layout="constrained")
    cells = figure.add_gridspec(rows, columns)
    for number, draw in enumerate(plots):  # each part has its own margins, for its legend or colour bar
        draw(result, ax=figure.add_subfigure(cells[number]).add_subplot())
    return figure


def picture_of(figure: Figure) -> Picture:
    """A figure as an image that needs no other file."""
    image, ax = io.BytesIO(), figure.axes[0]
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(
            image, format="svg", dpi=200, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    description = f"{ax.get_ylabel()} against {ax.get_xlabel()}".replace(r"\$", "$")
    return Picture(f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}", description)


def section_of(result: Comparison, title: str = "", introduction: str = "") -> Section:
    """A comparison with all plots that suit it."""
    pictures = []
    with matplotlib.rc_context(_SVG):
        for draw in _plots_for(result):
            figure = Figure(SIZE, layout="constrained")
            draw(result, ax=figure.add_subplot())
            pictures.append(picture_of(figure))
    kinds = " and ".join(dict.fromkeys(type(model).__name__ for model in result.models))
    size = f"{counted(result._rows, 'row')} and {counted(result._sample.source.columns, 'term')}"
    summary = f"{counted(len(result), 'run')} of {kinds} on {size}."
    return Section(title, f"{introduction} {summary}".strip(), result.finding, pictures, result)


def write_report(path: str | os.PathLike[str], title: str, sections: list[Section]) -> None:
    """Write the page. If that fails, an earlier file at this path stays as it was."""
    write_text(path, page_html(title, sections))
