"""The bins for the adder and its rounding.

Most describe the last *step* of a dot product. Its *group* is the exact sum of the last block whose sum is
not zero, and its *total* is the exact sum of the addend and the blocks before that. A step counts only if the
total is a nonzero number of the result's type, because a unit would have rounded any other total. The
*distance* is the total's exponent minus the group's. The cases keep a group in the first four lanes where
they can, so that a unit which adds four products at a time takes the same step.

- `distances` crosses the signs of the total and the group with each distance.
- `ties` crosses the signs, and whether the sum is a tie beyond an even or an odd code, with the distances at
  which the total and the group overlap.
- `sticky_totals` has each distance at which a total lies wholly below a group that is a tie, and changes how
  it rounds.
- `total_sticky_bits` and `group_sticky_bits` have the sums in which one bit of that term puts the sum above
  or below a tie, and so changes the result. Their number is how far that bit is below the tie's.
- `cancellation` crosses the total's sign with the number of leading bits that cancel.
- `carries` crosses the result's sign with the number of fraction bits that the increment of rounding carries
  through. The last number carries out into the exponent.
- `roundings` crosses the sum's sign, its range, and whether it is exact, a tie, or on either side of one.

`carries` and `roundings` are not limited to steps. `ties`, `carries` and the sticky bins count only results
in the normal range.
"""

import itertools

import numpy as np

from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import Array, exact_sum, exponent_of, round_to, spacing
from tosa_mx.vectors.grading.dot_coverage.bins import Bins
from tosa_mx.vectors.grading.dot_coverage.reach import Reach
from tosa_mx.vectors.grading.dot_coverage.sums import Sums

_SIGNS = ("positive", "negative")
_SIGN_PAIRS = [f"{total} total, {group} group" for total, group in itertools.product(_SIGNS, _SIGNS)]
_ARE_OPPOSITE = np.array([False, True, True, False])[:, None]
_ROUNDINGS = ("exact", "below a tie", "a tie beyond an even code", "a tie beyond an odd code", "above a tie")
_RANGES = ("below the smallest result", "subnormal", "normal", "beyond the largest result")

# No block has a sum of more bits, or a distance further from the total, in any of the types.
_MOST_GROUP_BITS, _FURTHEST = 70, 450


def _crossed(*names: tuple[str, ...] | list[str]) -> list[str]:
    return [", ".join(parts) for parts in itertools.product(*names)]


class AdderBins:
    """Each public attribute is a family of bins, and has its key in the report as its name."""

    def __init__(self, reach: Reach) -> None:
        self._reach, precision = reach, reach.result.precision
        greatest = reach.result.max_exponent - reach.lowest_result

        self.distances = Bins(_SIGN_PAIRS, -_FURTHEST, _FURTHEST)
        self.distances.allow_only(self._can_be_apart(self.distances.numbers))

        self.ties = Bins(_crossed(_SIGN_PAIRS, _ROUNDINGS[2:4]), 2 - precision, precision)
        # Subtracting a smaller group cannot lengthen the total, so the group must reach the tie's bit.
        distances = self.ties.numbers
        group_has_bit = reach.group_bits >= precision + 1 - distances + (distances == 0)
        can_tie = self._can_be_apart(distances) & (~_ARE_OPPOSITE | (distances < 0) | group_has_bit)
        self.ties.allow_only(can_tie.repeat(2, axis=0))

        self.sticky_totals = Bins(_SIGN_PAIRS, -greatest, -precision - 1)
        self.sticky_totals.allow_only(self._can_be_apart(self.sticky_totals.numbers))
        self.sticky_totals.allow_only(reach.group_bits > precision)

        kinds = _crossed(_SIGN_PAIRS, ("above a tie", "below a tie"))
        self.total_sticky_bits = Bins(kinds, 2, precision - 2).allow_only(reach.has_total)
        self.group_sticky_bits = Bins(kinds, 2, _MOST_GROUP_BITS).allow_only(reach.has_total)
        self.group_sticky_bits.allow_only(self._can_hold_sticky_bit(self.group_sticky_bits.numbers))

        self.cancellation = Bins([f"{sign} total" for sign in _SIGNS], 0, _MOST_GROUP_BITS)
        # The deepest cancellation takes a power of two from a number of all ones, or the other way round.
        deepest = max(precision, (reach.widest_group + 1).bit_length() - 1)
        self.cancellation.allow_only(reach.has_total & (self.cancellation.numbers <= deepest))

        self.carries = Bins(_SIGNS, 0, precision - 1).allow_only(reach.can_round)
        self.roundings = Bins(_crossed(_SIGNS, _RANGES, _ROUNDINGS)).allow_only(self._possible_roundings())

    def _can_be_apart(self, distances: Array) -> Array:
        """Return whether the total can be this far above the group, with a row for each pair of signs."""
        reach = self._reach
        least = reach.lowest_total - np.tile(reach.highest_groups, 2)[:, None]
        most = reach.highest_total - reach.lowest_group
        return np.asarray(reach.has_total & (distances >= least) & (distances <= most))

    def _can_hold_sticky_bit(self, places: Array) -> Array:
        """Return whether a group can hold a tie's bit and a sticky bit, which takes 2^place + 1 or - 1."""
        rows = []
        for are_opposite, is_below in itertools.product(_ARE_OPPOSITE[:, 0], (False, True)):
            one = 1 if are_opposite == is_below else -1
            rows.append([2**place + one <= self._reach.widest_group for place in places.tolist()])
        return np.array(rows)

    def _possible_roundings(self) -> Array:
        reach = self._reach
        fine, rounds = reach.reaches_below_results, reach.can_round
        subnormal = reach.product.has_addend or reach.lowest_group < reach.result.min_exponent
        # Without scales or an addend, a row of a fixed length may be too short to overflow.
        beyond = (
            reach.highest_groups.max() + (reach.product.length or 2**64).bit_length()
            >= reach.result.max_exponent
        )
        beyond = beyond or reach.product.has_addend
        possible = [
            [False, fine, fine, False, fine],  # The code below is zero, which is even.
            [subnormal, fine, fine, fine, fine],
            [True, rounds, rounds, rounds, rounds],
            [beyond, beyond and rounds, beyond and rounds, beyond and rounds, beyond and rounds],
        ]
        return np.tile(np.ravel(possible), len(_SIGNS))[:, None]

    def count(self, sums: Sums) -> None:
        """Mark the bins that a case's results fall in."""
        format, is_counted = self._reach.result, sums.is_finite & (sums.sum != 0)
        total, group, exact, parts = (x[is_counted] for x in (sums.total, sums.group, sums.sum, sums.parts))
        roundings, ranges = _rounding_of(exact, format), _range_of(exact, format)
        is_normal = ranges == _RANGES.index("normal")
        self.roundings.mark(True, ((exact < 0) * len(_RANGES) + ranges) * len(_ROUNDINGS) + roundings)
        codes = np.floor(np.abs(exact) / spacing(exact, format)).astype(np.int64)
        trailing_ones = np.minimum(exponent_of((codes + 1) & ~codes), format.fraction_bits)
        self.carries.mark(is_normal & (roundings >= 3), exact < 0, trailing_ones)

        # A unit's total is then the same as ours, whatever its rounding, if it has the result's precision.
        is_step = (total != 0) & (group != 0) & (round_to(total, format) == total)
        signs, distances = 2 * (total < 0) + (group < 0), exponent_of(total) - exponent_of(group)
        self.distances.mark(is_step, signs, distances)
        depths = np.maximum(exponent_of(total), exponent_of(group)) - exponent_of(exact)
        self.cancellation.mark(is_step & ((total < 0) != (group < 0)), total < 0, depths)

        is_step &= is_normal
        self.ties.mark(is_step & np.isin(roundings, (2, 3)), 2 * signs + roundings - 2, distances)
        total_decides = np.isin(_rounding_of(group, format), (2, 3))
        total_decides &= round_to(group, format) != round_to(exact, format)
        self.sticky_totals.mark(is_step & total_decides, signs, distances)

        half = np.copysign(spacing(exact, format) / 2, exact)
        ties = (2 * codes + 1) * half
        offsets = exact_sum(np.column_stack([parts, -ties])) / half  # These are in halves of a last place.
        is_one_bit = np.abs(np.frexp(offsets)[0]) == 0.5
        # The larger term must end above the tie's bit, so that the smaller holds that and the sticky bit.
        larger = np.where(distances > 0, total, group)
        is_sticky = is_step & is_one_bit & (np.abs(distances) > 1) & (larger % (2 * half) == 0)
        is_sticky &= round_to(exact, format) != round_to(ties, format)
        for bins, is_smaller in (
            (self.total_sticky_bits, distances < 0),
            (self.group_sticky_bits, distances > 0),
        ):
            bins.mark(is_sticky & is_smaller, 2 * signs + (offsets < 0), -exponent_of(offsets))


def _rounding_of(exact: Array, format: FloatFormat) -> Array:
    """Return an index into `_ROUNDINGS` for each number."""
    codes, fractions = np.divmod(np.abs(exact) / spacing(exact, format), 1)
    return np.select([fractions == 0, fractions < 0.5, fractions == 0.5], [0, 1, 2 + codes % 2], 4).astype(
        int
    )


def _range_of(exact: Array, format: FloatFormat) -> Array:
    """Return an index into `_RANGES` for each number."""
    limits = format.value_of(1), 2.0**format.min_exponent, np.nextafter(format.largest, np.inf)
    return np.asarray(np.searchsorted(limits, np.abs(exact), "right"))
