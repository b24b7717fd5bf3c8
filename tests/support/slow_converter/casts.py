"""Whole casts. Codes come and go as flat lists of integers, and scale bytes as a list of rows."""

import math
from functools import cache

from support import oracle
from support.slow_converter.arithmetic import (
    exactly,
    exponent_of,
    is_nan,
    is_negative,
    is_ordinary,
    is_special,
    largest_of,
    last_place,
    narrowed,
    number_of,
    power,
    reciprocal,
    signed,
    times,
)
from support.slow_converter.elements import Reader, Writer, read, write
from support.slow_converter.scales import Scaler, Search, from_blocks, maximum_of, meaning_of, scale_of


def _stage(record, choices, *types, **facts):
    """Return a stage's record, filled with those of the choices that it has a field for."""
    own = {key: _frozen(value) for key, value in choices.items() if key in record._fields}
    return record(*types, **facts, **own)


def _frozen(value):
    if isinstance(value, dict):
        return tuple(value.items())
    return tuple(value) if isinstance(value, list) else value


def _pieces(items, size):
    return [tuple(items[start : start + size]) for start in range(0, len(items), size)]


def _reordered(choices, results):
    """Return one block's results in the converter's order of lanes."""
    half = len(results) // 2
    match choices.get("lane_order", "in-order"):
        case "in-order":
            return results
        case "pairs-swapped":
            return [code for pair in _pieces(results, 2) for code in pair[::-1]]
        case "reversed":
            return results[::-1]
        case "interleaved":
            return [code for pair in zip(results[:half], results[half:], strict=True) for code in pair]
        case "deinterleaved":
            return results[::2] + results[1::2]


def plain(choices, source, result, codes, unsigned=False):
    """Return the codes of a cast that has no block-scaled side."""
    reader = _stage(Reader, choices, source, unsigned=unsigned)
    writer = _stage(Writer, choices, source, result)
    return [write(writer, read(reader, code)) for code in codes]


def nvvm(choices, result, codes, relu):
    """Return the codes of NVVM's conversion of pairs of f32. Any NaN gives the highest positive code."""
    clears_negatives = relu and choices.get("relu", "applied") == "applied"
    reader = _stage(Reader, choices, "f32")
    writer = _stage(Writer, choices, "f32", result, always_saturates=True, clears_negatives=clears_negatives)
    highest_code = 2 ** (oracle.bits_of(result) - 1) - 1
    numbers = [read(reader, code) for code in codes]
    results = [highest_code if is_nan(x) else write(writer, x) for x in numbers]
    return [code for pair in _pieces(results, 2) for code in _reordered(choices, list(pair))]


def encode(choices, source, result, codes, blocks_in_row):
    """Return the codes and the scale bytes of a cast to block-scaled, both as flat lists."""
    reader, search = _stage(Reader, choices, source), _stage(Search, choices)
    scaler = _stage(Scaler, choices, source, result)
    writer = _stage(Writer, choices, source, result, always_saturates=True)
    inputs_through, finite_products = choices.get("inputs_through", "exact"), choices.get("finite_products")
    blocks = _pieces(codes, 32)
    own_maxima = [_block_maximum(reader, search, block) for block in blocks]
    maxima = from_blocks(choices.get("scale_from", "own"), _pieces(own_maxima, blocks_in_row))
    results, scale_bytes = [], []
    for block, maximum in zip(blocks, maxima, strict=True):
        byte, divisor = scale_of(scaler, maximum)
        numbers = {code: read(reader, code) for code in set(block)}
        has_specials = any(map(is_special, numbers.values()))
        written = {}
        for code, x in numbers.items():
            if byte == 255 and is_special(maximum):
                written[code] = oracle.code_of(result, is_nan(x) and is_negative(x), math.nan)
            elif has_specials and _is_cleared(choices, x):
                written[code] = 0
            elif is_nan(x) and choices.get("special_elements") == "nan-signed-zero":
                written[code] = write(writer, signed(is_negative(x), 0))
            else:
                written[code] = _element(reader, writer, inputs_through, finite_products, code, divisor)
        results += _reordered(choices, [written[code] for code in block])
        scale_bytes.append(byte)
    return results, scale_bytes


@cache
def _block_maximum(reader, search, block):
    return maximum_of(search, [read(reader, code) for code in block])


def _is_cleared(choices, x):
    """Return whether a number in a block with NaN or Inf gets code 0."""
    if not is_special(x):
        return choices.get("beside_specials") == "zero"
    treatment = choices.get("special_elements")
    return treatment == "zero" or (treatment == "nan-zero" and is_nan(x))


@cache
def _element(reader, writer, inputs_through, finite_products, code, divisor):
    x = times(narrowed(read(reader, code), inputs_through), reciprocal(exactly(divisor)))
    if finite_products and not is_nan(x):
        room = largest_of("f32") / (exactly(divisor) if 1 < divisor < math.inf else 1)
        place = last_place(room, writer.result)
        x = signed(is_negative(x), min(abs(x), room // place * place))
    return write(writer, x)


def decode(choices, source, result, codes, scale_rows):
    """Return the codes of a cast from block-scaled."""
    reader, writer = _stage(Reader, choices, source), _stage(Writer, choices, source, result)
    applied, bias_error = choices.get("scale_applied", "multiplied"), choices.get("bias_error", 0)
    scale_bytes = from_blocks(choices.get("scale_from", "own"), scale_rows)
    results = []
    for block, byte in zip(_pieces(codes, 32), scale_bytes, strict=True):
        exponent = byte - 127 + bias_error
        usual = math.nan if byte == 255 else 2.0**exponent
        scale = exactly(meaning_of(byte, choices.get("scale_meanings", {}), usual))
        if choices.get("scale_type") == "result":
            scale = _converted(scale, result)
        written = {}
        for code in set(block):
            x = narrowed(read(reader, code), choices.get("inputs_through", "exact"))
            product = times(x, scale) if applied == "multiplied" else _added_to_exponent(applied, x, exponent)
            written[code] = write(writer, product)
        results += _reordered(choices, [written[code] for code in block])
    return results


def _converted(scale, name):
    return number_of(name, write(Writer("f32", name), scale))


def _added_to_exponent(applied, x, exponent):
    """Return the f32 that results if an exponent is added to the 8-bit exponent field of an element."""
    if x == 0 and not applied.endswith("zeros-too"):
        return x
    sign, fraction = is_negative(x), 0
    if is_ordinary(x):
        field, fraction = exponent_of(x) + 127, int((abs(x) / power(exponent_of(x)) - 1) * 2**23)
    else:
        field, fraction = 255 if x else 0, is_nan(x) << 22
    carry, field = divmod(field + exponent, 256)
    if applied.startswith("carries"):
        sign = (sign + carry) % 2
    result = number_of("f32", sign << 31 | field << 23 | fraction)
    return times(x, math.nan) if is_nan(result) else result
