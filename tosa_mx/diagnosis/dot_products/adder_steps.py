"""The kinds of result that put an adder in some situation, such as a total far below the next group."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, count
from tosa_mx.designs.accumulator import Accumulator, DotProduct
from tosa_mx.diagnosis.addressing import Matrices
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.formats import F32
from tosa_mx.numerics import Array

_ALL_BITS = 53  # that are cancelled when a sum is zero in float64
_NEVER = -(1 << 14)  # the measure of a result that has no such step


class _Measure(NamedTuple):
    """A number for each step, with words in which an amount fills the braces."""

    words: str
    values: Array
    least: int = 1  # the least value that is remarkable
    exponent_sign: int = 0  # If the amount is an exponent, it is the value times this.


class AdderSteps:
    """Each step in which a nonzero group of products joins a nonzero, finite total.

    The total is the sum of the earlier groups and the addend, rounded to f32 unless the unit keeps more.
    """

    def __init__(self, product: DotProduct, unit: Accumulator, cases: Sequence[Matrices]) -> None:
        size = (
            1 if unit.sum == "sequence" else unit.group if unit.sum != "exact" and unit.group else LANE_COUNT
        )
        self._noun = "product" if size == 1 else "block" if size == LANE_COUNT else f"group of {size}"
        self._product = product
        starts = np.cumsum([0, *(np.prod(each.shape) for each in cases)])
        self._count = int(starts[-1])
        dtype = np.float64 if unit.sum == "exact" or unit.type in ("exact", "f64") else np.float32
        parts = [_steps(matrices, size, dtype, start) for matrices, start in zip(cases, starts, strict=False)]
        self._results, self._totals, self._groups, self._scales = map(
            np.concatenate, zip(*parts, strict=True)
        )
        self._block_sums = np.concatenate([_largest_unscaled_sum(each) for each in cases])

    def kinds(self, wrong: Array) -> Iterator[Kind]:
        """Yield the kinds that have a step at least as extreme as one that every wrong result has."""
        totals, groups = self._totals, self._groups
        of_total, of_group, of_sum = (
            np.frexp(x)[1].astype(np.int16) - 1 for x in (totals, groups, totals + groups)
        )
        cancelled = np.where(totals == -groups, _ALL_BITS, np.maximum(of_total, of_group) - of_sum)
        measures = [
            _Measure("to a total that is {} binades below it", of_group - of_total),
            _Measure("to a total that is {} binades above it", of_total - of_group),
            _Measure("to a total that is {} binades from it", abs(of_total - of_group)),
            _Measure("to a total, cancelling {} leading bits", cancelled, least=2),
            _Measure("to a total of size below 2^{}", -of_total - 1, exponent_sign=-1),
            _Measure(
                "to a total of size below 2^{} times the product of the scales",
                self._scales - of_total - 1,
                exponent_sign=-1,
            ),
            _Measure("to a total of size 2^{} or more", of_total, least=8, exponent_sign=1),
        ]
        in_wrong = wrong[self._results]
        for subject, situation in self._situations():
            steps = np.flatnonzero(situation & in_wrong)
            if len(np.unique(self._results[steps])) < np.count_nonzero(wrong):
                continue
            yield Kind(f"add {subject} to a nonzero total", self._having(situation))
            for measure in measures:
                for amount, is_chosen in self._amounts(measure, steps, wrong):
                    words = f"add {subject} {measure.words.format(amount)}"
                    words = words.replace("exactly 1 binades", "exactly 1 binade")
                    yield Kind(words, self._having(situation & is_chosen))

        limit = np.exp2(np.floor(np.log2(self._block_sums[wrong].min())))
        if limit > self._product.a.largest * self._product.b.largest:  # No single product is so large.
            yield Kind(
                f"have a block whose unscaled sum is of size 2^{np.log2(limit):.0f} or more",
                self._block_sums >= limit,
            )

    def _amounts(self, measure: _Measure, steps: Array, wrong: Array) -> Iterator[tuple[str, Array]]:
        """Yield the words and the steps of each range of a measure in which every wrong result has a step."""
        results, values = self._results[steps], measure.values
        extremes = np.full(self._count, _NEVER, np.int16)
        np.maximum.at(extremes, results, values[steps])
        low, high = int(extremes[wrong].min()), int(extremes[wrong].max())
        if low < measure.least:
            return
        if measure.exponent_sign:
            yield str(measure.exponent_sign * low), values >= low
            return
        yield f"{low} or more", values >= low
        # A shift count that wraps is harmless again once it has grown by the adder's width.
        is_within = (values >= low) & (values <= high)
        if low < high and 2 * count(is_within) <= count(values >= low):
            yield f"{low} to {high}", is_within
        for value in np.unique(values[steps][results == results[0]]).tolist():
            if value >= measure.least and self._having(steps[values[steps] == value])[wrong].all():
                yield f"exactly {value}", values == value

    def _having(self, steps: Array) -> Array:
        """Return a mask of the results that have any of the marked steps."""
        mask = np.zeros(self._count, bool)
        mask[self._results[steps]] = True
        return mask

    def _situations(self) -> Iterator[tuple[str, Array]]:
        """Yield the words for what is added, with a mask of those steps."""
        noun, is_negative = self._noun, self._groups < 0
        is_opposite = is_negative != (self._totals < 0)
        yield f"a {noun}", np.ones_like(is_negative)
        yield f"a negative {noun}", is_negative
        yield f"a positive {noun}", ~is_negative
        yield f"a {noun} of the opposite sign", is_opposite
        yield f"a {noun} of the same sign", ~is_opposite
        yield f"a negative {noun}, of the opposite sign,", is_negative & is_opposite
        yield f"a positive {noun}, of the opposite sign,", ~is_negative & is_opposite
        is_sum_negative = self._totals + self._groups < 0
        yield f"a {noun}, with a negative outcome,", is_sum_negative
        yield f"a {noun}, with a positive outcome,", ~is_sum_negative
        for format in dict.fromkeys((F32, self._product.result)):
            is_tie = abs(np.ldexp(np.frexp(self._groups)[0], format.precision)) % 1 == 0.5
            yield f"a {noun} whose own sum is a rounding tie in {format}", is_tie


def _steps(matrices: Matrices, size: int, dtype: type, start: int) -> tuple[Array, ...]:
    """Return the number of the result, the total, the group's sum and the scales' exponent, for each step."""
    groups = _group_sums(matrices.a.scaled(), matrices.b.scaled(), size)
    totals = np.empty_like(groups)
    totals[0] = matrices.addends()
    for step in range(1, len(groups)):
        totals[step] = (totals[step - 1] + groups[step - 1]).astype(dtype)
    is_step = (totals != 0) & (groups != 0) & np.isfinite(totals) & np.isfinite(groups)
    steps, results = np.nonzero(is_step)
    a, b = (np.nan_to_num(np.log2(each.scales)).astype(np.int16) for each in (matrices.a, matrices.b))
    scales = (a[:, :, None] + b[:, None]).reshape(-1, matrices.blocks)[results, steps * size // LANE_COUNT]
    return (results + start).astype(np.int32), totals[is_step], groups[is_step], scales


def _group_sums(a: Array, b: Array, size: int) -> Array:
    """Return the sum of each group of products, with a row for each group and a column for each result."""

    def grouped(values: Array) -> Array:
        rows = values.reshape(*values.shape[:2], -1)
        rows = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % size)])
        return np.ascontiguousarray(np.moveaxis(rows.reshape(*rows.shape[:2], -1, size), 2, 0))

    sums = grouped(a) @ grouped(b).swapaxes(2, 3)
    return np.asarray(sums.reshape(len(sums), -1))


def _largest_unscaled_sum(matrices: Matrices) -> Array:
    sums = _group_sums(matrices.a.elements.astype(float), matrices.b.elements.astype(float), LANE_COUNT)
    return np.asarray(abs(np.where(np.isfinite(sums), sums, 0)).max(axis=0))
