"""Measures how much each format and scale rule loses, summed over any number of tensors."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tosa_mx.formats import F32, F64, MX, NumberFormat
from tosa_mx.inspection import losses
from tosa_mx.inspection.listing import Item, some_names, why_left_out, with_blocks
from tosa_mx.inspection.rows import as_floats
from tosa_mx.numerics import (
    NAN_SCALE,
    SCALE_RULES,
    Array,
    Tensor,
    as_rows,
    cast,
    real_values,
    scale_bytes,
    slices,
)
from tosa_mx.support.diagnostics import counted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.table import render_table

_PIECE_BLOCKS = 1 << 11
_SMALL_BLOCKS = 1 << 5  # Tensors up to this size are measured many at a time.


@dataclass
class Tally:
    """The running totals of one format under one rule."""

    noise: float = 0  # the sum of squared errors
    clipped: int = 0
    flushed: int = 0
    other_scales: int = 0  # blocks whose scale is not the `tosa` rule's
    scale_counts: Array = field(default_factory=lambda: np.zeros(NAN_SCALE, np.int64))  # of non-zero blocks


class FormatComparison:
    def __init__(self, formats: Sequence[NumberFormat], rules: Sequence[str]) -> None:
        self.formats, self.rules = formats, rules
        (self.block_size,) = {MX[format].size for format in formats}  # they are compared block by block
        self.tallies = {(format, rule): Tally() for format in formats for rule in rules}
        self.signal = 0.0  # the sum of squared inputs
        self.tensors = self.blocks = self.blocks_left_out = 0

    def add(self, *tensors: Tensor, on_piece: Callable[[], object] = lambda: None) -> None:
        """Add tensors of whole blocks to the totals. A block-scaled tensor is decoded first."""
        self.tensors += len(tensors)
        rows, *more = (as_rows(tensor, self.block_size) for tensor in tensors)
        if more:
            rows = Tensor(F64, np.concatenate([real_values(each) for each in (rows, *more)]))
        for some in slices(rows.shape[0], _PIECE_BLOCKS):
            on_piece()
            self._add_piece(as_floats(rows.part(some)))

    def sqnr(self, tally: Tally) -> float:
        """Return the SQNR in decibels. It is infinite if nothing was lost, and NaN if all inputs are 0."""
        if not self.signal:
            return math.nan
        return 10 * (math.log10(self.signal) - math.log10(tally.noise)) if tally.noise else math.inf

    def percent(self, elements: int) -> float:
        return 100 * elements / (self.blocks * self.block_size)

    def summary(self) -> str:
        return f"{counted(self.tensors, 'tensor')}, {counted(self.blocks, 'block')} of {self.block_size}"

    def __str__(self) -> str:
        rows = [["format", "rule", "SQNR dB", "clipped", "flushed", "other scale"]]
        for (format, rule), tally in self.tallies.items():
            sqnr = self.sqnr(tally)
            decibels = (
                "-" if math.isnan(sqnr) else "exact" if not (tally.noise or tally.flushed) else f"{sqnr:.2f}"
            )
            counts = (tally.clipped, tally.flushed, tally.other_scales * self.block_size)
            rows.append([format.name, rule, decibels, *(_share(self.percent(count)) for count in counts)])
        return f"{self.summary()}\n\n{render_table(rows, '<<>>>>')}"

    def _add_piece(self, piece: Tensor) -> None:
        inputs = real_values(piece)
        with np.errstate(invalid="ignore"):
            maxima = np.abs(inputs).max(axis=1)
        # One NaN would swallow every total, and the square of a huge f64 would overflow.
        usable = maxima <= F32.largest
        if not usable.all():
            piece, inputs, maxima = piece.part(usable), inputs[usable], maxima[usable]
        self.blocks += len(inputs)
        self.blocks_left_out += len(usable) - len(inputs)
        self.signal += float(np.square(inputs).sum())
        for format in self.formats:
            self._add_format(piece, inputs, maxima, format)

    def _add_format(self, piece: Tensor, inputs: Array, maxima: Array, format: NumberFormat) -> None:
        tosa_scales = scale_bytes(maxima, format, "tosa")
        earlier: list[tuple[Array, Array]] = []
        for rule in self.rules:
            scales = scale_bytes(maxima, format, rule)
            # The rules choose between two scales, so most blocks have been measured under an earlier one.
            measures, new = np.empty((3, len(scales))), np.ones(len(scales), bool)
            for their_scales, their_measures in earlier:
                np.copyto(measures, their_measures, where=scales == their_scales)
                new &= scales != their_scales
            if new.any():
                measures[:, new] = _measure(piece.part(new), inputs[new], maxima[new], format, rule)
            earlier.append((scales, measures))

            tally, (noise, clipped, flushed) = self.tallies[format, rule], measures.sum(axis=1)
            tally.noise += noise
            tally.clipped += int(clipped)
            tally.flushed += int(flushed)
            tally.other_scales += int(np.count_nonzero(scales != tosa_scales))
            tally.scale_counts += np.bincount(scales[maxima > 0], minlength=NAN_SCALE)


def compare_items(
    items: Sequence[Item],
    format: NumberFormat | None,
    rule: str | None,
    track: Callable[[range], Generator[int, None, None]],
) -> tuple[FormatComparison, list[str]]:
    """Return the losses of every format and rule, or of those named, and notes on what was left out."""
    usable = with_blocks(items)
    # Quantised values survive a cast too well, and would flatter the rest.
    wide = [item for item in usable if not item.is_narrow]
    comparison = FormatComparison([format] if format else list(MX), [rule] if rule else list(SCALE_RULES))
    batches = [[item] for item in wide or usable if item.blocks > _SMALL_BLOCKS]
    small = [item for item in wide or usable if item.blocks <= _SMALL_BLOCKS]
    batches += [small[part] for part in slices(len(small), _PIECE_BLOCKS // _SMALL_BLOCKS)]
    pieces = sum(math.ceil(sum(item.blocks for item in batch) / _PIECE_BLOCKS) for batch in batches)
    with closing(track(range(pieces))) as steps:  # by pieces, since one tensor can take minutes
        for batch in batches:
            comparison.add(*(item.read() for item in batch), on_piece=partial(next, steps, None))
    unusable = "a NaN, an infinity or a number beyond f32"
    if not comparison.blocks:
        raise UsageError(f"there is nothing to compare: every block holds {unusable}")
    notes = [f"left out {reason}" for reason in why_left_out([item for item in items if item.tensor])]
    if comparison.blocks_left_out:
        notes.append(f"left out {counted(comparison.blocks_left_out, 'block')} with {unusable}")
    if narrow := [item for item in usable if item.is_narrow]:
        fate = "left out" if wide else "measured against the decoded values of"
        notes.append(f"{fate} {some_names(narrow)}, already quantised")
    return comparison, notes


def _measure(piece: Tensor, inputs: Array, maxima: Array, format: NumberFormat, rule: str) -> list[Array]:
    """Return, for each block, its squared error and the counts of its clipped and its flushed elements."""
    block = MX[format]
    mx = cast(piece, block, scale_rule=rule)
    assert mx.scales is not None
    results, scales = real_values(mx), mx.scales[:, 0]
    errors = results - inputs
    clipped, at_risk = np.zeros(len(inputs)), losses.overflows(maxima, scales, block)
    clipped[at_risk] = losses.clipped(inputs[at_risk], results[at_risk], scales[at_risk], block).sum(axis=1)
    return [np.einsum("ij,ij->i", errors, errors), clipped, losses.flushed(inputs, results).sum(axis=1)]


def _share(percent: float) -> str:
    return "0" if not percent else "<0.01%" if percent < 0.01 else f"{percent:.2f}%"
