"""Computes the result of a converter that makes given choices."""

import numpy as np

from tosa_mx.designs.codes import codes_of, tensor_of
from tosa_mx.designs.conversions import CastKind, Conversion
from tosa_mx.designs.converter.choices import TOSA, Choices
from tosa_mx.designs.converter.elements import quotients, read, write
from tosa_mx.designs.converter.narrowings import NARROWINGS
from tosa_mx.designs.converter.scales import (
    Scales,
    block_maxima,
    choose_scales,
    divisors,
    from_neighbours,
    scaled,
)
from tosa_mx.numerics import NAN_SCALE, Array, Tensor, cast, encode


def convert(choices: Choices, conversion: Conversion, operand: Tensor) -> Tensor:
    """Return the converter's result. TOSA's own casts compute it where they can, as they are much faster."""
    rule, others = choices.scale_rule, choices.changed({"scale_rule": "tosa", "open": TOSA.open})
    if (others != TOSA or not isinstance(rule, str)) and operand.data.size:
        return modelled(choices, conversion, operand)
    if conversion.kind is CastKind.ENCODE and isinstance(rule, str):
        return cast(operand, conversion.block, scale_rule=rule)
    return conversion.expected(operand)


def modelled(choices: Choices, conversion: Conversion, operand: Tensor) -> Tensor:
    """Return the converter's result by modelling each of its stages."""
    scales = None
    with np.errstate(all="ignore"):
        values = read(choices, conversion, codes_of(operand).reshape(-1, conversion.lanes))
        if conversion.kind is CastKind.ENCODE:
            shape = conversion.block.scale_shape(operand.shape)
            maxima = from_neighbours(choices, block_maxima(choices, values).reshape(shape))
            chosen = choose_scales(choices, conversion, maxima)
            codes = element_codes(choices, conversion, values, maxima, chosen)
            scales = chosen.stored.reshape(shape)
        elif operand.scales is not None:
            codes = decoded(choices, conversion, values, from_neighbours(choices, operand.scales)[:, None])
        else:
            codes = write(choices, conversion, values)
    if choices.lane_order != "in-order":
        codes = codes[:, lane_sources(choices.lane_order, conversion.lanes)]
    return tensor_of(codes.reshape(operand.shape), conversion.result, scales)


def element_codes(
    choices: Choices, conversion: Conversion, blocks: Array, maxima: Array, scales: Scales
) -> Array:
    """Return the codes of the elements of some blocks, whose scales have been chosen."""
    stored, used, unclamped = scales
    exact = quotients(choices, conversion, blocks, divisors(choices, used, unclamped)[:, None])
    exact = _with_nan_signs(exact, blocks)
    if choices.special_elements == "nan-signed-zero":
        exact = np.where(np.isnan(blocks), np.copysign(0, blocks), exact)
    codes = write(choices, conversion, exact)
    if choices.special_elements == "zero":
        codes[~np.isfinite(blocks)] = 0
    elif choices.special_elements == "nan-zero":
        codes[np.isnan(blocks)] = 0
    if choices.beside_specials == "zero":
        is_special = ~np.isfinite(blocks)
        codes[is_special.any(axis=1, keepdims=True) & ~is_special] = 0
    is_nan_block = (stored == NAN_SCALE) & ~np.isfinite(maxima)
    if is_nan_block.any():
        codes[is_nan_block] = encode(
            np.where(np.isnan(blocks[is_nan_block]), blocks[is_nan_block], np.nan), conversion.result
        )
    return codes


def decoded(choices: Choices, conversion: Conversion, elements: Array, scale_bytes: Array) -> Array:
    """Return the codes that a cast from block-scaled gives for these element values and scale bytes."""
    exact = scaled(choices, conversion, NARROWINGS[choices.inputs_through](elements), scale_bytes)
    return write(choices, conversion, _with_nan_signs(exact, elements))


def _with_nan_signs(results: Array, inputs: Array) -> Array:
    """Make each NaN result positive, unless its input was a NaN too, whose sign it then keeps.

    Processors disagree on the sign of a NaN that they make, as in 0 / 0 or 0 * Inf.
    """
    nans = np.isnan(results)
    results[nans] = np.where(np.isnan(inputs[nans]), inputs[nans], np.nan)
    return results


def lane_sources(order: str, count: int) -> Array:
    """Return, for each lane of the output, the lane whose result it holds."""
    lanes = np.arange(count)
    interleaved = lanes.reshape(2, -1).T.reshape(-1)
    orders = {"pairs-swapped": lanes ^ 1, "reversed": lanes[::-1], "interleaved": interleaved}
    return (orders | {"in-order": lanes, "deinterleaved": np.argsort(interleaved)})[order]
