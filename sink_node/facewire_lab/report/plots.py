"""Plots of accuracy against a cost."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib import figure, rc_context, ticker
from matplotlib.axes import Axes
from PIL import Image

from facewire_lab.report.page import Figure, Row

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f")
INK = -1
"""As a colour: that of the text."""
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "font.size": 9.5,
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Series:
    label: str
    rows: Sequence[Row]
    x: str
    y: str
    """A fraction. Its spread is drawn where rows have one."""
    colour: int
    style: Literal["line", "published", "dots", "steps", "ring", "level"] = "line"


def plot(name: str, series: Sequence[Series], x_label: str, y_label: str) -> Figure:
    """The cost runs along a logarithmic axis. Rows that lack either value are left out."""
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # A label in a script that the font lacks is drawn as boxes; the tables spell it properly.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = figure.Figure(figsize=(7.6, 4.9), dpi=130, layout="constrained")
        axes = canvas.add_subplot(xscale="log", xlabel=x_label, ylabel=y_label)
        drawn = [(handle, one.label) for one in series if (handle := _draw_series(axes, one)) is not None]
        low, high = axes.get_xlim()
        tick_multiples = (1, 1.5, 2, 3, 4, 6, 8) if high < 12 * low else (1, 2, 5) if high < 2000 * low else (1,)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=tick_multiples, numticks=30))
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        axes.yaxis.set_major_locator(ticker.MaxNLocator(8, steps=[1, 2, 5, 10]))
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, -1), min(top, 101))
        if drawn:
            handles, labels = zip(*drawn, strict=True)
            canvas.legend(handles, labels, loc="outside lower center", ncols=2 if len(drawn) == 4 else 3, frameon=False)
        raw, packed = io.BytesIO(), io.BytesIO()
        canvas.savefig(raw, format="png")
    with Image.open(raw) as image:
        image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(packed, "PNG", optimize=True)
    return Figure(name, f"{y_label} against {x_label}", packed.getvalue())


def _draw_series(axes: Axes, series: Series) -> object:
    """Its handle for the legend, or None if it has no points."""
    rows = [row for row in series.rows if row.get(series.x) and row.get(series.y) is not None]
    if not rows:
        return None
    rows.sort(key=lambda row: row[series.x])
    x, y = [row[series.x] for row in rows], [100 * row[series.y] for row in rows]
    colour = "#1c2330" if series.colour == INK else _COLOURS[series.colour % len(_COLOURS)]
    match series.style:
        case "line":
            spreads = [100 * (row.get(f"{series.y}_sd") or 0) for row in rows]
            axes.errorbar(x, y, spreads, fmt="none", ecolor=colour, elinewidth=0.8, alpha=0.5)
            return axes.plot(x, y, "o-", color=colour, markersize=4, linewidth=1.5)[0]
        case "published":
            return axes.plot(x, y, "D", color=colour, markersize=5.5, markerfacecolor="none")[0]
        case "dots":
            return axes.plot(x, y, "o", color=colour, markersize=4, alpha=0.65, markeredgewidth=0)[0]
        case "steps":
            return axes.plot(x, y, color=colour, drawstyle="steps-post", linewidth=1.1)[0]
        case "ring":
            return axes.plot(x, y, "o", color=colour, markersize=10, markerfacecolor="none")[0]
        case "level":
            return axes.axhline(y[0], color=colour, linewidth=0.9, linestyle="--")
