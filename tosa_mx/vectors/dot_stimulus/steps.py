"""The steps that test the adder in which the sum of a group joins the total.

A step is written with a positive total, and `step_rows` adds its negative. It also leaves out each step whose
group the formats cannot give, so the lists here hold whatever any formats could need.
"""

import itertools
from collections.abc import Iterator

from tosa_mx.designs import E8M0, LANE_COUNT
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.formats import F32, FloatFormat, span_bits
from tosa_mx.vectors.dot_stimulus.rows import SIGNS, lowest_exponent
from tosa_mx.vectors.dot_stimulus.step_rows import Level, Pieces, Step

_CARRY_BITS = LANE_COUNT.bit_length()  # A block's sum has at most this many bits more than its products.


def _times(factor: float, pieces: Pieces) -> Pieces:
    return tuple([factor * piece for piece in pieces])


def _either_sign(total: Pieces, group: Pieces, *levels: Level) -> Iterator[Step]:
    """Yield the steps that add the group and that subtract it, at each of the levels."""
    for level in levels or [Level.HIGH]:
        yield Step(total, group, level)
        yield Step(total, _times(-1, group), level)


def _far_apart(result: FloatFormat) -> Iterator[tuple[float, float]]:
    """Yield a large and a small power of two at each distance that two results can have."""
    greatest = result.max_exponent - lowest_exponent(result)
    for distance in range(greatest + 1):
        exponent = distance * result.max_exponent // greatest
        yield 2.0**exponent, 2.0 ** (exponent - distance)


def _group_bits(product: DotProduct) -> int:
    return span_bits(product.a) + span_bits(product.b) + _CARRY_BITS


def total_above(product: DotProduct) -> Iterator[Step]:
    """Put the total at each distance above the group, and add nothing to it under the same scales."""
    for large, small in _far_apart(product.result):
        yield from _either_sign((large,), (small,), Level.LOW, Level.HIGH)
        yield Step((1.5 * large,), (small, -small))


def total_far_above(product: DotProduct) -> Iterator[Step]:
    """Add groups that are too small to be results, down to the smallest, to a total in the top binade."""
    smallest = lowest_exponent(product.a) + lowest_exponent(product.b) - 2 * E8M0.bias
    for exponent in range(smallest, lowest_exponent(product.result)):
        yield from _either_sign((2.0**product.result.max_exponent,), (2.0**exponent,), Level.LOW)


def total_below(product: DotProduct) -> Iterator[Step]:
    """Put the total at each distance below the group, and add nothing to it under the same scales."""
    for large, small in _far_apart(product.result):
        yield from _either_sign((small,), (large,), Level.LOW, Level.HIGH)
        yield Step((small,), (large, -large))


def total_far_below(product: DotProduct) -> Iterator[Step]:
    """Add groups that overflow, up to the largest, to the smallest total."""
    largest = product.a.max_exponent + product.b.max_exponent + _CARRY_BITS + 2 * E8M0.bias
    for exponent in range(product.result.max_exponent + 1, largest + 1):
        yield from _either_sign((product.result.value_of(1),), (2.0**exponent,), Level.FULL)


def sticky_total(product: DotProduct) -> Iterator[Step]:
    """Let a total at each distance below the group decide a tie that the group makes by itself."""
    half = 2.0**-product.result.precision
    ties: list[tuple[Pieces, Pieces]] = [((1, half), (-1, -3 * half))]
    if product.result is not F32:
        # If the unit's total is an f32, then its tie must be decided first, and that decides the result's.
        inner_half = 2.0**-F32.precision
        ties.append(((1, half, inner_half), (-1, -3 * half, inner_half)))
    for (large, small), groups in itertools.product(_far_apart(product.result), ties):
        yield from (Step((small,), _times(large, group)) for group in groups)


def _overlapping(result: FloatFormat) -> Iterator[Step]:
    """Yield sums on and beside a tie, at each distance at which both terms reach the sum's last place."""
    precision = result.precision
    ulp, half = 2.0 ** (1 - precision), 2.0**-precision
    totals = [(1,), (1.5,), (1.5, ulp), (2, -ulp), (2, -3 * ulp)]
    for distance in range(-1, precision + 3):
        leading = 2.0**-distance
        groups: list[Pieces] = [(leading * size,) for size in (1, 1.25, 1.5, 1.75)]
        if 0 <= distance < precision - 2:
            groups = [(leading, half * tail) for tail in (0, 0.5, 1, 1.5, 3)]
        # A fixed-point adder may take even its largest group for one that is too small to change the total.
        levels = list(Level) if distance >= precision - 2 else [Level.HIGH, Level.LOW]
        for total, group in itertools.product(totals, groups):
            yield from _either_sign(total, group, *levels)
    for last in (ulp, 3 * ulp):  # A group in the next binade makes a tie of the total's last bit.
        yield from _either_sign((1, last), (3.5,))
    for distance in range(2, precision + 3):
        leading = 2.0**-distance
        bits: list[Pieces] = [
            (leading, tie, sticky * leading * ulp) for tie in (half, 3 * half) for sticky in (0, 1, -1)
        ]
        totals = bits if distance < precision - 1 else [(leading, part * leading) for part in (0, 0.5, ulp)]
        for total, group in itertools.product([*totals, (2 * leading, -leading * ulp)], (1, 1.5, -1, -1.5)):
            yield Step(total, (group,), Level.HIGH if group == 1.5 else Level.LOW)
            if group == -1.5:
                yield Step(total, (group,))


def rounding(product: DotProduct) -> Iterator[Step]:
    """Round sums on a tie and beside one, at each distance, and with a carry of each length."""
    yield from _overlapping(product.result)
    ulp = 2.0 ** (1 - product.result.precision)
    for length, below in itertools.product(range(product.result.precision), (0.25, 0.5)):
        yield Step((1, ulp * 2**length), (-below * ulp,))
    yield Step((2,), (-0.25 * ulp,))


def sticky_bits(product: DotProduct) -> Iterator[Step]:
    """Move a sum off a tie by one bit, at each place in the total and at each place in the group."""
    precision = product.result.precision
    ulp, half = 2.0 ** (1 - precision), 2.0**-precision
    # Each tie would round away from the side that the bit is on, so the result changes if the bit is lost.
    for place, side, level in itertools.product(range(1, precision), SIGNS, Level):
        bit, group = side * half * 2.0**-place, 1.03125 if level is Level.FULL else 1.5
        yield Step((half if side > 0 else 3 * half, bit), (group,), level)
        yield Step((3 * half if side > 0 else half, -bit), (-group,), level)
    for place, side in itertools.product(range(1, _group_bits(product)), SIGNS):
        bit = side * half * 2.0**-place
        yield Step((1.5, 0 if side > 0 else ulp), (half, bit))
        yield Step((1.5, ulp if side > 0 else 0), (-half, bit))


def cancellation(product: DotProduct) -> Iterator[Step]:
    """Cancel the leading bits to each depth, leaving a bit of the total or a bit of the group."""
    result = product.result
    for depth, side in itertools.product(range(1, max(_group_bits(product), result.precision + 1)), SIGNS):
        size = 2.0 ** min(depth // 2, result.max_exponent)
        nearly = _times(size, (1, side * 2.0**-depth))
        yield Step((size,), _times(-1, nearly))
        if depth <= result.precision:
            yield from (Step(nearly, (-size,), level) for level in Level)
    yield from (Step((size,), (-size,), level) for size in (1, 1.5) for level in Level)


def _at_limit(totals: list[Pieces], place: float) -> Iterator[Step]:
    """Yield steps that move each total by quarters of this last place."""
    for total, quarters in itertools.product(totals, (0.5, 1, 2, 3, 4, 6)):
        yield from _either_sign(total, (place * quarters / 4,), *Level)


def overflowing(product: DotProduct) -> Iterator[Step]:
    """Round sums around the largest result, and bring back groups that are beyond it."""
    top = 2.0**product.result.max_exponent
    ulp = top * 2.0 ** (1 - product.result.precision)
    # No partial sum of these pieces overflows.
    yield from _at_limit([(top, -ulp, top), (top, -2 * ulp, top)], ulp)
    for tail, group in itertools.product((0, ulp, top / 2), (0.5, 1, 2, 3, 4)):
        yield from _either_sign((top, tail), (group * top,), *Level)
    yield Step((2 * top,), (1.5 * ulp,))


def underflowing(product: DotProduct) -> Iterator[Step]:
    """Round sums around the smallest normal result, in each subnormal binade, and around zero."""
    smallest, normal = product.result.value_of(1), 2.0**product.result.min_exponent
    totals = [
        (smallest,),
        (2 * smallest,),
        (3 * smallest,),
        (normal, -smallest),
        (normal,),
        (normal, smallest),
    ]
    yield from _at_limit(totals, smallest)
    for bits, tail in itertools.product(range(product.result.precision + 1), (0.5, 1.5)):
        yield from _either_sign((smallest * 2**bits,), (tail * smallest,), Level.LOW)
        yield from _either_sign((smallest,), (smallest * 2**bits, tail * smallest))
