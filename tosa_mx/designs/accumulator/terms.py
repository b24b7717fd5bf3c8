"""The products that a unit forms from codes and scale bytes, before it adds any."""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator.exact import Numbers, rounded
from tosa_mx.designs.accumulator.operations import NO_FLOOR
from tosa_mx.designs.accumulator.pipeline import Pipeline
from tosa_mx.designs.accumulator.product import DotProduct, RowPairs
from tosa_mx.designs.accumulator.record import Accumulator
from tosa_mx.designs.blocks import E8M0, LANE_COUNT
from tosa_mx.formats import F32, FloatFormat, NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array, decode, flushed, round_to


def leading_bit(values: Array) -> Array:
    """Return the exponent of each value. That of zero is below all others."""
    return np.where(values == 0, NO_FLOOR, np.frexp(values)[1] - 1)


class Products(NamedTuple):
    """The terms that a pipeline starts from, with a row for each product and a column for each result."""

    values: Array
    exponents: Array
    scales: dict[str, Array]  # for each side of a `Scale` operation, with a row for each block


def products_of(unit: Accumulator, product: DotProduct, pairs: RowPairs, pipeline: Pipeline) -> Products:
    """Return the products as the pipeline forms them, from the elements and scales as the unit reads them."""
    a_table, b_table = element_tables(unit, product)
    factors, formats = [a_table.take(pairs.a.T), b_table.take(pairs.b.T)], [product.a, product.b]
    for factor, lane in itertools.product(factors, unit.lanes_left_out):
        factor[lane::LANE_COUNT] = 0
    scales = _block_scales(unit, pairs)

    def scale_of_each(side: str) -> Array:
        return np.repeat(scales[side], LANE_COUNT, axis=0)[: pairs.a.shape[1]]

    unscaled = factors[0] * factors[1]
    scaled = unscaled * scale_of_each("both")
    if unit.nan_product == "zero":
        is_dropped = np.isnan(scaled)
        scaled[is_dropped] = unscaled[is_dropped] = 0
        scales = {side: np.where(np.isnan(each), 0, each) for side, each in scales.items()}
    values = exact = scaled if pipeline.scales_products else unscaled
    exponents = leading_bit(scale_of_each("both")) if pipeline.scales_products else np.zeros(exact.shape, int)

    if (rounding := pipeline.operand_rounding) is not None:
        operands = factors
        if pipeline.scales_products:
            operands = [factors[0] * scale_of_each("a"), factors[1] * scale_of_each("b")]
        operands = [rounded(Numbers(each), rounding).values for each in operands]
        values = operands[0] * operands[1]
        if pipeline.exponent_format:
            factors, formats = operands, [pipeline.exponent_format] * 2
            exact, exponents = values, np.zeros_like(exponents)
    if pipeline.align_to == "normalised-exponents":
        exponents += sum(map(leading_bit, factors))
    elif pipeline.align_to not in (None, "scales"):
        for factor, format in zip(factors, formats, strict=True):
            exponents += leading_bit(factor).clip(*exponent_range(format))
    if pipeline.align_to != "exponents-of-zeros-too":
        exponents[exact == 0] = NO_FLOOR
    return Products(values, exponents, scales)


def exponent_range(format: NumberFormat) -> tuple[int, int]:
    """Return the limits of an exponent field. It puts a subnormal number in the lowest binade."""
    return format.min_exponent if isinstance(format, FloatFormat) else 0, format.max_exponent + 1


def element_tables(unit: Accumulator, product: DotProduct) -> list[Array]:
    """Return the value that each code is read as, for each of the two operands."""
    flush = unit.subnormal_elements
    return [
        _element_table(format, flush in ("flushed", side), unit.nan_element, unit.infinite_element)
        for format, side in ((product.a, "flushed-in-a"), (product.b, "flushed-in-b"))
    ]


@cache
def _element_table(format: NumberFormat, flushes: bool, nan: str, infinity: str) -> Array:
    values = decode(np.arange(256, dtype=np.uint8), format).copy()
    if not isinstance(format, FloatFormat):
        return values
    if flushes:
        values = flushed(values, format)
    for code in np.flatnonzero(~np.isfinite(values)).tolist():
        as_number = 2 * format.value_of((code & ~format.sign_bit) - (1 << format.fraction_bits))
        readings = {
            "number": as_number,
            "zero": 0,
            "largest": format.largest,
            "nan": math.nan,
            "infinity": math.inf,
        }
        values[code] = math.copysign(readings[nan if math.isnan(values[code]) else infinity], values[code])
    return values


@cache
def scale_table(lowest: str, nan: str) -> Array:
    """Return the value that each scale byte is read as."""
    scales = np.ldexp(1.0, np.arange(256) - E8M0.bias)
    scales[0] *= {"2^-127": 1, "2^-126": 2, "zero": 0}[lowest]
    readings = {"nan": math.nan, "zero": 0, "one": 1, "largest": E8M0.largest, "infinity": math.inf}
    scales[NAN_SCALE] = readings.get(nan, scales[NAN_SCALE])
    return scales


def _block_scales(unit: Accumulator, pairs: RowPairs) -> dict[str, Array]:
    """Return the scales of each operand as the unit reads them, and their product as the unit forms it."""
    table = scale_table(unit.lowest_scale, unit.nan_scale)
    a, b = table.take(pairs.a_scales.T), table.take(pairs.b_scales.T)
    both, low, high = a * b, unit.lowest_scale_sum, unit.highest_scale_sum
    if unit.scale_sum == "f32":
        both = round_to(both, F32)
    elif unit.scale_sum != "exact":
        sums = leading_bit(both)
        moved = (sums - low) % (high - low + 1) + low if unit.scale_sum == "wraps" else sums.clip(low, high)
        both = np.ldexp(both, moved - sums)
    return {"a": a, "b": b, "both": np.ldexp(both, unit.scale_offset)}
