"""The products that a unit forms from codes and scale bytes, before it adds any."""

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
from tosa_mx.numerics import NAN_SCALE, Array, decode, encode


def leading_bit(values: Array) -> Array:
    """The exponent of each value. That of zero is below all others."""
    return np.where(values == 0, NO_FLOOR, np.frexp(values)[1] - 1)


class Products(NamedTuple):
    """The terms that a pipeline starts from, with a row for each product and a column for each result."""

    values: Array
    exponents: Array
    scales: dict[str, Array]  # for each side of a `Scale` operation, with a row for each block


class Terms:
    """The elements and scales as a unit reads them, which depends only on the keys of `Stage.TERMS`.

    Each array has a row for each position in the sum, and a column for each result.
    """

    def __init__(self, unit: Accumulator, product: DotProduct, pairs: RowPairs) -> None:
        self._formats, self.addend = (product.a, product.b), pairs.addend
        a_table, b_table = element_tables(unit, product)
        self.elements = [a_table.take(pairs.a.T), b_table.take(pairs.b.T)]
        for elements in self.elements:
            for lane in unit.lanes_left_out:
                elements[lane::LANE_COUNT] = 0
        table = scale_table(unit.lowest_scale, unit.nan_scale)
        a, b = table.take(pairs.a_scales.T), table.take(pairs.b_scales.T)
        self._block_scales = {"a": a, "b": b, "both": _combined(unit, a, b)}
        self.scales = self._for_each_product("both")
        self.unscaled = self.elements[0] * self.elements[1]
        self.products = self.unscaled * self.scales
        if unit.nan_product == "zero":
            dropped = np.isnan(self.products)
            self.products[dropped] = self.unscaled[dropped] = 0
            for scales in (self.scales, *self._block_scales.values()):
                scales[np.isnan(scales)] = 0
        self._products: dict[object, Products] = {}

    def products_for(self, pipeline: Pipeline) -> Products:
        """Return the products as the pipeline forms them. A search asks for the same ones many times."""
        way = pipeline._replace(operations=())
        if way not in self._products:
            self._products[way] = self._formed(way)
        return self._products[way]

    def _formed(self, pipeline: Pipeline) -> Products:
        values = exact = self.products if pipeline.scales_products else self.unscaled
        factors = zip(self.elements, self._formats, strict=True)
        exponents = leading_bit(self.scales) if pipeline.scales_products else np.zeros(exact.shape, int)
        if (rounding := pipeline.operand_rounding) is not None:
            a, b = (
                rounded(
                    Numbers(
                        elements * self._for_each_product(side) if pipeline.scales_products else elements
                    ),
                    rounding,
                ).values
                for elements, side in zip(self.elements, "ab", strict=True)
            )
            values = a * b
            if pipeline.operands_have_fields and pipeline.align_to != "scales":
                assert isinstance(rounding.format, FloatFormat)
                factors = zip((a, b), [rounding.format] * 2, strict=True)
                exact, exponents = values, np.zeros_like(exponents)
        if pipeline.align_to not in (None, "scales"):
            for elements, format in factors:
                exponents += _element_exponents(elements, format, pipeline.align_to == "normalised-exponents")
        if pipeline.align_to != "exponents-of-zeros-too":
            exponents[exact == 0] = NO_FLOOR
        return Products(values, exponents, self._block_scales)

    def _for_each_product(self, side: str) -> Array:
        return np.repeat(self._block_scales[side], LANE_COUNT, axis=0)[: len(self.elements[0])]


def _element_exponents(elements: Array, format: NumberFormat, normalised: bool) -> Array:
    return leading_bit(elements) if normalised else leading_bit(elements).clip(*exponent_range(format))


def exponent_range(format: NumberFormat) -> tuple[int, int]:
    """Return the limits of an exponent field. It puts a subnormal number in the lowest binade."""
    return format.min_exponent if isinstance(format, FloatFormat) else 0, format.max_exponent + 1


def element_tables(unit: Accumulator, product: DotProduct) -> list[Array]:
    """Return the value that each code is read as, for each of the two operands."""
    flushed = unit.subnormal_elements
    return [
        _element_table(format, flushed in ("flushed", side), unit.nan_element, unit.infinite_element)
        for format, side in ((product.a, "flushed-in-a"), (product.b, "flushed-in-b"))
    ]


@cache
def _element_table(format: NumberFormat, flushed: bool, nan: str, infinity: str) -> Array:
    values = decode(np.arange(256, dtype=np.uint8), format).copy()
    if not isinstance(format, FloatFormat):
        return values
    if flushed:
        values[np.abs(values) < 2.0**format.min_exponent] *= 0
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


def _combined(unit: Accumulator, a: Array, b: Array) -> Array:
    scales: Array = a * b
    low, high = unit.lowest_scale_sum, unit.highest_scale_sum
    if unit.scale_sum == "f32":
        scales = decode(encode(scales, F32), F32)
    elif unit.scale_sum != "exact":
        sums = leading_bit(scales)
        moved = (sums - low) % (high - low + 1) + low if unit.scale_sum == "wraps" else sums.clip(low, high)
        scales = np.ldexp(scales, moved - sums)
    return np.ldexp(scales, unit.scale_offset)
