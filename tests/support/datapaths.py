"""Random dot-product datapaths of one or two levels, in Python integers. They share no code with the package.

A number is an integer that counts units of 2^-POINT, or a float if it is infinite or NaN. A term is a number
and the exponent that it carries, or None for a zero.
"""

import math
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from support.dot_units import POINT, TYPES, elements, scales, shifted

VALUE_TYPES = ["mxf8E4M3FN", "mxf8E4M3FN", "mxf8E5M2", "mxf6E3M2FN", "mxf6E2M3FN", "mxf4E2M1FN", "mxint8"]


def leading(number):
    return abs(number).bit_length() - 1 - POINT


def to_float(number, precision, mode):
    """Round to a float that has the exponents of f32. Too large a number becomes infinite in any mode."""
    if not number or isinstance(number, float):
        return number
    near = shifted(number, max(abs(number).bit_length(), POINT - 125) - precision, mode)
    return math.copysign(math.inf, number) if abs(near) >> (POINT + 128) else near


def added(numbers):
    specials = [each for each in numbers if isinstance(each, float)]
    return sum(specials or numbers)


@dataclass(frozen=True)
class Adder:
    """One level. It takes `group` terms in a step, and keeps a total of `precision` bits or on a `grid`."""

    kind: str  # "exact", "chain", "tree" or "aligned"
    group: int = 1
    precision: int | None = None
    grid: int | None = None  # the fraction bits of a fixed-point total
    rounding: str = "even"
    rounds_terms: bool = False
    kept: int = 0  # the bits below the largest exponent
    cut: str = "zero"
    by_fields: bool = False  # whether a term's exponent is the one that it carries, or its leading bit
    with_total: bool = True

    def rounded(self, number):
        if self.grid is not None and not isinstance(number, float):
            return shifted(number, POINT - self.grid, self.rounding)
        return to_float(number, self.precision, self.rounding) if self.precision else number

    def __call__(self, terms):
        total, largest = 0, -math.inf
        for start in range(0, len(terms), self.group):
            group = terms[start : start + self.group]
            present = [term for term in group if term]
            if self.kind == "aligned" and (present or total):
                total, exponent = self._aligned(total, present)
                largest = max(largest, exponent)
            elif present:
                numbers = [self._tree(group)] if self.kind == "tree" else [number for number, _ in present]
                total = self.rounded(
                    added([total, *(map(self.rounded, numbers) if self.rounds_terms else numbers)])
                )
                largest = max(largest, *(exponent for _, exponent in present))
        if self.precision and total and not isinstance(total, float):
            largest = max(leading(total), -126)
        return (total, largest) if total or (not self.precision and largest > -math.inf) else None

    def _tree(self, terms):
        numbers = [self.rounded(term[0]) if term else 0 for term in terms] + [0] * (self.group - len(terms))
        while len(numbers) > 1:
            numbers = [
                self.rounded(added(pair)) if all(pair) else pair[0] or pair[1]
                for pair in zip(numbers[::2], numbers[1::2], strict=True)
            ]
        return numbers[0]

    def _aligned(self, total, terms):
        if isinstance(special := added([total, *(number for number, _ in terms)]), float):
            return special, 0
        if self.with_total and total:
            total, terms = 0, [*terms, (total, max(leading(total), -126))]
        top = max(
            (exponent if self.by_fields else leading(number) for number, exponent in terms), default=-math.inf
        )
        cut = [shifted(number, top - self.kept + POINT, self.cut) for number, _ in terms]
        return self.rounded(total + sum(cut)), top


@dataclass(frozen=True)
class Datapath:
    """An outer adder, whose terms are the products or the sums that an inner adder makes of each `span`."""

    outer: Adder
    inner: Adder | None = None
    span: int = 32
    ways: int = 1  # the number of interleaved sums in a span
    scales_sums: bool = False  # whether the inner adder sees unscaled products
    result_precision: int = 24
    result_rounding: str = "even"

    def __call__(self, a, b):
        (x, x_fields), (y, y_fields) = ((elements(mx), _fields(mx)) for mx in (a, b))
        results = np.empty((1, len(x), len(y)), np.float32)
        with np.errstate(all="ignore"):
            for row, (own, own_fields, own_scales) in enumerate(zip(x, x_fields, scales(a), strict=True)):
                factors = own_scales * scales(b)
                shifts = np.nan_to_num(np.log2(factors)).astype(int)
                products = own * y * (factors / factors if self.scales_sums else factors)
                exponents = own_fields + y_fields + (0 if self.scales_sums else shifts)
                rows = zip(
                    np.ldexp(products, POINT).tolist(), exponents.tolist(), shifts.tolist(), strict=True
                )
                results[0, row] = [self.dot(*each) for each in rows]
        return results if self.result_precision == 24 else results.astype(ml_dtypes.bfloat16)

    def dot(self, products, exponents, shifts):
        terms = [
            (int(each) if math.isfinite(each) else each, exponent) if each else None
            for each, exponent in zip(products, exponents, strict=True)
        ]
        if self.inner:
            terms = [
                _scaled(
                    self.inner(terms[start + way : start + self.span : self.ways]),
                    shifts[start] * self.scales_sums,
                )
                for start in range(0, len(terms), self.span)
                for way in range(self.ways)
            ]
        total = to_float((self.outer(terms) or [0])[0], self.result_precision, self.result_rounding)
        return total if isinstance(total, float) else math.ldexp(total, -POINT)


def _scaled(term, shift):
    if not term or not shift or isinstance(term[0], float):
        return term
    return term[0] << shift if shift > 0 else term[0] >> -shift, term[1] + shift


def _fields(mx):
    """Return the exponent field of each element, less the bias. Fixed point has none."""
    if mx.value_type == "mxint8":
        return np.maximum(np.frexp(elements(mx))[1] - 1, 0)
    return np.maximum(np.frexp(elements(mx))[1] - 1, ml_dtypes.finfo(TYPES[mx.value_type]).minexp)


def random_datapath(seed):
    """Return the name of a dot product, and a datapath for it."""
    draws = random.Random(seed)
    choose = draws.choice
    a = choose(VALUE_TYPES)
    b = choose([a, a, choose(VALUE_TYPES)])
    result_precision = choose([24, 24, 24, 24, 8])

    def adder(kind, group, precisions):
        rounding = choose(["even", "even", "zero", "zero", "floor", "away"])
        common = {"precision": choose(precisions), "rounding": rounding}
        if kind == "chain":
            return Adder(kind, rounds_terms=choose([True, False]), **common)
        if kind != "aligned":
            return Adder(kind, group, **common)
        cut, kept = choose(["zero", "zero", "floor", "floor", "even", "away"]), draws.randint(10, 30)
        return Adder(
            kind,
            group,
            kept=kept,
            cut=cut,
            by_fields=choose([True, False]),
            with_total=choose([True, True, False]),
            **common,
        )

    totals = [24, 24, 24, 24, draws.randint(11, 32)]
    if draws.random() < 0.35:
        kind = choose(["aligned", "aligned", "aligned", "aligned", "chain", "exact", "tree"])
        parts = {"outer": adder(kind, choose([2, 4, 8, 16, 32, 64]), totals)}
    else:
        span = choose([2, 4, 8, 16, 16, 32, 32, 32, 64])
        ways = choose([1, 1, 1, 2, 4]) if span >= 8 else 1
        kind, size = (
            choose(["aligned", "aligned", "aligned", "exact", "chain", "tree", "fixed"]),
            span // ways,
        )
        precisions, scales_sums = [24, 8, 11, draws.randint(9, 26)], span <= 32 and choose([True, False])
        if kind == "fixed" and span <= 32:
            grid, rounding = draws.randint(4, 16), choose(["even", "zero", "floor"])
            inner, scales_sums = Adder("chain", grid=grid, rounding=rounding, rounds_terms=True), True
        elif kind == "aligned" and choose([True, False, False]):
            inner = adder(kind, size, [None])
        else:
            group = choose([size, size, max(2, size // 2)]) if kind == "aligned" else size
            inner = adder("exact" if kind == "fixed" else kind, group, precisions)
        outer = adder(choose(["chain", "chain", "aligned", "aligned", "exact"]), choose([1, 2, 4]), totals)
        if outer.kind == "aligned" and not (inner.kind == "aligned" and inner.by_fields):
            outer = Adder(**vars(outer) | {"by_fields": False})
        parts = {"outer": outer, "inner": inner, "span": span, "ways": ways, "scales_sums": scales_sums}
    last = {
        "result_precision": result_precision,
        "result_rounding": choose(["even", parts["outer"].rounding]),
    }
    return f"dot-{a}-{b}-to-{'f32' if result_precision == 24 else 'bf16'}", Datapath(**parts, **last)
