"""Runs a design and `slow_converter` on the same inputs, which are made here without the package.

A conversion is given by its name, such as `f32-to-mxint8`. Results are a flat list: the codes, and in
encoding the scale bytes after them.
"""

import random
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np

import tosa_mx
from support import oracle, slow_converter
from support.slow_converter.arithmetic import exponent_of, largest_of, last_place, number_of, power
from tosa_mx.designs import choices_of
from tosa_mx.designs.codes import codes_of, tensor_of
from tosa_mx.designs.conversions import conversions
from tosa_mx.designs.converter import convert

BLOCKS_IN_ROW = 4
_DTYPES = {"bf16": ml_dtypes.bfloat16, "f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2}


def parts_of(conversion):
    """Return a conversion's kind, and the types of its operand's and its result's elements."""
    source, result = conversion.removeprefix("unsigned-").removesuffix("-relu").split("-to-")
    if source.startswith("nvvm"):
        return "nvvm", "f32", result.removesuffix("x2")
    kind = "encode" if result.startswith("mx") else "decode" if source.startswith("mx") else "plain"
    return kind, source.replace("mxf", "f"), result.replace("mxf", "f")


def by_oracle(choices, conversion, seed=0):
    kind, source, result = parts_of(conversion)
    codes, scale_rows = inputs(conversion, seed)
    if kind == "encode":
        elements, scale_bytes = slow_converter.encode(choices, source, result, codes, BLOCKS_IN_ROW)
        return elements + scale_bytes
    if kind == "decode":
        return slow_converter.decode(choices, source, result, codes, scale_rows)
    if kind == "nvvm":
        return slow_converter.nvvm(choices, result, codes, relu=conversion.endswith("relu"))
    return slow_converter.plain(choices, source, result, codes, unsigned=conversion.startswith("unsigned"))


def by_design(choices, conversion, seed=0):
    kind, source, result = parts_of(conversion)
    codes, scale_rows = inputs(conversion, seed)
    design = tosa_mx.Design(**choices)
    if kind == "nvvm" or conversion.startswith("unsigned"):  # `Design` has no method for these.
        record = conversions()[conversion]
        operand = tensor_of(np.array(codes, np.uint64).reshape(-1, 2), record.source)
        return _flat(codes_of(convert(choices_of(design, record), record, operand)))
    if kind == "decode":
        values = np.uint8(codes).reshape(len(scale_rows), -1)
        return _flat(
            design.from_block_scaled(tosa_mx.BlockScaled(values, np.uint8(scale_rows), source), result)
        )
    x = oracle.as_stored(codes, source)
    x = x.view(_DTYPES.get(source, x.dtype))
    if kind == "plain":
        return _flat(design.cast(x, result))
    mx = design.to_block_scaled(x.reshape(-1, 32 * BLOCKS_IN_ROW), result)
    return _flat(mx.values) + _flat(mx.scales)


def _flat(array):
    return oracle.as_codes(array).ravel().tolist()


def disagreement(choices, conversion, wanted, seed=0):
    """Return a sentence about the first result in which the design departs from `wanted`, or None."""
    found, (codes, _) = by_design(choices, conversion, seed), inputs(conversion, seed)
    if conversion.endswith("-to-f8E4M3FN"):  # The sign of the NaN that an overflow gives is left open.
        found, wanted = ([0x7F if code == 0xFF else code for code in each] for each in (found, wanted))
    if found == wanted:
        return None
    wrong = [n for n, (ours, theirs) in enumerate(zip(found, wanted, strict=True)) if ours != theirs]
    n = next((n for n in wrong if n >= len(codes)), wrong[0])  # A wrong scale explains wrong elements.
    what = f"input {n}, {codes[n]:#x}," if n < len(codes) else f"the scale of block {n - len(codes)}"
    return f"In {conversion} with {choices}, {what} gives {found[n]:#x}, but the oracle gives {wanted[n]:#x}."


@cache
def inputs(conversion, seed):
    """Return the operand's codes as a flat list, and in decoding its rows of scale bytes."""
    (kind, source, result), draw = parts_of(conversion), random.Random(f"{conversion} {seed}")
    if kind == "encode":
        return [code for block in _blocks_to_encode(draw, source, result) for code in block], None
    if kind == "decode":
        return _blocks_to_decode(draw, source, result)
    if source in oracle.FLOATS:
        return _floats_to_cast(draw, source, result), None
    return _integers_to_cast(draw, source), None


def _sign_bit(name):
    return 1 << oracle.bits_of(name) - 1


def _code_near(name, size, nudge=0):
    """Return the finite positive code that is `nudge` codes above the one nearest to a size."""
    code = oracle.code_of(name, False, size, saturate=True)
    return min(max(code + nudge, 0), oracle.FLOATS[name].largest)


def _near_a_tie(draw, source, result, size, scale=1):
    """Return a code of either sign that, divided by the scale, is near a tie or a value of the result."""
    place = last_place(size, result)
    point = (size // place + draw.choice([0, 1, 1, 1]) * Fraction(1, 2)) * place
    nudge = draw.choice([0, 0, 0, 1, -1, -1]) << draw.choice(
        [0, draw.randrange(oracle.FLOATS[source].fraction_bits)]
    )
    return _code_near(source, point * scale, nudge) | draw.choice([0, _sign_bit(source)])


def _specials(name):
    """Return the codes of Inf and of two NaNs, or of NaN alone, with both signs."""
    spec = oracle.FLOATS[name]
    codes = sorted({spec.largest + 1, spec.nan, _sign_bit(name) - 1})
    return codes + [code | _sign_bit(name) for code in codes]


def _blocks_to_encode(draw, source, result):
    """Return blocks with maxima around every threshold, and with ties, subnormal numbers, NaN and Inf.

    Most lanes are zero, because the oracle's time goes with the number of distinct elements.
    """
    spec, sign, largest = oracle.FLOATS[source], _sign_bit(source), largest_of(result)
    binade = power(exponent_of(largest))

    def block_of(*codes):
        return draw.sample([*codes, sign, *[0] * (31 - len(codes))], 32)

    def elements_under(maximum, count):
        scale = power(exponent_of(number_of(source, maximum or 1))) / binade
        sizes = (binade * Fraction(draw.randrange(1, 64), 64) / 4 ** draw.randrange(3) for _ in range(count))
        return [_near_a_tie(draw, source, result, size, scale) for size in sizes]

    top = exponent_of(largest_of(source))
    thresholds = binade, largest, oracle.THRESHOLDS[result], binade * Fraction(5, 4)
    maxima = [
        _code_near(source, threshold / binade * power(exponent), nudge)
        for threshold in thresholds
        for exponent in (exponent_of(binade) - 1, top - 1, 2 - spec.bias, -spec.bias)
        for nudge in (-1, 0, 1, -(1 << spec.fraction_bits) >> 7, -(1 << spec.fraction_bits) >> 9)
    ]
    maxima += [1, 2, 5, 1 << spec.fraction_bits - 1, 1 << spec.fraction_bits, spec.largest - 1, spec.largest]
    maxima += [draw.randrange(spec.largest) for _ in range(12)]
    maxima += [_code_near(source, power(top // 2), -(1 << n)) for n in range(1, spec.fraction_bits, 3)]
    blocks = [block_of(maximum | draw.choice([0, sign]), *elements_under(maximum, 3)) for maximum in maxima]

    # The smallest ties and the largest subnormal element follow, under a scale of 1 where the source allows.
    maximum, least = _code_near(source, binade), number_of(result, 1)
    points = (
        least / 2,
        least * 3 / 2,
        least * 5 / 2,
        power(-6) if result == "mxint8" else _first_normal(result),
    )
    small = [_code_near(source, point, nudge) for point in points for nudge in (-1, 0, 1)]
    blocks.append(block_of(maximum, *small, *(code | sign for code in small), 1, 1 | sign))
    blocks.append([maximum, *elements_under(maximum, 31)])
    blocks.append([code | sign or sign + 1 for code in (maximum, *[maximum // 2] * 31)])
    low, high = _code_near(source, binade), _code_near(source, 2 * binade, -1)
    blocks += [[low, *[0] * 30, high], [high, *[0] * 30, low], [0] * 32, [sign] * 32]
    blocks += [[*[1] * lane, maximum, *[1] * (31 - lane)] for lane in (0, 7, 31)]
    draw.shuffle(blocks)
    # These come last, because under some values of `scale_from` a NaN hides all that follows it.
    specials = _specials(source)
    blocks += [[maximum, special, small[4] | sign, spec.largest, *[0] * 28] for special in specials]
    blocks += [[spec.nan] * 32, [spec.nan, maximum, *[0] * 30], [0, specials[0], spec.nan, *[maximum] * 29]]
    return [block_of(maximum)] * (-len(blocks) % BLOCKS_IN_ROW) + blocks


def _first_normal(name):
    return number_of(name, 1 << oracle.FLOATS[name].fraction_bits)


def _blocks_to_decode(draw, source, result):
    """Return elements of every sort, under the scales at which results underflow and overflow."""
    sign, spec = _sign_bit(source), oracle.FLOATS[result]
    underflow, overflow = (
        127 - spec.bias - spec.fraction_bits,
        127 + spec.bias - exponent_of(largest_of(source)),
    )
    scale_bytes = [0, 1, 127, 254, overflow, overflow + 1, 128 - spec.bias, 127 - spec.bias]
    scale_bytes += [underflow + step for step in (-2, -1, 0, 1, 2)] + [draw.randrange(255) for _ in range(2)]
    scale_bytes = [min(max(byte, 0), 254) for byte in draw.sample(scale_bytes, len(scale_bytes))] + [255]
    edges = [0, sign, 1, sign + 1, sign - 1, 2 * sign - 1]
    if source in oracle.FLOATS:
        edges += [oracle.FLOATS[source].largest, oracle.FLOATS[source].largest + 1]
    codes = []
    for _ in scale_bytes:
        distinct = edges + [draw.randrange(2 * sign) for _ in range(6)]
        codes += draw.sample((distinct * 3)[:32], 32)
    return codes, [scale_bytes[n : n + BLOCKS_IN_ROW] for n in range(0, len(scale_bytes), BLOCKS_IN_ROW)]


def _floats_to_cast(draw, source, result):
    """Return values around the result's ties and the ends of its range, and the source's own edges."""
    spec, sign = oracle.FLOATS[source], _sign_bit(source)
    if result in oracle.FLOATS:
        largest = largest_of(result)
        points = [number_of(result, 1) / 2, _first_normal(result), largest]
        points += [largest + last_place(largest, result) / 2]
    else:
        points = [Fraction(1, 2), Fraction(3), power(oracle.bits_of(result) - 1)]
    codes = [_code_near(source, point, nudge) for point in points for nudge in (-1, 0, 1)]
    codes += [0, 1, (1 << spec.fraction_bits) - 1, spec.largest]
    codes += [code | sign for code in codes]
    for _ in range(60):
        size = draw.choice(points) * Fraction(draw.randrange(1, 1024), 128)
        codes.append(_near_a_tie(draw, source, result, size))
    # The specification leaves the cast of a NaN to an integer unpredictable.
    takes_nan = result in oracle.FLOATS or result == "i1"
    return codes + [code for code in _specials(source) if takes_nan or abs(number_of(source, code)) > 0]


def _integers_to_cast(draw, source):
    """Return the ends of each narrower type, and integers with few bits set, among which ties are common."""
    bits = oracle.bits_of(source)
    sizes = [2**n + nudge for n in (0, 7, 8, 15, 16, 31) for nudge in (-1, 0, 1)]
    sizes += [sum(1 << draw.randrange(bits) for _ in range(3)) for _ in range(40)]
    return [sign * size % 2**bits for size in sizes for sign in (1, -1)]
