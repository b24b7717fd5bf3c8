"""Draws the SQNR of each value along the graph."""

import math
from typing import TYPE_CHECKING

import numpy as np

from tosa_mx.comparing.report import Comparison, Row
from tosa_mx.support.diagnostics import clip

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADROOM = 40  # The plot ends this many decibels above the median, so that no outlier flattens it.
_GREY, _BLUE, _ORANGE = "#777777", "#0072b2", "#d55e00"


def draw(comparison: Comparison, title: str) -> "Figure":
    """Plot the SQNR of each float value that is not exact, and name the ones that matter most."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.set_title(f"{_plain(title)}\n{comparison.summary()}", parse_math=False, fontsize=11)
    axes.set(xlabel="float values that are not equal, in the order of execution", ylabel="SQNR (dB)")
    axes.grid(axis="y", color="#e4e4e4")
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    rows = [row for row in comparison.values if row.sqnr_db is not None and row.sqnr_db < math.inf]
    if not rows:
        axes.text(0.5, 0.5, "no float value differs", ha="center", transform=axes.transAxes)
        return figure
    heights = np.array([row.sqnr_db for row in rows])
    finite = heights[np.isfinite(heights)] if np.isfinite(heights).any() else np.zeros(1)
    top = np.median(finite) + _HEADROOM
    is_drawn = heights <= top
    heights = np.maximum(heights, finite.min() - 10)  # for minus infinity

    def mark(label: str, chosen: list[Row], marker: str, colour: str) -> list[int]:
        identities = set(map(id, chosen))
        places = [at for at, row in enumerate(rows) if id(row) in identities]
        if places:
            axes.plot(
                places, np.minimum(heights[places], top), marker, color=colour, label=label, markersize=5
            )
        return places

    axes.plot(np.flatnonzero(is_drawn), heights[is_drawn], ".-", color=_GREY, linewidth=0.8, markersize=2)
    mark("changed operator", [row for row in rows if row.is_changed], "o", _BLUE)
    mark("output", [row for row in rows if row.is_output], "s", "#000000")
    if comparison.of_models:
        named = mark("loses most by itself", comparison.worst_layers(), "o", _ORANGE)
    else:
        named = mark("fails", [row for row in rows if row.passed is False], "X", _ORANGE)[:3]
    for at in named:
        axes.annotate(
            _plain(clip(rows[at].name, 30)),
            (at, min(heights[at], top)),
            (0, -14),
            textcoords="offset points",
            ha="center",
            color=_ORANGE,
            parse_math=False,
        )
    axes.margins(y=0.1)
    if hidden := np.count_nonzero(~is_drawn):
        axes.set_xlabel(f"{axes.get_xlabel()} ({hidden} above {top:.0f} dB are left out)")
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _plain(text: str) -> str:
    """Return the text in ASCII, as the font may lack the characters of a user's names."""
    return clip(ascii(text)[1:-1], 100)
