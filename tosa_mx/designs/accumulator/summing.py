"""The definition of each operation of a pipeline, in numpy.

Each array here has a row for each term and a column for each result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator.exact import Numbers, odd_sum, rounded, scaled, to_multiples, whole_sum
from tosa_mx.designs.accumulator.operations import (
    NO_FLOOR,
    Add,
    Alignment,
    FixedPoint,
    Flush,
    Operation,
    PositiveZero,
    Round,
    Scale,
)
from tosa_mx.designs.accumulator.terms import Products, leading_bit
from tosa_mx.formats import F64, FloatFormat
from tosa_mx.numerics import Array, flushed, slices


class _Terms(NamedTuple):
    numbers: Numbers
    exponents: Array  # what an alignment takes each term's exponent to be


def run_operations(operations: Sequence[Operation], products: Products, addend: Array | None) -> Array:
    """Return the one term that the operations leave for each result."""
    terms = _Terms(Numbers(products.values), products.exponents)
    for operation in operations:
        numbers, exponents = terms
        match operation:
            case Round():
                numbers = rounded(numbers, operation)
                terms = _Terms(numbers, _exponent_fields(numbers.values, operation))
            case Flush():
                values = flushed(numbers.values, operation.format)
                terms = _Terms(numbers.replaced(values == 0, values), exponents)
            case Scale():
                scales = products.scales[operation.side].repeat(operation.terms_per_block, axis=0)
                scales = scales[: len(exponents)]
                moved = np.maximum(exponents + leading_bit(scales), NO_FLOOR)
                is_absent = (exponents == NO_FLOOR) | (scales == 0)
                terms = _Terms(scaled(numbers, scales), np.where(is_absent, NO_FLOOR, moved))
            case Add():
                terms = _add(operation, terms, addend if operation.takes_addend else None)
            case PositiveZero():
                terms = _Terms(numbers._replace(values=numbers.values + 0.0), exponents)
    return np.asarray(terms.numbers.values[0])


def _exponent_fields(values: Array, rounding: Round) -> Array:
    """Return each value's exponent in its type. A subnormal one has the lowest normal exponent."""
    lowest = rounding.format.min_exponent if isinstance(rounding.format, FloatFormat) else NO_FLOOR
    return np.where(values == 0, NO_FLOOR, np.maximum(leading_bit(values), lowest))


def _neutral_zero(add: Add) -> float:
    """Return the zero that can be added without changing the sign of any sum."""
    return 0.0 if add.negative_zero == "if-any" else -0.0


def _add(add: Add, terms: _Terms, addend: Array | None) -> _Terms:
    count, results = terms.exponents.shape
    span = add.span or -(-count // add.interleave) * add.interleave
    spans = -(-count // span)

    def by_sum(array: Array, padding: float) -> Array:
        """Return an array with a row for each term of a sum, and a column for each sum of each result."""
        padded = np.concatenate([array, np.full((spans * span - count, results), padding, array.dtype)])
        rows = padded.reshape(spans, -1, add.interleave, results).swapaxes(0, 1)
        return rows.reshape(span // add.interleave, -1)[:: -1 if add.is_reversed else 1]

    values, remainders = terms.numbers
    numbers = Numbers(by_sum(values, _neutral_zero(add)), tuple(by_sum(each, 0) for each in remainders))
    exponents = by_sum(terms.exponents, NO_FLOOR)
    if add.shape == "chain":
        sums, largest = _chain(add, _Terms(numbers, exponents), addend)
    else:
        sums, largest = _tree(add, numbers), exponents.max(axis=0)
    # A sum that is not rounded is not normalised either, so it keeps the exponent that its terms had.
    largest = _exponent_fields(sums.values, add.roundings[-1]) if add.roundings else largest
    return _Terms(sums.rearranged(lambda array: array.reshape(-1, results)), largest.reshape(-1, results))


def _chain(add: Add, terms: _Terms, addend: Array | None) -> _Terms:
    """Add the terms to a running total, a step at a time. Return it with the largest exponent met."""
    count, columns = terms.exponents.shape
    start = 0.0 if add.start == "positive-zero" else _neutral_zero(add)
    total = Numbers(np.full(columns, start) if addend is None else addend)
    largest = np.full(columns, NO_FLOOR)
    for step in slices(count, add.step or count):
        group = terms.numbers.rearranged(lambda array, rows=step: array[rows])  # type: ignore[misc]
        exponent = terms.exponents[step].max(axis=0)
        if add.alignment:
            total, group, exponent = _aligned(add.alignment, total, group, exponent)
        total = _sum(add, total.rearranged(lambda array: array[None]), group)
        largest = np.maximum(largest, exponent)
    return _Terms(total, largest)


def _aligned(
    alignment: Alignment, total: Numbers, group: Numbers, group_exponent: Array
) -> tuple[Numbers, Numbers, Array]:
    """Return the total and the group after each is cut, and the exponent that they were aligned to."""
    if alignment.by_leading_bit:
        group_exponent = leading_bit(group.values).max(axis=0)
    total_exponent = np.maximum(leading_bit(total.values), alignment.total_lowest)
    exponent = np.maximum(np.where(total.values == 0, NO_FLOOR, total_exponent), group_exponent)
    exponent = np.maximum(exponent, alignment.lowest)
    if alignment.total_reach is not None:
        is_dropped = (total_exponent < exponent - alignment.total_reach) & np.isfinite(total.values)
        total = total.replaced(is_dropped, 0.0)
    if alignment.total_bits is not None:
        total = to_multiples(total, np.ldexp(1.0, exponent - alignment.total_bits), alignment.cut)
    return total, to_multiples(group, np.ldexp(1.0, exponent - alignment.bits), alignment.cut), exponent


def _tree(add: Add, numbers: Numbers) -> Numbers:
    """Add pairs, level by level. A term without a partner is paired with a zero."""
    while (count := len(numbers.values)) > 1:
        half = -(-count // 2)
        values, remainders = numbers.rearranged(lambda x: np.concatenate([x, np.zeros_like(x[: len(x) % 2])]))
        values[count:] = _neutral_zero(add)
        shape, axis = ((half, 2, -1), 1) if add.shape == "tree-of-neighbours" else ((2, half, -1), 0)
        pairs = [np.moveaxis(each.reshape(shape), axis, 0) for each in (values, *remainders)]
        numbers = _sum(add, Numbers(pairs[0], tuple(pairs[1:])))
    return numbers.rearranged(lambda array: array[0])


def _sum(add: Add, *groups: Numbers) -> Numbers:
    """Add all the groups' terms, which lie along the first axis, and then round."""
    parts = np.concatenate([part for group in groups for part in group.parts])
    first_format = add.roundings[0].format if add.roundings else None
    needs_every_bit = first_format in (None, F64) or isinstance(first_format, FixedPoint)
    total = whole_sum(parts) if needs_every_bit else Numbers(odd_sum(parts))
    signs = np.signbit(np.concatenate([group.values for group in groups]))
    is_negative = signs.any(axis=0) if add.negative_zero == "if-any" else signs.all(axis=0)
    zeros = np.where(is_negative & (add.negative_zero != "never"), -0.0, 0.0)
    total = total._replace(values=np.where(total.values == 0, zeros, total.values))
    for rounding in add.roundings:
        total = rounded(total, rounding)
    return total
