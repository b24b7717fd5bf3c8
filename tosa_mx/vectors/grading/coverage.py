"""Measures, from their data, what a cast's cases exercise and what they leave out."""

from collections.abc import Mapping

import numpy as np

from tosa_mx.designs import (
    LANE_COUNT,
    LANES,
    CastKind,
    Conversion,
    codes_of,
    every_value,
    lane_values,
    tensor_of,
)
from tosa_mx.designs.converter import Choices, choose_scales, convert, divisors, scaled
from tosa_mx.formats import BOOL, FloatFormat, IntFormat, NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, normal_min, spacing

Coverage = dict[str, object]

_MOST_LISTED_BITS = 16  # the codes of a wider type are too many to cover


def coverage_of(
    conversion: Conversion, choices: Choices, operand: Tensor, expected: Tensor
) -> dict[str, Coverage]:
    """Return what the operand and the expected result cover, under the keys of the JSON report."""
    with np.errstate(all="ignore"):  # signalling NaNs, and infinity minus infinity
        values = codes_of(operand) if conversion.unsigned else lane_values(conversion, operand)
        if conversion.kind is CastKind.ENCODE:
            coverage = _encoding_coverage(conversion, choices, values, expected)
        elif conversion.kind is CastKind.DECODE:
            coverage = _decoding_coverage(conversion, choices, values, operand)
        else:
            coverage = _plain_cast_coverage(conversion, values, operand)
        return coverage | {"special_values": _coverage_by_name(_special_values(conversion, values))}


def _encoding_coverage(
    conversion: Conversion, choices: Choices, values: Array, expected: Tensor
) -> dict[str, Coverage]:
    assert expected.scales is not None
    format, magnitudes, maxima = conversion.result, np.abs(values), np.abs(values).max(axis=1, keepdims=True)
    is_finite = np.isfinite(maxima[:, 0]) & (expected.scales.reshape(-1) != NAN_SCALE)
    finite_codes = np.isfinite(every_value(format))
    codes = _seen(codes_of(expected).reshape(-1, LANE_COUNT)[is_finite], len(finite_codes))

    scales = _seen(expected.scales, NAN_SCALE + 1)
    possible = scales | _possible_scales(conversion, choices)
    is_maximum = (magnitudes == maxima)[is_finite]
    sole_maxima = is_maximum[is_maximum.sum(axis=1) == 1]

    _, used, unclamped = choose_scales(choices, conversion, maxima[:, 0])  # a design may store another byte
    exact = (values / divisors(choices, used, unclamped)[:, None])[is_finite]
    return {
        "scale_bytes": _coverage_by_number(scales, possible) | {"impossible": runs_of(~possible)},
        "codes": _coverage_by_number(codes, finite_codes),
        "lanes": _coverage_by_number(sole_maxima.any(axis=0)),
        "ties": _ties(exact, format),
        "tie_lanes": _coverage_by_number(_is_tie(exact, format).any(axis=0)),
    }


def _decoding_coverage(
    conversion: Conversion, choices: Choices, values: Array, operand: Tensor
) -> dict[str, Coverage]:
    assert operand.scales is not None
    codes = codes_of(operand).reshape(-1, LANE_COUNT)[operand.scales.reshape(-1) != NAN_SCALE]
    seen = np.zeros((1 << conversion.source.bits, LANE_COUNT), bool)
    seen[codes, LANES] = True
    coverage = {
        "scale_bytes": _coverage_by_number(_seen(operand.scales, NAN_SCALE + 1)),
        "codes": _coverage_by_number(seen.any(axis=1)),
        "lanes": _coverage_by_number(seen.all(axis=0)),
    }
    if _can_round(conversion, smallest_scale=conversion.block.scale.value_of(0)):
        products = scaled(choices, conversion, values, operand.scales.reshape(-1, 1))
        coverage["ties"] = _ties(products, conversion.result)
    return coverage


def _plain_cast_coverage(conversion: Conversion, values: Array, operand: Tensor) -> dict[str, Coverage]:
    coverage, bits = {}, conversion.source.bits
    if bits <= _MOST_LISTED_BITS:
        coverage["codes"] = _coverage_by_number(_seen(codes_of(operand), 1 << bits))
    if _can_round(conversion):
        coverage["ties"] = _ties(values.astype(np.float64), conversion.result, conversion.unsigned)
    return coverage


def _possible_scales(conversion: Conversion, choices: Choices) -> Array:
    """Return a mask of the scale bytes that some input gives. Trying both ends of each binade finds all."""
    source = conversion.source
    assert isinstance(source, FloatFormat)
    subnormals = 1 << np.arange(source.fraction_bits)
    starts = np.append(subnormals, np.arange(1, (1 << source.exponent_bits) + 1) << source.fraction_bits)
    maxima = np.concatenate([starts - 1, starts, [source.largest_code]])
    scales = convert(choices, conversion, tensor_of(maxima[:, None].repeat(LANE_COUNT, 1), source)).scales
    assert scales is not None
    return _seen(scales, NAN_SCALE + 1)


def _can_round(conversion: Conversion, smallest_scale: float = 1) -> bool:
    """Return whether an operand can lie between two results."""
    source, result = conversion.source, conversion.result
    if source is BOOL or not conversion.rounds:
        return False
    return source.precision > result.precision or source.value_of(1) * smallest_scale < result.value_of(1)


def _in_ulps(exact: Array, format: NumberFormat) -> Array:
    """Return each magnitude as a multiple of the format's spacing at that magnitude."""
    return np.asarray(np.abs(exact) / spacing(exact, format))


def _is_tie(exact: Array, format: NumberFormat) -> Array:
    steps = _in_ulps(exact, format)
    return np.asarray((steps - np.floor(steps) == 0.5) & (np.abs(exact) < format.largest))


def _ties(exact: Array, format: NumberFormat, unsigned: bool = False) -> Coverage:
    """Return the coverage of the four kinds of tie that tell the rounding modes apart."""
    ties = exact[_is_tie(exact, format)]
    is_odd = _in_ulps(ties, format) % 2 > 1
    signs = {"positive": ties > 0} | ({} if unsigned else {"negative": ties < 0})
    kinds = {
        f"{sign}, beyond an {parity} code": (has_sign & has_parity).any()
        for sign, has_sign in signs.items()
        for parity, has_parity in (("even", ~is_odd), ("odd", is_odd))
    }
    return _coverage_by_name(kinds) | {"count": len(ties)}


def _special_values(conversion: Conversion, values: Array) -> dict[str, np.bool_]:
    """Return, for each special value of the operand's type, whether it occurs."""
    format = conversion.source
    if isinstance(format, IntFormat):
        if format is BOOL:
            return {"false": (~values).any(), "true": values.any()}
        lowest, highest = format.value_of(format.maximum + 1), format.value_of(format.maximum)
        signed_ends = {"most negative": lowest, "largest": highest}
        ends = {"largest": (1 << format.bits) - 1} if conversion.unsigned else signed_ends
        found = {"0": values == 0} | {name: values == end for name, end in ends.items()}
    else:
        assert isinstance(format, FloatFormat)
        is_zero, is_negative, magnitudes = values == 0, np.signbit(values), np.abs(values)
        found = {"+0": is_zero & ~is_negative, "-0": is_zero & is_negative}
        found["subnormal"] = ~is_zero & (magnitudes < normal_min(format))
        found["largest"] = magnitudes == format.largest
        if format.has_infinity:
            found |= {"+inf": values == np.inf, "-inf": values == -np.inf}
        if format.nan_code is not None:
            found["nan"] = np.isnan(values)
    if conversion.kind is CastKind.ENCODE:
        found["zero block"] = (values == 0).all(axis=1)
    return {name: mask.any() for name, mask in found.items()}


def _seen(numbers: Array, count: int) -> Array:
    seen = np.zeros(count, bool)
    seen[numbers] = True
    return seen


def _coverage_by_number(seen: Array | np.bool_, among: Array | bool = True) -> Coverage:
    return {"covered": runs_of(np.asarray(seen & among)), "not_covered": runs_of(np.asarray(~seen & among))}


def _coverage_by_name(seen: Mapping[str, np.bool_]) -> Coverage:
    return {
        "covered": [name for name in seen if seen[name]],
        "not_covered": [name for name in seen if not seen[name]],
    }


def runs_of(mask: Array, start: int = 0) -> list[list[int]]:
    """Return the first and last index of each run of true values, counting from `start`."""
    edges = start + np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [[first, after - 1] for first, after in edges.reshape(-1, 2).tolist()]
