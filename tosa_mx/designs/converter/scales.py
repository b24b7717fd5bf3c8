"""Models how a converter chooses the scale of a block, and how it applies one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.blocks import E8M0
from tosa_mx.designs.conversions import Conversion
from tosa_mx.designs.converter.choices import Choices
from tosa_mx.designs.converter.narrowings import NARROWINGS, in_working_type, nearest, nearest_significand
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, Limit, exponent_of, limit_of, power_of_two

BYTE_VALUES = NAN_SCALE + 1
NO_SCALE = -1000  # the unclamped byte of a block whose maximum is zero, or has become so


class Scales(NamedTuple):
    """The scale byte of each block, at three points in the converter."""

    stored: Array  # the byte that is written
    used: Array  # the byte that the elements are divided by, which lacks the bias error
    unclamped: Array  # the byte that the scale rule gives, which may be out of range


def limit(choices: Choices, conversion: Conversion) -> Limit:
    """Return the limit that the scale must bring a block's maximum under, before `scale_offset` is added."""
    rule, value = choices.scale_rule, conversion.result
    if isinstance(rule, str):
        result = limit_of(value, rule)
    else:
        result = Limit(rule * 2.0**value.max_exponent, inclusive=False)
    if choices.on_threshold != "rule":
        result = result._replace(inclusive=choices.on_threshold == "stays")
    if choices.threshold_type == "input" and isinstance(conversion.source, FloatFormat):
        result = result._replace(value=float(nearest_significand(np.array(result.value), conversion.source)))
    return result


def block_maxima(choices: Choices, blocks: Array) -> Array:
    """Return each block's maximum, which may be NaN or Inf. Only keys of `Stage.MAXIMUM` may affect this."""
    seen = blocks
    if choices.maximum_without:
        seen = blocks.copy()
        seen[:, choices.maximum_without] = 0
    maxima = _MAXIMA[choices.maximum](seen)
    is_plain = seen is blocks and choices.maximum == "magnitude"
    special = ~np.isfinite(maxima) if is_plain else ~np.isfinite(blocks).all(axis=1)
    if choices.specials_found != "by-maximum" and special.any():
        nans = np.isnan(blocks[special])
        infinities = np.isinf(blocks[special])
        others = _MAXIMA[choices.maximum](np.where(nans | infinities, 0, seen[special]))
        if choices.specials_found not in ("infinity-never", "never"):
            others[infinities.any(axis=1)] = np.inf
        maxima[special] = np.where(_NAN_FOUND[choices.specials_found](nans), np.nan, others)
    return NARROWINGS[choices.maximum_through](maxima)


def _first_by_exponent(blocks: Array) -> Array:
    return np.asarray(np.abs(blocks[np.arange(len(blocks)), exponent_of(blocks).argmax(axis=1)]))


_MAXIMA: dict[str, Callable[[Array], Array]] = {
    "magnitude": lambda blocks: np.abs(blocks).view(np.int64).max(axis=1).view(np.float64),  # NaN is on top
    "signed": lambda blocks: np.abs(blocks.max(axis=1).clip(0)),
    "signed-then-magnitude": lambda blocks: np.abs(blocks.max(axis=1)),
    "first-by-exponent": _first_by_exponent,
    "last-by-exponent": lambda blocks: _first_by_exponent(blocks[:, ::-1]),
}
_NAN_FOUND: dict[str, Callable[[Array], Array | np.bool_]] = {
    **dict.fromkeys(("apart", "infinity-never"), lambda nans: nans.any(axis=1)),
    **dict.fromkeys(("nan-never", "never"), lambda nans: np.zeros(len(nans), bool)),
    "nan-if-all": lambda nans: nans.all(axis=1),
    "nan-in-lane-0": lambda nans: nans[:, 0],  # `if (x > maximum) maximum = x` keeps only that one
}


def from_neighbours(choices: Choices, per_block: Array) -> Array:
    """Apply `scale_from` to a maximum or a scale byte for each block, and return a flat array."""
    rows, flat = per_block.reshape(-1, per_block.shape[-1]), per_block.reshape(-1)
    sources: dict[str, Callable[[], Array]] = {
        "own": lambda: flat,
        "previous": lambda: np.roll(flat, 1),
        "previous-or-own": lambda: np.append(flat[:1], flat[:-1]),
        "previous-or-zero": lambda: np.append(np.zeros_like(flat[:1]), flat[:-1]),
        "row-so-far": lambda: np.maximum.accumulate(rows, axis=1),
        "tensor-so-far": lambda: np.maximum.accumulate(flat),
        "row": lambda: rows.max(axis=1).repeat(rows.shape[1]),
        "first-of-row": lambda: rows[:, 0].repeat(rows.shape[1]),
        "first-row": lambda: np.tile(rows[0], len(rows)),
        "transposed": lambda: rows.T,
    }
    return sources[choices.scale_from]().reshape(-1)


def unclamped_bytes(choices: Choices, conversion: Conversion, maxima: Array) -> Array:
    """Return the byte of the smallest scale that brings each maximum under the limit, without clamping."""
    bound, source = limit(choices, conversion), conversion.source
    # Both numbers have few bits, so their float64 quotient is a power of two only if the exact one is.
    ratios = in_working_type(maxima / bound.value, choices.ratio_type, source)
    if choices.log2_type == "exact":
        exponents = exponent_of(ratios)
        exponents += ratios > power_of_two(exponents) if bound.inclusive else 1
    else:

        def rounded(values: Array) -> Array:
            return in_working_type(values, choices.log2_type, source)

        if choices.log2_of == "ratio":
            logarithms = rounded(np.log2(ratios))
        elif choices.log2_of == "maximum":
            logarithms = rounded(np.log2(maxima)) - np.log2(bound.value)
        else:
            logarithms = rounded(rounded(np.log2(maxima)) - rounded(np.log2(np.array([bound.value]))))
        logarithms = np.nan_to_num(logarithms).clip(NO_SCALE, -NO_SCALE)
        exponents = (np.ceil(logarithms) if bound.inclusive else np.floor(logarithms) + 1).astype(np.int64)
    return np.where(ratios == 0, NO_SCALE, exponents + (E8M0.bias + choices.scale_offset))


def choose_scales(choices: Choices, conversion: Conversion, maxima: Array) -> Scales:
    """Return the scales of blocks with these maxima, after clamping and the special cases."""
    unclamped = unclamped_bytes(choices, conversion, maxima)
    is_zero = unclamped == NO_SCALE
    used = np.minimum(np.maximum(unclamped, choices.lowest_scale), choices.highest_scale)
    for treatment, beyond in (
        (choices.below_lowest, (unclamped < choices.lowest_scale) & ~is_zero),
        (choices.above_highest, unclamped > choices.highest_scale),
    ):
        if isinstance(treatment, int):
            used = np.where(beyond, treatment, used)
        elif treatment != "clamped":
            outcomes: dict[str, Array | int] = {"wraps": unclamped % BYTE_VALUES, "nan": NAN_SCALE, "zero": 0}
            used = np.where(beyond, outcomes[treatment], used)
    stored = used + choices.bias_error
    if choices.bias_error_wraps:
        stored %= BYTE_VALUES
    elif choices.bias_error:
        stored = stored.clip(0, E8M0.largest_code)
    if choices.bias_error:
        stored[used == NAN_SCALE] = NAN_SCALE
    if isinstance(choices.zero_block_scale, int):
        stored[is_zero if choices.ratio_underflow == "zero-block" else maxima == 0] = choices.zero_block_scale
    if not np.isfinite(maxima).all():
        given = choices.infinity_scale
        infinity_byte = given if isinstance(given, int) else limit(choices, conversion).infinity_scale
        for found, byte in ((np.isinf(maxima), infinity_byte), (np.isnan(maxima), choices.nan_scale)):
            stored[found], meant = byte, byte - choices.bias_error
            used[found] = unclamped[found] = meant % BYTE_VALUES if choices.bias_error_wraps else meant
    return Scales(stored, used, unclamped)


def divisors(choices: Choices, used: Array, unclamped: Array) -> Array:
    """Return the number that each block's elements are divided by.

    Byte 255 stands for 2^128 here, because the scale of a block of finite numbers may have wrapped onto it.
    """
    values = _with_meanings(choices, power_of_two(np.arange(BYTE_VALUES) - E8M0.bias))
    inside = used.clip(0, NAN_SCALE)
    result = values[inside]
    if choices.bias_error:  # This can take the scale of a block with NaN or Inf beyond the bytes.
        result = np.where(used == inside, result, power_of_two(used - E8M0.bias))
    if isinstance(choices.above_highest, int):
        result = np.where((unclamped > choices.highest_scale) & (unclamped != used), np.inf, result)
    if choices.clamped_elements.startswith("unclamped"):
        # Where the scale comes to zero, converters divide by 1.
        exact = np.where(unclamped == NO_SCALE, 1, power_of_two(unclamped.clip(-500, 500) - E8M0.bias))
        is_past = unclamped != used if choices.clamped_elements == "unclamped" else unclamped < used
        return np.where(is_past, exact, result)
    return np.where(unclamped < used, np.inf, result) if choices.clamped_elements == "zeroed" else result


def scaled(choices: Choices, conversion: Conversion, elements: Array, scale_bytes: Array) -> Array:
    """Return the results of a cast from block-scaled, before they are rounded."""
    if choices.scale_applied != "multiplied":
        return _added_to_exponents(choices, elements, scale_bytes)
    values = power_of_two(np.arange(BYTE_VALUES) - E8M0.bias + choices.bias_error)
    values[NAN_SCALE] = np.nan
    values = _with_meanings(choices, values)
    if choices.scale_type == "result":
        values = nearest(values, conversion.result)
    return np.asarray(elements * values[scale_bytes])


def _with_meanings(choices: Choices, values: Array) -> Array:
    """Write the design's `scale_meanings` into a table of each scale byte's value, and return the table."""
    for byte, meaning in choices.scale_meanings:
        values[byte] = meaning
    return values


def _added_to_exponents(choices: Choices, elements: Array, scale_bytes: Array) -> Array:
    """Add each scale to the exponent field of its elements as f32, whose field is the same as bf16's."""
    fraction_bits, sign_bit = 23, 1 << 31
    words = elements.astype(np.float32).view(np.uint32).astype(np.int64)
    sums = words + ((scale_bytes.astype(np.int64) - E8M0.bias + choices.bias_error) << fraction_bits)
    if choices.scale_applied.startswith("wraps"):
        sums = (sums & (sign_bit - 1)) | (words & sign_bit)
    results = sums.astype(np.uint32).view(np.float32).astype(np.float64)
    return (
        results if choices.scale_applied.endswith("zeros-too") else np.where(elements == 0, elements, results)
    )
