"""Describes a unit to numerics/dot_products.h, for the compiled kernel and for the C model.

Each tuple here has the fields of a struct there, in order, and each tuple of words has the order of an enum.
"""

import math
from functools import lru_cache

from tosa_mx.designs.accumulator.consistency import conflict
from tosa_mx.designs.accumulator.operations import (
    NAN_RESULTS,
    Add,
    Alignment,
    FixedPoint,
    Flush,
    Operation,
    PositiveZero,
    Round,
    Scale,
)
from tosa_mx.designs.accumulator.pipeline import pipeline_of
from tosa_mx.designs.accumulator.product import DotProduct
from tosa_mx.designs.accumulator.record import Accumulator
from tosa_mx.designs.accumulator.terms import element_tables, exponent_range, scale_table
from tosa_mx.formats import F64, NumberFormat
from tosa_mx.numerics import ROUNDINGS

Fields = tuple[object, ...]

_NARROW_FLOAT, _DOUBLE, _FIXED_POINT = range(3)
_MODES = tuple(ROUNDINGS)
_OVERFLOWS = "ieee", "infinity", "largest", "saturates", "wraps", "unbounded"
_FLUSHES = "never", "before-rounding", "after-rounding"
_KINDS = Round, Flush, Scale, Add, PositiveZero
_SIDES = "a", "b", "both"
_SHAPES = "chain", "tree-of-neighbours", "tree-of-halves"
_NEGATIVE_ZEROS = "never", "if-all", "if-any"
_SCALE_SUMS = "exact", "wraps", "clamps", "f32"

_UNUSED_ROUNDING = Round(F64)


@lru_cache(maxsize=256)
def unit_fields(unit: Accumulator, product: DotProduct, has_addend: bool) -> Fields | None:
    """Return the fields of `Unit`, or None for choices that conflict, which only a search ever tries."""
    if conflict(unit):
        return None
    pipeline = pipeline_of(unit, product.result, has_addend)
    rounding, align_to = pipeline.operand_rounding, pipeline.align_to
    if rounding and pipeline.scales_products and (unit.scale_sum != "exact" or unit.scale_offset):
        return None  # A key that has no effect was left set, and hid this conflict.
    formats = [pipeline.exponent_format or format for format in (product.a, product.b)]
    tables = zip(element_tables(unit, product), formats, strict=True)
    return (
        tuple((table.tobytes(), *_exponent_limits(format, align_to)) for table, format in tables),
        scale_table(unit.lowest_scale, unit.nan_scale).tobytes(),
        _SCALE_SUMS.index(unit.scale_sum),
        unit.lowest_scale_sum,
        unit.highest_scale_sum,
        unit.scale_offset,
        sum(1 << lane for lane in set(unit.lanes_left_out)),
        pipeline.scales_products,
        rounding is not None,
        pipeline.exponent_format is not None,
        align_to == "exponents-of-zeros-too",
        unit.nan_product == "zero",
        NAN_RESULTS[unit.nan_result],
        _rounding_fields(rounding or _UNUSED_ROUNDING),
        len(pipeline.operations),
        tuple(map(_operation_fields, pipeline.operations)),
    )


def _exponent_limits(format: NumberFormat, align_to: str | None) -> tuple[float, float]:
    """Return the powers of two between which the exponent of an element is held."""
    if align_to in (None, "scales"):
        return 1.0, 1.0
    if align_to == "normalised-exponents":
        return 0.0, math.inf
    lowest, highest = exponent_range(format)
    return 2.0**lowest, 2.0**highest


def _operation_fields(operation: Operation) -> Fields:
    add = operation if isinstance(operation, Add) else Add()
    scale = operation if isinstance(operation, Scale) else Scale("a", 1)
    roundings = add.roundings
    if isinstance(operation, Round | Flush):
        roundings = (operation if isinstance(operation, Round) else Round(operation.format),)
    first, second, *_ = *roundings, _UNUSED_ROUNDING, _UNUSED_ROUNDING
    return (
        _KINDS.index(type(operation)),
        _SIDES.index(scale.side),
        scale.terms_per_block,
        len(roundings),
        _add_fields(add),
        _alignment_fields(add.alignment) if add.alignment else (0,) * len(Alignment._fields),
        (_rounding_fields(first), _rounding_fields(second)),
    )


def _add_fields(add: Add) -> Fields:
    return (
        add.span,
        add.interleave,
        add.is_reversed,
        _SHAPES.index(add.shape),
        add.step,
        _NEGATIVE_ZEROS.index(add.negative_zero),
        add.start == "positive-zero",
        add.takes_addend,
    )


def _alignment_fields(alignment: Alignment) -> Fields:
    bits, cut, by_leading_bit, lowest, total_bits, total_lowest, total_reach = alignment
    return bits, _MODES.index(cut), by_leading_bit, lowest, total_bits or 0, total_lowest, total_reach or 0


@lru_cache(maxsize=1024)
def _rounding_fields(rounding: Round) -> Fields:
    format, mode, overflow, flush = rounding
    choices = _MODES.index(mode), _OVERFLOWS.index(overflow), _FLUSHES.index(flush)
    if isinstance(format, FixedPoint):
        return _FIXED_POINT, *choices, format.fraction_bits, 0.0, 2.0 ** (format.integer_bits - 1)
    type_ = _DOUBLE if format is F64 else _NARROW_FLOAT
    return type_, *choices, format.fraction_bits, 2.0**format.min_exponent, format.largest
