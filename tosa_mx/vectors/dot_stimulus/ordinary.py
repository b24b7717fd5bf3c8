"""Cases that aim at no one part of a unit: random codes, Gaussian data and the specification's test sets."""

import numpy as np

from tosa_mx.designs import LANE_COUNT, block_count
from tosa_mx.designs.accumulator import EXACT, DotOperands, DotProduct, all_results
from tosa_mx.formats import F16, F32, MX, NumberFormat
from tosa_mx.numerics import Array, Tensor, cast, power_of_two
from tosa_mx.vectors.dot_stimulus.appendix import USUAL_LENGTH, appendix_data
from tosa_mx.vectors.dot_stimulus.ports import addend_of, fitted, headroom, length_with_addend, operands_of
from tosa_mx.vectors.dot_stimulus.rows import ValueRows, finite_values
from tosa_mx.vectors.stimulus import Draws


def random(product: DotProduct, draws: Draws) -> DotOperands:
    """Draw any finite codes. The scales of each row are further apart than those of the row before."""
    length = length_with_addend(product)

    def side(format: NumberFormat) -> ValueRows:
        spreads = np.arange(24)[:, None] // (4 if product.result is F16 else 1)
        exponents = draws.below(2 * spreads + 1, (len(spreads), block_count(length))) - spreads
        values = draws.choice(finite_values(format), (len(spreads), length))
        return ValueRows(values, exponents + headroom(product, format))

    return operands_of(product, side(product.a), side(product.b), earlier_blocks=1)


def random_addends(product: DotProduct, draws: Draws) -> DotOperands:
    """Draw any finite codes, and addends with any bits. Half of the addends nearly cancel their sum."""
    count, length, precision = 64, product.length or LANE_COUNT, product.result.precision

    def side(format: NumberFormat) -> ValueRows:
        values = draws.choice(finite_values(format), (count, length))
        values[::2, 4:] = 0  # The addend then meets the whole sum at once, even if groups are small.
        return ValueRows(values, draws.below(5, (count, 1)) - 2 + headroom(product, format))

    operands = operands_of(product, side(product.a), side(product.b))
    sums = all_results(EXACT, product, operands).reshape(count, count)
    factors = draws.words(sums.shape) / 2**31 - 1
    distances = draws.below(2 * precision + 9, sums.shape) - precision - 4
    overlapping = factors * power_of_two(distances)
    cancelling = factors * power_of_two(-np.abs(distances)) - 1
    addends = np.where(np.isfinite(sums), sums, 1) * np.where(
        draws.flags(sums.shape), overlapping, cancelling
    )
    return operands._replace(c=addend_of(product, addends))


def gaussian(length: int, product: DotProduct, draws: Draws) -> DotOperands:
    """Draw Gaussian data, and cast it as a model would."""
    shapes = [
        (1, rows // (1 + min(block_count(length) // 16, 2)), length + LANE_COUNT * product.has_addend)
        for rows in (12, 15)
    ]
    a, b = (draws.gaussian(shape).astype(np.float32) for shape in shapes)
    if not product.has_scales:
        return operands_of(product, ValueRows(a[0]), ValueRows(b[0]), earlier_blocks=1)
    return fitted(product, _cast(a, product.a), _cast(b, product.b), earlier_blocks=1)


def test_set(number: int, product: DotProduct, draws: Draws) -> DotOperands:
    """Return one of the specification's test sets. They have no addend, so any addend is zero."""
    a, b = (appendix_data(number, side, product.length or USUAL_LENGTH, product.result) for side in (0, 1))
    return fitted(product, _cast(a, product.a), _cast(b, product.b))


def _cast(rows: Array, format: NumberFormat) -> Tensor:
    whole_blocks = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % LANE_COUNT)])
    return cast(Tensor(F32, whole_blocks), MX[format])
