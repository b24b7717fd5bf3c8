"""The kinds of result that put an adder in some situation, such as a total far below the next group."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, count
from tosa_mx.designs.accumulator import WHOLE_ROW, Accumulator, DotProduct
from tosa_mx.diagnosis.addressing import JoinedCases, Matrices
from tosa_mx.diagnosis.dot_products.edits import products_in_a_term
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.formats import F32
from tosa_mx.numerics import Array

_ALL_BITS = 53  # that are cancelled when a sum is zero in float64
_NEVER = -(1 << 14)  # the quantity of a result that has no such step


class _Quantity(NamedTuple):
    """A number for each step, with words that complete "add a block ...". A limit fills their braces."""

    words: str
    values: Array
    least_reported: int = 1  # A lower value troubles no adder.
    exponent_sign: int = 0  # If the words state an exponent, it is the value times this. Otherwise this is 0.


class _Steps(NamedTuple):
    """Additions of a group's sum to a total. Each array has an entry for each addition."""

    result_indices: Array  # of the result that the addition goes into, among those of all the cases
    totals: Array  # before the addition
    group_sums: Array
    scale_exponents: Array  # of the product of the two scales, in the block where the group starts


class AdderSteps:
    """Each step in which a nonzero group of products joins a nonzero, finite total."""

    def __init__(self, product: DotProduct, fit: Accumulator, cases: JoinedCases) -> None:
        """List every addition of a group's sum to the running total, in all the results of the cases.

        A group has the products that the fit's outermost level adds in one step. It is a block if that level
        is exact or takes the whole row at once. The total is the sum of the addend and the earlier groups,
        rounded to f32 unless the fit keeps more.
        """
        size = products_in_a_term(fit) * (1 if fit.sum == "sequence" else fit.group)
        if fit.sum == "exact" or size == WHOLE_ROW:
            size = LANE_COUNT
        self._noun = "product" if size == 1 else "block" if size == LANE_COUNT else f"group of {size}"
        self._product, self._result_count = product, len(cases.actual)
        dtype = np.float64 if fit.sum == "exact" or fit.type in ("exact", "f64") else np.float32
        by_case = [
            _steps(each, size, dtype, start) for each, start in zip(cases.matrices, cases.starts, strict=True)
        ]
        self._steps = _Steps(*map(np.concatenate, zip(*by_case, strict=True)))

    def kinds(self, wrong: Array) -> Iterator[Kind]:
        """Yield kinds of result, each defined by an addition to the total, that hold all the `wrong` ones.

        An example is the results that "add a negative block to a total that is 33 or more binades below it".
        Its *situation*, "a negative block", is a mask of the additions. Its *quantity*, the binades between
        the two numbers, has a value for each addition.
        """
        result_of_step = self._steps.result_indices
        quantities, is_in_wrong_result = self._quantities(), wrong[result_of_step]
        for subject, situation in self._situations():
            steps = np.flatnonzero(situation & is_in_wrong_result)
            if len(np.unique(result_of_step[steps])) < count(wrong):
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
        is signed so that a larger value is more extreme. Its words complete "add a block ...", and a limit on
        the value fills their braces. Where they state an exponent, that is the limit times `exponent_sign`.
        """
        totals, groups = self._steps.totals, self._steps.group_sums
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
            _Quantity("to a total, cancelling {} leading bits", cancelled, least_reported=2),
            _Quantity("to a total of size below 2^{}", -total_exponent - 1, exponent_sign=-1),
            _Quantity(
                "to a total of size below 2^{} times the product of the scales",
                self._steps.scale_exponents - total_exponent - 1,
                exponent_sign=-1,
            ),
            _Quantity("to a total of size 2^{} or more", total_exponent, least_reported=8, exponent_sign=1),
        ]

    def _shared_ranges(self, quantity: _Quantity, steps: Array, wrong: Array) -> Iterator[tuple[str, Array]]:
        """Yield ranges of a quantity, such as "33 or more", in which every `wrong` result has some addition.

        A quantity is a number for each addition, such as the binades from the total up to the group's sum.
        `steps` has the indices of the additions to look at, all of them in wrong results. Each range comes as
        words, and as a mask of all the additions that lie in it.
        """
        result_of_step, values = self._steps.result_indices[steps], quantity.values
        largest_by_result = np.full(self._result_count, _NEVER, np.int16)
        np.maximum.at(largest_by_result, result_of_step, values[steps])
        low, high = int(largest_by_result[wrong].min()), int(largest_by_result[wrong].max())
        if low < quantity.least_reported:
            return
        if quantity.exponent_sign != 0:
            # The quantity's own words have the range, and lack only an exponent. For "a total of size below
            # 2^{}" the sign is -1, so that values of 100 or more read as "below 2^-100".
            yield str(quantity.exponent_sign * low), values >= low
            return
        yield f"{low} or more", values >= low
        # A shift count that wraps is harmless again once it has grown by the adder's width. So there may be
        # an upper limit too, which is worth stating if it rules out half of the additions.
        is_within = (values >= low) & (values <= high)
        if low < high and 2 * count(is_within) <= count(values >= low):
            yield f"{low} to {high}", is_within
        # A single value that all the wrong results have must be among those of the first.
        for value in np.unique(values[steps][result_of_step == result_of_step[0]]).tolist():
            if value < quantity.least_reported:
                continue
            if self._results_having(steps[values[steps] == value])[wrong].all():
                yield f"exactly {value}", values == value

    def _results_having(self, steps: Array) -> Array:
        """Return a mask of the results that have any of these additions, given as a mask or as indices."""
        mask = np.zeros(self._result_count, bool)
        mask[self._steps.result_indices[steps]] = True
        return mask

    def _situations(self) -> Iterator[tuple[str, Array]]:
        """Yield ways to class an addition of a group's sum to the total: by signs, or by the sum being a tie.

        Each is words for what is added, such as "a negative block", and a mask of those additions.
        """
        noun, totals, groups = self._noun, self._steps.totals, self._steps.group_sums
        is_negative = groups < 0
        is_opposite = is_negative != (totals < 0)
        yield f"a {noun}", np.ones_like(is_negative)
        yield f"a negative {noun}", is_negative
        yield f"a positive {noun}", ~is_negative
        yield f"a {noun} of the opposite sign", is_opposite
        yield f"a {noun} of the same sign", ~is_opposite
        yield f"a negative {noun}, of the opposite sign,", is_negative & is_opposite
        yield f"a positive {noun}, of the opposite sign,", ~is_negative & is_opposite
        is_sum_negative = totals + groups < 0
        yield f"a {noun}, with a negative outcome,", is_sum_negative
        yield f"a {noun}, with a positive outcome,", ~is_sum_negative
        for format in dict.fromkeys((F32, self._product.result)):
            size_in_last_places = abs(np.ldexp(np.frexp(groups)[0], format.precision))
            is_tie = size_in_last_places % 1 == 0.5
            yield f"a {noun} whose own sum is a rounding tie in {format}", is_tie


def _steps(matrices: Matrices, size: int, dtype: type, start: int) -> _Steps:
    """List each addition of a nonzero sum of `size` products to a nonzero, finite total, in one case.

    The total is rounded to `dtype`. `start` is the index of the case's first result among those of all cases.
    """
    groups = group_sums(matrices.a.scaled(), matrices.b.scaled(), size)  # by step and result
    totals = np.empty_like(groups)
    totals[0] = matrices.addends()
    for step in range(1, len(groups)):
        totals[step] = (totals[step - 1] + groups[step - 1]).astype(dtype)
    is_step = (totals != 0) & (groups != 0) & np.isfinite(totals) & np.isfinite(groups)
    steps, results = np.nonzero(is_step)
    a, b = matrices.a.scale_exponents(), matrices.b.scale_exponents()
    exponents = (a[:, :, None] + b[:, None]).reshape(-1, matrices.blocks)  # by result and block
    return _Steps(
        result_indices=(results + start).astype(np.int32),
        totals=totals[is_step],
        group_sums=groups[is_step],
        scale_exponents=exponents[results, steps * size // LANE_COUNT],
    )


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
