"""What a unit makes of its terms, bit for bit. Sums that float64 cannot hold are rounded to odd."""

import math
from functools import reduce

import numpy as np

from tosa_mx.designs.accumulator.product import DotOperands, DotProduct
from tosa_mx.designs.accumulator.record import NO_FLOOR, Accumulator
from tosa_mx.designs.accumulator.terms import Terms, leading_bit
from tosa_mx.formats import F64, FloatFormat
from tosa_mx.numerics import (
    ROUNDINGS,
    Array,
    Tensor,
    add_to_odd,
    encode,
    exact_sum,
    flushed,
    round_to,
    slices,
)

TERMS_AT_ONCE = 1 << 17


def expected(unit: Accumulator, product: DotProduct, operands: DotOperands) -> Tensor:
    values = all_results(unit, product, operands).reshape(operands.result_shape)
    return Tensor(product.result, encode(values, product.result))


def all_results(unit: Accumulator, product: DotProduct, operands: DotOperands) -> Array:
    """In a flat array."""
    numbers = np.arange(math.prod(operands.result_shape))
    with np.errstate(all="ignore"):
        parts = (
            operands.pairs(numbers[part])
            for part in slices(len(numbers), TERMS_AT_ONCE // operands.length + 1)
        )
        return np.concatenate([results(unit, Terms(unit, product, pairs), product.result) for pairs in parts])


def results(unit: Accumulator, terms: Terms, format: FloatFormat) -> Array:
    """Values that the result's format holds. Every NaN is the positive one."""
    total = _Adder(unit, unit.total_format(format), terms).total()
    values = _rounded(total, format, unit.last_rounding, unit, flushes=unit.subnormal_sums != "kept")
    if unit.overflow == "saturates":
        values = values.clip(-format.largest, format.largest)
    nan = {"nan": math.nan, "zero": 0.0, "infinity": math.inf}[unit.nan_result]
    return np.where(np.isnan(values), nan, values + 0.0 if unit.zero == "positive" else values)


class _Adder:
    def __init__(self, unit: Accumulator, format: FloatFormat, terms: Terms) -> None:
        self.unit, self.format, self.terms = unit, format, terms
        self.group_rounding = unit.rounding if unit.group_rounding == "same" else unit.group_rounding
        self.products = terms.products
        if unit.operands == "rounded":
            a, b = (self.round(side, unit.rounding) for side in terms.operands)
            self.products = a * b
        self.products = self.kept(self.products)

    def kept(self, products: Array) -> Array:
        return products if self.unit.subnormal_products == "kept" else flushed(products, self.format)

    def total(self) -> Array:
        unit, (length, count) = self.unit, self.products.shape
        # Adding this zero leaves the sign of any other as it is.
        total = np.full(count, -0.0 if unit.zero == "of-products" and unit.rounding != "downward" else 0.0)
        if unit.sum == "exact":
            return self.sum(np.vstack([total, self.products]))
        groups = slices(length, 1 if unit.sum == "sequence" else unit.group or length)
        if unit.type == "exact" and unit.join == "apart":
            return self.sum(np.vstack([self.aligned(group, total) for group in groups]))
        for group in groups:
            terms = self.joining(total, group)
            total = self.sum(terms) if unit.type == "exact" else self.add(terms, unit.rounding)
        return total + 0.0 if unit.zero == "positive-total" else total

    def joining(self, total: Array, group: slice) -> Array:
        """The numbers whose sum, once rounded, is the next total."""
        unit, products = self.unit, self.products[group]
        if unit.sum == "aligned" and unit.join == "fused":
            return self.aligned(group, total)
        if unit.sum == "aligned":
            products = self.aligned(group, total if unit.join == "fused-uncut" else np.zeros_like(total))[1:]
        if unit.scaling == "group-sums":
            scaled = self.group_sum(self.terms.unscaled[group]) * self.terms.scales[group][0]
            return np.vstack([total, self.round(self.kept(scaled), self.group_rounding)])
        return np.vstack([total, self.group_sum(products)])

    def aligned(self, group: slice, total: Array) -> Array:
        """The total and the group's terms, each cut to a multiple of the same power of two."""
        unit, terms = self.unit, self.products[group]
        if unit.presum > 1:
            presummed = terms.reshape(-1, unit.presum, len(total)).swapaxes(0, 1)
            terms = _exact(presummed)
        terms = np.vstack([total, terms])
        if unit.align_to == "leading-bit":
            top = leading_bit(np.abs(terms).max(axis=0))
        else:
            top = leading_bit(total)
            if unit.align_to != "normalised-exponents" and unit.type != "exact":
                top = np.where(total == 0, NO_FLOOR, np.maximum(top, self.format.min_exponent))
            top = np.maximum(top, self.terms.exponents(unit.align_to)[group].max(axis=0))
        last_place = np.ldexp(1.0, np.maximum(top, unit.lowest_alignment) - unit.bits)
        if unit.presum > 1:
            terms = np.vstack([total, *_in_two_parts(presummed, terms[1:], last_place)])
        return np.asarray(ROUNDINGS[unit.cut](terms / last_place) * last_place)

    def group_sum(self, terms: Array) -> Array:
        """Or the terms themselves, where they reach the total unrounded."""
        join, rounding = self.unit.join, self.group_rounding
        if join == "rounded":
            return self.add(terms, rounding) if len(terms) > 1 else self.round(terms[0], rounding)
        if join in ("stepwise", "pairwise"):
            terms = self.round(terms, rounding)
        if join == "stepwise":
            return reduce(lambda total, term: self.add(np.stack([total, term]), rounding), terms)
        while join == "pairwise" and len(terms) > 1:
            even = len(terms) // 2 * 2
            terms = np.vstack([self.add(np.stack([terms[:even:2], terms[1:even:2]]), rounding), terms[even:]])
        return terms

    def add(self, terms: Array, rounding: str) -> Array:
        """The sum along the first axis, with one rounding."""
        total = self.sum(terms)
        if self.format is F64:  # there is no room for a sticky bit, so what was lost is added back
            lost = _exact(np.concatenate([terms, -total[None]]))
            return np.where(np.abs(lost) > 0, total + lost, total)
        return self.round(total, rounding)

    def sum(self, terms: Array) -> Array:
        total = _exact(terms)
        if self.unit.zero not in ("ieee", "of-products"):
            return total + 0.0
        signs = np.signbit(terms)
        negative = signs.any(axis=0) if self.unit.rounding == "downward" else signs.all(axis=0)
        return np.where(total == 0, np.where(negative, -0.0, 0.0), total)

    def round(self, values: Array, rounding: str) -> Array:
        return _rounded(values, self.format, rounding, self.unit, self.unit.subnormal_sums == "flushed")


def _exact(terms: Array) -> Array:
    """The sum along the first axis, rounded to odd."""
    if len(terms) == 2:
        return add_to_odd(terms[0], terms[1])
    plain = terms.sum(axis=0)
    finite = np.isfinite(plain)
    return (
        exact_sum(terms.T).T if finite.all() else np.where(finite, _exact(np.where(finite, terms, 0)), plain)
    )


def _in_two_parts(terms: Array, sums: Array, last_place: Array) -> tuple[Array, Array]:
    """For sums that keep more bits than float64 has. Cutting the second part cuts the whole.

    The first is an even number of last places, a little short of the sum, so the second has the sum's sign.
    """
    short = np.where(np.isfinite(sums), sums, 0) * (1 - 2.0**-40)
    first = np.trunc(short / (2 * last_place)) * 2 * last_place
    return first, np.copysign(_exact(np.concatenate([terms, -first[None]])), sums)


def _rounded(values: Array, format: FloatFormat, rounding: str, unit: Accumulator, flushes: bool) -> Array:
    overflow = "largest" if unit.overflow == "saturates" else unit.overflow
    return round_to(values, format, rounding, overflow=overflow, flush=unit.flush if flushes else "never")
