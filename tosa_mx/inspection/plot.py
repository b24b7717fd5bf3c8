"""Draws a comparison of formats and scale rules."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tosa_mx.formats import MX
from tosa_mx.inspection.compare import FormatComparison, Tally
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg", ".pdf")
_RULE_COLOURS = ("#000000", "#999999", "#d55e00", "#0072b2", "#56b4e9", "#009e73")


def require_plottable(path: Path) -> None:
    """Check that the plot's suffix is known and matplotlib is installed, before any long work begins."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"the plot's name must end in one of {', '.join(_SUFFIXES)}, unlike {path}")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise UsageError(
            "--plot needs the plot extra: in tosa-mx's checkout, pip install '.[plot]'"
        ) from None


def write_plot(path: Path, figure: "Figure") -> None:
    with atomic_file(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=100)


def draw(comparison: FormatComparison, title: str) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6.5), layout="constrained")
    # The title holds names from the user, which the font may lack and which are not mathematics.
    figure.suptitle(f"{clip(ascii(title)[1:-1], 80)}: {comparison.summary()}", parse_math=False)
    sqnr, histogram, clipped, flushed = figure.subplots(2, 2).flat
    _bars(sqnr, comparison, "SQNR (dB)", comparison.sqnr)
    _bars(clipped, comparison, "Clipped elements (%)", lambda tally: comparison.percent(tally.clipped))
    _bars(flushed, comparison, "Flushed elements (%)", lambda tally: comparison.percent(tally.flushed))
    _histogram(histogram, comparison)
    figure.legend(*sqnr.get_legend_handles_labels(), loc="outside lower center", ncols=6, title="scale rule")
    for axes in figure.axes:
        axes.tick_params(labelsize=9)
        axes.set_axisbelow(True)
        axes.grid(axis="y", color="#e4e4e4")
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _bars(axes: "Axes", comparison: FormatComparison, title: str, measure: Callable[[Tally], float]) -> None:
    """Draw a group of bars for each format, with one bar for each rule."""
    formats, rules = comparison.formats, comparison.rules
    width = 0.84 / len(rules)
    for place, (rule, colour) in enumerate(zip(rules, _RULE_COLOURS, strict=False)):
        centres = np.arange(len(formats)) + (place - (len(rules) - 1) / 2) * width
        values = [measure(comparison.tallies[format, rule]) for format in formats]
        bars = axes.bar(centres, np.nan_to_num(values, posinf=0), width, label=rule, color=colour)
        labels = ["exact" if math.isinf(value) else "" for value in values]
        axes.bar_label(bars, labels, rotation=90, fontsize=7, padding=2)
    axes.set_xticks(range(len(formats)), [format.name for format in formats])
    axes.set_ylim(bottom=0)
    axes.set_title(title)


def _histogram(axes: "Axes", comparison: FormatComparison) -> None:
    """Draw a histogram of the scales for each format, in a row whose full height stands for all blocks."""
    formats, rule = comparison.formats[::-1], comparison.rules[0]
    for row, format in enumerate(formats):
        counts = comparison.tallies[format, rule].scale_counts
        if (used := np.flatnonzero(counts)).size:
            edges = np.arange(used[0], used[-1] + 2) - MX[format].scale.bias - 0.5
            shares = counts[used[0] : used[-1] + 1] / counts.sum()
            axes.stairs(row + shares, edges, baseline=row, fill=True, color="#444444", linewidth=1)
    axes.set_yticks(range(len(formats)), [format.name for format in formats])
    axes.set_ylim(0, len(formats))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.set_title(f"Scales of the non-zero blocks, rule {rule}")
    axes.set_xlabel("log2 of the scale")
