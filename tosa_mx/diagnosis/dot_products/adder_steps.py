"""The kinds of result that put an adder in some situation, such as a total far below the next group."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, count
from tosa_mx.designs.accumulator import WHOLE_ROW, Accumulator, DotProduct
from tosa_mx.diagnosis.addressing import JoinedCases, Matrices
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.formats import F32
from tosa_mx.numerics import Array

_ALL_BITS = 53  # that are cancelled when a sum is zero in float64
_NEVER = -(1 << 14)  # the quantity of a result that has no such step


class _Quantity(NamedTuple):
    """A number for each step, with words in which an amount fills the braces."""

    words: str
    values: Array
    least: int = 1  # the least value that is remarkable
    exponent_sign: int = 0  # If the amount is an exponent, it is the value times this.


class AdderSteps:
    """Each step in which a nonzero group of products joins a nonzero, finite total."""

    def __init__(self, product: DotProduct, fit: Accumulator, cases: JoinedCases) -> None:
        """List every addition of a group's sum to the running total, in all the results of the cases.

        The groups are those of the fit's outermost level, or else blocks. The total is the sum of the addend
        and the earlier groups, rounded to f32 unless the fit keeps more.
        """
        has_groups = fit.sum != "exact" and fit.group != WHOLE_ROW
        size = 1 if fit.sum == "sequence" else fit.group if has_groups else LANE_COUNT
        self._noun = "product" if size == 1 else "block" if size == LANE_COUNT else f"group of {size}"
        self._product, self._result_count = product, len(cases.actual)
        dtype = np.float64 if fit.sum == "exact" or fit.type in ("exact", "f64") else np.float32
        steps = [
            _steps(each, size, dtype, start) for each, start in zip(cases.matrices, cases.starts, strict=True)
        ]
        self._results, self._totals, self._groups, self._scales = map(
            np.concatenate, zip(*steps, strict=True)
        )

    def kinds(self, wrong: Array) -> Iterator[Kind]:
        """Yield kinds of result, each defined by an addition to the total, that hold all the `wrong` ones.

        An example is the results that "add a negative block to a total that is 33 or more binades below it".
        """
        quantities, is_in_wrong_result = self._quantities(), wrong[self._results]
        for subject, situation in self._situations():
            steps = np.flatnonzero(situation & is_in_wrong_result)
            if len(np.unique(self._results[steps])) < count(wrong):
                continue  # Some wrong result has no such step.
            yield Kind(f"add {subject} to a nonzero total", self._results_having(situation))
            for quantity in quantities:
                for amount, is_in_range in self._shared_ranges(quantity, steps, wrong):
                    words = f"add {subject} {quantity.words.format(amount)}"
                    words = words.replace("exactly 1 binades", "exactly 1 binade")
                    yield Kind(words, self._results_having(situation & is_in_range))

    def _quantities(self) -> list[_Quantity]:
        """Return the numbers that may trouble an adder, for each addition of a group's sum to the total.

        They are the distance between the two exponents, the bits that cancel, and the size of the total. Each
        is signed so that a larger value is more extreme.
        """
        totals, groups = self._totals, self._groups
        total_exponent, group_exponent, sum_exponent = (
            np.frexp(x)[1].astype(np.int16) - 1 for x in (totals, groups, totals + groups)
        )
        cancelled = np.where(
            totals == -groups, _ALL_BITS, np.maximum(total_exponent, group_exponent) - sum_exponent
        )
        return [
            _Quantity("to a total that is {} binades below it", group_exponent - total_exponent),
            _Quantity("to a total that is {} binades above it", total_exponent - group_exponent),
            _Quantity("to a total that is {} binades from it", abs(total_exponent - group_exponent)),
            _Quantity("to a total, cancelling {} leading bits", cancelled, least=2),
            _Quantity("to a total of size below 2^{}", -total_exponent - 1, exponent_sign=-1),
            _Quantity(
                "to a total of size below 2^{} times the product of the scales",
                self._scales - total_exponent - 1,
                exponent_sign=-1,
            ),
            _Quantity("to a total of size 2^{} or more", total_exponent, least=8, exponent_sign=1),
        ]

    def _shared_ranges(self, quantity: _Quantity, steps: Array, wrong: Array) -> Iterator[tuple[str, Array]]:
        """Yield ranges of a quantity, such as "33 or more", in which every `wrong` result has some addition.

        `steps` has the indices of the additions to look at, all of them in wrong results. Each range comes as
        words, and as a mask of all the additions that lie in it.
        """
        results, values = self._results[steps], quantity.values
        largest_by_result = np.full(self._result_count, _NEVER, np.int16)
        np.maximum.at(largest_by_result, results, values[steps])
        low, high = int(largest_by_result[wrong].min()), int(largest_by_result[wrong].max())
        if low < quantity.least:
            return
        if quantity.exponent_sign:  # The quantity's own words already say "below" or "or more".
            yield str(quantity.exponent_sign * low), values >= low
            return
        yield f"{low} or more", values >= low
        # A shift count that wraps is harmless again once it has grown by the adder's width.
        is_within = (values >= low) & (values <= high)
        if low < high and 2 * count(is_within) <= count(values >= low):
            yield f"{low} to {high}", is_within
        # A single value that all the wrong results have must be among those of the first.
        for value in np.unique(values[steps][results == results[0]]).tolist():
            if value >= quantity.least and self._results_having(steps[values[steps] == value])[wrong].all():
                yield f"exactly {value}", values == value

    def _results_having(self, steps: Array) -> Array:
        """Return a mask of the results that have any of these additions, given as a mask or as indices."""
        mask = np.zeros(self._result_count, bool)
        mask[self._results[steps]] = True
        return mask

    def _situations(self) -> Iterator[tuple[str, Array]]:
        """Yield ways to class an addition of a group's sum to the total: by signs, or by the sum being a tie.

        Each is words for what is added, such as "a negative block", and a mask of those additions.
        """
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
    """List each addition of a nonzero sum of `size` products to a nonzero, finite total, in one case.

    The total is rounded to `dtype`. The four arrays have, for each addition, the index of its result counted
    from `start`, the total before it, the group's sum, and the exponent of the product of the group's scales.
    """
    groups = group_sums(matrices.a.scaled(), matrices.b.scaled(), size)
    totals = np.empty_like(groups)
    totals[0] = matrices.addends()
    for step in range(1, len(groups)):
        totals[step] = (totals[step - 1] + groups[step - 1]).astype(dtype)
    is_step = (totals != 0) & (groups != 0) & np.isfinite(totals) & np.isfinite(groups)
    steps, results = np.nonzero(is_step)
    a, b = matrices.a.scale_exponents(), matrices.b.scale_exponents()
    scales = (a[:, :, None] + b[:, None]).reshape(-1, matrices.blocks)[results, steps * size // LANE_COUNT]
    return (results + start).astype(np.int32), totals[is_step], groups[is_step], scales


def group_sums(a: Array, b: Array, size: int) -> Array:
    """Return the sum of each `size` neighbouring products, in an array by group and then by result.

    `a` and `b` have the axes batch, row, block and lane. Each row of `a` meets each row of `b` in its batch.
    """

    def grouped(values: Array) -> Array:
        """Cut an operand's rows into zero-padded groups, with the axes group, batch, row and element."""
        rows = values.reshape(*values.shape[:2], -1)
        rows = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % size)])
        return np.ascontiguousarray(np.moveaxis(rows.reshape(*rows.shape[:2], -1, size), 2, 0))

    sums = grouped(a) @ grouped(b).swapaxes(2, 3)
    return np.asarray(sums.reshape(len(sums), -1))
