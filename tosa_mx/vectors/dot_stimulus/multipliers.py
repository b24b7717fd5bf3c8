"""Cases for the multipliers and the scales. Every row of the first operand meets every row of the second."""

import itertools

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, block_count, every_value, spread
from tosa_mx.designs.accumulator import LENGTH, DotOperands, DotProduct
from tosa_mx.formats import F16, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, exponent_of
from tosa_mx.vectors.dot_stimulus.ports import headroom, lane_count, length_with_addend, operands_of
from tosa_mx.vectors.dot_stimulus.rows import ValueRows, finite_values, lowest_exponent
from tosa_mx.vectors.stimulus import Draws

_EVERY_SCALE = np.arange(-E8M0.bias, E8M0.bias + 1)


def products(product: DotProduct, draws: Draws) -> DotOperands:
    """Put each code in each lane. A row's elements are of one size, so that no product hides another."""
    length = product.length or LANE_COUNT

    def side(format: NumberFormat) -> ValueRows:
        codes = np.arange(1 << format.bits)[:, None]
        fractions = draws.below(1 << min(format.precision - 1, 3), length)
        values = every_value(format)[codes ^ fractions ^ (draws.below(2, length) << (format.bits - 1))]
        values = np.where(np.isfinite(values), values, 0)
        exponents = draws.below(5, codes.shape) - 2
        if product.result is F16:  # Its range is too narrow for the products, so each row is brought near 1.
            exponents -= np.frexp(np.abs(values).max(axis=1, keepdims=True))[1]
        return ValueRows(values, exponents)

    return operands_of(product, side(product.a), side(product.b))


def lone_products(product: DotProduct, draws: Draws) -> DotOperands:
    """Let each finite code meet each other alone in its row, where no error of summing can hide a fault."""

    def side(format: NumberFormat) -> tuple[Array, Array]:
        elements = finite_values(format)
        return elements, -np.frexp(elements)[1]  # The scale brings the element near 1.

    return operands_of(product, _alone(product, *side(product.a)), _in_every_lane(*side(product.b)))


def lanes(product: DotProduct, draws: Draws) -> DotOperands:
    """Put one element alone in each position, against rows that have no zeros."""
    length = product.length or LENGTH
    a, b = (values[values != 0] for values in map(finite_values, (product.a, product.b)))
    alone = spread(np.arange(length), 2 * LENGTH)[:, None] == np.arange(length)
    left = np.vstack([alone, np.where(alone, draws.choice(a, length), 0)])
    right = np.vstack([np.ones(length), draws.choice(b, (2, length))])

    def scaled(values: Array, format: NumberFormat) -> ValueRows:
        exponents = draws.below(7, (len(values), block_count(length))) - 3
        return ValueRows(values, exponents + headroom(product, format) // 2)

    return operands_of(product, scaled(left, product.a), scaled(right, product.b))


def subnormals(product: DotProduct, draws: Draws) -> DotOperands:
    """Let rows of small elements meet rows of any, so that the largest product has a subnormal factor."""
    length = length_with_addend(product)

    def side(format: NumberFormat) -> ValueRows:
        values = finite_values(format)
        limit = 2.0**format.min_exponent if isinstance(format, FloatFormat) else 0.25
        small = values[np.abs(values) < limit]
        rows = np.vstack([draws.choice(small, (8, length)), draws.choice(values, (8, length))])
        exponents = draws.below(25, (len(rows), block_count(length))) - 12
        return ValueRows(rows, exponents // 3 if product.result is F16 else exponents)

    return operands_of(product, side(product.a), side(product.b), earlier_blocks=1)


def scales(product: DotProduct, draws: Draws) -> DotOperands:
    """Let every scale of the first operand meet the extreme scales of the second, and a scale of 1."""
    elements = [1.5] * len(_EVERY_SCALE) + [product.a.largest] * 3 + [product.a.value_of(1)] * 3
    left = _alone(product, np.array(elements), np.r_[_EVERY_SCALE, _EVERY_SCALE[:3], _EVERY_SCALE[-3:]])
    partners = [1, -product.b.largest, product.b.value_of(1)]
    values, exponents = np.array([*itertools.product(partners, (-127, 0, 127)), (1, -126), (1, 126)]).T
    return operands_of(product, left, _in_every_lane(values, exponents.astype(int)))


def scaled_elements(product: DotProduct, draws: Draws) -> DotOperands:
    """Give element times scale every exponent, and let the other operand bring the result into range.

    Each element has all its bits set, so a unit that converts it to f16, bf16 or f32 loses some near a limit.
    """
    values, result = np.unique(finite_values(product.a)), product.result
    values = np.append(values[values > 0], values[0])  # The most negative integer has a binade to itself.
    binades = exponent_of(values)
    is_last = np.diff(binades, append=binades[-1] + 1) != 0
    elements, binades = values[is_last], binades[is_last]
    reach = E8M0.bias * product.has_scales
    wanted = np.arange(lowest_exponent(product.a) - reach, binades.max() + reach + 1)
    # Scale byte 0 is used only where it must be, since a unit may read it as zero.
    chosen = np.searchsorted(binades, wanted - wanted.clip(min(1 - reach, 0), reach))
    partner_count = 1 + 2 * -(-reach // min(result.max_exponent - result.min_exponent, E8M0.bias))
    partners = np.linspace(-reach, reach, partner_count).astype(int)
    left = _alone(product, elements[chosen], wanted - binades[chosen])
    return operands_of(product, left, _in_every_lane(np.ones(partner_count), partners))


def _alone(product: DotProduct, elements: Array, exponents: Array) -> ValueRows:
    """Return a block for each element, which is in the next lane each time."""
    values, rows = np.zeros((len(elements), LANE_COUNT)), np.arange(len(elements))
    values[rows, rows % lane_count(product)] = elements
    return ValueRows(values, exponents[:, None])


def _in_every_lane(elements: Array, exponents: Array) -> ValueRows:
    return ValueRows(np.repeat(elements[:, None], LANE_COUNT, axis=1), exponents[:, None])
