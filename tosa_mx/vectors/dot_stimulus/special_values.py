"""Cases for zeros, infinities and NaNs, as elements, as scales and as addends."""

import itertools

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, LANES, block_count, every_value, smallest_normal, tensor_of
from tosa_mx.designs.accumulator import ROW_BLOCKS, DotOperands, DotProduct
from tosa_mx.formats import F32, NumberFormat
from tosa_mx.numerics import Array, Tensor
from tosa_mx.vectors.dot_stimulus.ports import fitted, headroom, lane_count, length_with_addend, operands_of
from tosa_mx.vectors.dot_stimulus.rows import (
    NAN_EXPONENT,
    ValueRows,
    every_nan_code,
    finite_values,
    has_infinity,
    lowest_exponent,
    stacked,
)
from tosa_mx.vectors.stimulus import Draws

_DEEPEST_FACTOR = 12  # binades between the large and the small elements of a row


def zeros(product: DotProduct, draws: Draws) -> DotOperands:
    """Make zeros of either sign, from zero products, from terms that cancel, and by underflow."""
    length = length_with_addend(product)
    values = np.repeat([0.0, -0.0, -0.0, -0.0, -0.0, 1, -1, 1, -1, 0, 0], length).reshape(-1, length)
    exponents = np.zeros((len(values), block_count(length)), int)
    values[2, 0] = values[3, -1] = 0
    values[4, :2] = (1, -1)[:length]
    exponents[7:9] = -100  # These products underflow.
    # The last two rows have one small term, among zeros that have large exponents.
    for row, position in ((9, LANE_COUNT % length), (10, 0)):
        values[row, position], exponents[row] = 1.5, 60
        exponents[row, position // LANE_COUNT] = 0
    rows, quarter = ValueRows(values, exponents), lowest_exponent(F32) - 2
    a = stacked(rows, _nearly_smallest(product.a, -1, quarter // 2, length))
    b = stacked(rows, _nearly_smallest(product.b, 1, quarter - quarter // 2, length))
    return operands_of(product, a, b, earlier_blocks=1)


def _nearly_smallest(format: NumberFormat, sign: int, exponent: int, length: int) -> ValueRows:
    """Return rows that end with four elements scaled to `sign` * 2^exponent, and a small positive one.

    Their sums lie just short of -2^-149, so a total in f32 is zero only if the adder keeps the small product.
    That shows the lowest alignment even in a narrower result, by the sign of its zero.
    """
    powers = np.arange(lowest_exponent(format), format.max_exponent + 1)[:_DEEPEST_FACTOR]
    values = np.zeros((len(powers), length))
    values[:, -5:-1], values[:, -1] = sign * 2.0 ** powers[:, None], format.value_of(1)
    return ValueRows(values, np.tile(exponent - powers[:, None], block_count(length)))


def zero_totals(product: DotProduct, draws: Draws) -> DotOperands:
    """Add nothing, or the smallest product of either sign, to either zero, under each sum of the scales.

    The total of -0 comes from a product that just underflows, in the result's type or in f32. Each product is
    last in its block, so that no later group of that block can change the sign of a zero.
    """
    smallest, last_lane = product.a.value_of(1), LANE_COUNT + lane_count(product) - 1
    # Under each of these sums of the scales, the first product is a quarter of a type's smallest number.
    of_product = lowest_exponent(product.a) + lowest_exponent(product.b)
    sums = [lowest_exponent(total) - of_product - 2 for total in dict.fromkeys([product.result, F32])]
    first_of_b = min(sums[0] // 2, sums[-1] + E8M0.bias)
    firsts = [(0, first_of_b), *((-smallest, each - first_of_b) for each in sums)]
    seconds = list(itertools.product((0, smallest, -smallest), (-E8M0.bias, E8M0.bias)))
    rows = np.array(list(itertools.product(firsts, seconds)))  # For each block, an element and an exponent.
    left = np.zeros((len(rows), 2 * LANE_COUNT))
    left[:, [LANE_COUNT - 1, last_lane]] = rows[..., 0]

    exponents = np.arange(-E8M0.bias, E8M0.bias + 1)
    right = np.full((len(exponents), 2 * LANE_COUNT), product.b.value_of(1))
    a = ValueRows(left, rows[..., 1].astype(int))
    b = ValueRows(right, np.column_stack([np.full(len(exponents), first_of_b), exponents]))
    return operands_of(product, a, b, earlier_blocks=1)


def _among_ordinary(product: DotProduct, specials: list[float], draws: Draws) -> ValueRows:
    """Return four ordinary rows, of which the first is zeros, and then a row with a special in each lane."""
    length = length_with_addend(product)
    count, blocks = 4 + (LANE_COUNT if specials else 0), block_count(length)
    values = draws.choice(np.array([0.5, 1, -1, 1.5]), (count, length))
    values[0], values[1] = 0, 1
    if specials:
        positions = (LANES + LANE_COUNT * (LANES // 2 % blocks)) % length
        values[4 + LANES, positions] = np.resize(specials, LANE_COUNT)
    exponents = np.zeros((count, blocks), int)
    exponents[2], exponents[3] = -20, -E8M0.bias
    return ValueRows(values, exponents)


def nan_scales(product: DotProduct, draws: Draws) -> DotOperands:
    """Put a NaN scale on each of the first blocks in turn, over numbers and over zeros."""

    def side() -> ValueRows:
        plain = _among_ordinary(product, [], draws)
        blocks = block_count(plain.values.shape[1])
        marks = np.eye(min(blocks, ROW_BLOCKS), blocks, dtype=int) * NAN_EXPONENT
        return stacked(
            plain, ValueRows(np.repeat(plain.values[[3, 0]], len(marks), 0), np.tile(marks, (2, 1)))
        )

    return operands_of(product, side(), side(), earlier_blocks=1)


def nan_elements(product: DotProduct, draws: Draws) -> DotOperands:
    """Put a NaN in each lane of each operand that can hold one."""
    a, b = (
        _among_ordinary(product, [np.nan] if every_nan_code(format).size else [], draws)
        for format in (product.a, product.b)
    )
    return operands_of(product, a, b, earlier_blocks=1)


def infinities(product: DotProduct, draws: Draws) -> DotOperands:
    """Put an infinity in each lane, and follow one with another infinity or a NaN."""

    def side(format: NumberFormat) -> ValueRows:
        if not has_infinity(format):
            return _among_ordinary(product, [], draws)
        rows = _among_ordinary(product, [np.inf, -np.inf], draws)
        pairs = np.ones_like(rows.values[:4])
        pairs[:, 0] = np.inf
        pairs[range(4), np.mod([1, -1, -1, 2], pairs.shape[1])] = -np.inf, -np.inf, np.inf, np.nan
        return stacked(rows, ValueRows(pairs))

    return operands_of(product, side(product.a), side(product.b), earlier_blocks=1)


def class_pairs(product: DotProduct, draws: Draws) -> DotOperands:
    """Let each class of element meet each other class in each lane.

    A finite class fills its row. An infinity or a NaN is alone among zeros, since one would hide another.
    """
    lanes = lane_count(product)

    def side(format: NumberFormat) -> Tensor:
        values = every_value(format)
        finite = [draws.choice(codes, lanes) for codes in _finite_classes(format) if codes.size]
        special = np.flatnonzero(~np.isfinite(values))[:, None, None] * np.eye(lanes, dtype=int)
        codes = np.pad(np.vstack([*finite, *special]), [(0, 0), (0, LANE_COUNT - lanes)])[None]
        return tensor_of(codes, format, np.full((*codes.shape[:2], 1), E8M0.bias + headroom(product, format)))

    return fitted(product, side(product.a), side(product.b))


def _finite_classes(format: NumberFormat) -> list[Array]:
    """Return the codes of the zeros, subnormal numbers, normal numbers and largest numbers of each sign."""
    values, finite = every_value(format), finite_values(format)
    is_zero, is_largest = values == 0, (values == finite.max()) | (values == finite.min())
    is_subnormal = ~is_zero & (np.abs(values) < smallest_normal(format))
    is_normal = np.isfinite(values) & ~(is_zero | is_subnormal | is_largest)
    classes = itertools.product((is_zero, is_subnormal, is_normal, is_largest), (False, True))
    return [np.flatnonzero(is_in_class & (np.signbit(values) == sign)) for is_in_class, sign in classes]


def addends(product: DotProduct, draws: Draws) -> DotOperands:
    """Add each class of addend, and addends of every exponent, to each class of sum."""
    result = product.result
    fields = np.arange(1 << result.exponent_bits) << result.fraction_bits
    single_bits, smallest_normal_code = 1 << np.arange(result.fraction_bits), 1 << result.fraction_bits
    magnitudes = np.concatenate([
        fields | draws.below(smallest_normal_code, len(fields)),
        single_bits,
        fields[-1] | single_bits,  # These are NaNs, and all but one are signalling.
        [0, smallest_normal_code - 1, smallest_normal_code],
        [result.largest_code, result.largest_code + 1, result.sign_bit - 1],
    ])  # fmt: skip
    codes = np.concatenate([magnitudes, magnitudes | result.sign_bit])
    sums = [_lone_terms(product, format) for format in (product.a, product.b)]
    # The rows of the second operand give the classes of sum, unless only the first can hold the specials.
    is_swapped = len(sums[0].values) > len(sums[1].values)
    plain = ValueRows(np.ones((len(codes), LANE_COUNT)))
    operands = operands_of(product, *((sums[0], plain) if is_swapped else (plain, sums[1])))
    addend = np.broadcast_to(codes if is_swapped else codes[:, None], operands.result_shape)
    return operands._replace(c=tensor_of(addend, result))


def _lone_terms(product: DotProduct, format: NumberFormat) -> ValueRows:
    """Return a block for each class of sum: either zero, either sign, and any infinity or NaN."""
    terms = [0.0, -0.0, 1, -1, *([np.inf, -np.inf] if has_infinity(format) else [])]
    terms += [np.nan] if every_nan_code(format).size else []
    values = np.copysign(np.zeros((len(terms), LANE_COUNT)), np.array(terms)[:, None])
    values[:, 0] = terms
    return stacked(ValueRows(values), ValueRows(values[2:3], NAN_EXPONENT * product.has_scales))
