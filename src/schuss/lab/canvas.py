"""What all plots share: axes, colours, ticks, and users' text kept as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, ScalarFormatter

SIZE = (6.0, 4.4)
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
MARKERS = "os^DvP*X"
GREY = "#b4b4b4"
_LONGEST_TEXT = 44
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def axes_for(ax: Axes | None, xlabel: str, ylabel: str, grid: bool = True) -> Axes:
    """These axes, or those of a new figure, with their labels."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=SIZE, layout="constrained").add_subplot()
    ax.set_xlabel(literal(xlabel))
    ax.set_ylabel(literal(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    if grid:
        ax.grid(color="#e8e8e8", linewidth=0.6)
        ax.set_axisbelow(True)
    return ax


def literal(text: Any) -> str:
    """Text that matplotlib draws as it is, and never as a formula. Long text loses its middle."""
    text = str(text)
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]}…{text[-_LONGEST_TEXT // 2 + 1 :]}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text).replace("$", r"\$")


def line_style(number: int) -> dict[str, Any]:
    """A colour, and once the colours run out, a dash too."""
    turn, place = divmod(number, len(COLOURS))
    return {"color": COLOURS[place], "linestyle": DASHES[turn % len(DASHES)]}


def draw_line(ax: Axes, x: Any, y: Any, style: dict[str, Any], most_dotted: int) -> Any:
    """A run's line, with a dot at each point if they are few and the run is not a grey one."""
    dotted = len(x) <= most_dotted and style["color"] != GREY
    return ax.plot(x, y, marker="." if dotted else "", markersize=5, **style)[0]


def set_scale(ax: Axes, which: str, scale: str, limits: tuple[float, float] | None = None) -> None:
    """Make the "x" or "y" axis linear or logarithmic, with plain numbers on its ticks."""
    if scale not in ("linear", "log"):
        raise ValueError(f"{which}scale must be 'linear' or 'log', not {scale!r}.")
    if limits:
        ax.set(**{f"{which}lim": limits})
    ax.set(**{f"{which}scale": scale})
    if scale == "linear":
        return
    axis = getattr(ax, f"{which}axis")
    low, high = limits or axis.get_data_interval()
    axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(_tick_texts(low, high))
    if high < 2.5 * low:
        axis.set_major_formatter(ScalarFormatter(useOffset=False))
    if high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def set_log_from_zero(ax: Axes, least: float, most: float) -> None:
    """A logarithmic x axis that also has a place for zero, just left of the `least` value above it."""
    least = 10 ** np.floor(np.log10(least))
    ax.set_xscale("symlog", linthresh=least, linscale=0.5)
    ax.xaxis.set_major_formatter(_tick_texts(least, most))
    ax.set_xlim(left=0)


def _tick_texts(low: float, high: float) -> FuncFormatter:
    """Plain numbers, or powers of ten where those would be long."""

    def text(value: float, _: Any) -> str:
        if not value or (low >= 1e-4 and high < 1e6):
            return f"{value:g}"
        digit, power = f"{value:.0e}".split("e")
        return f"{digit}·10".removeprefix("1·") + str(int(power)).translate(_RAISED)

    return FuncFormatter(text)


def padded(values: Any, share: float = 0.06, log: bool = False) -> tuple[float, float]:
    """Limits a little wider than the values."""
    low, high = (np.log if log else float)(np.min(values)), (np.log if log else float)(np.max(values))
    margin = share * (high - low) if high - low > 1e-12 * abs(high) else 0.1 * (abs(high) or 1.0)
    return (np.exp(low - margin), np.exp(high + margin)) if log else (low - margin, high + margin)


def add_legend(ax: Axes, entries: Sequence[tuple[Any, str]], full: bool = False) -> None:
    """A legend of (artist, text): inside the axes, or below them if it is long or they are `full`."""
    if not entries:
        return
    texts = [literal(text) for _, text in entries]
    place: dict[str, Any] = {"loc": "best", "framealpha": 0.85, "edgecolor": "none"}
    if full or len(entries) * (8 + max(map(len, texts))) > 100:
        columns = max(1, min(5, 84 // (8 + max(map(len, texts)))))
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "ncols": columns, "frameon": False}
    # Some versions skip a label that starts with an underscore, so the texts go in afterwards.
    legend = ax.legend([artist for artist, _ in entries], ["-"] * len(texts), fontsize=9, **place)
    for shown, text in zip(legend.get_texts(), texts, strict=True):
        shown.set_text(text)
