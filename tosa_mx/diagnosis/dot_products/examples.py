"""Writes out the smallest dot product that a unit gets wrong, so that it can be simulated by hand."""

import math

import numpy as np

from tosa_mx.designs import LANE_COUNT, scale_words
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.diagnosis.addressing import JoinedCases
from tosa_mx.diagnosis.dot_products.bits import codes_in
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array, decode
from tosa_mx.support.diagnostics import plural

_MOST_PRODUCTS_SHOWN = 6


def number_words(value: float) -> str:
    """Return a number as text, with enough digits for f32. A large or tiny one is written as 1.5*2^-20."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{'-' * int(value < 0)}Inf"
    if value == 0 or 2**-4 <= abs(value) < 2**16:
        return f"{value:.9g}"
    fraction, exponent = math.frexp(value)
    factor = "-" * int(value < 0) if abs(fraction) == 0.5 else f"{2 * fraction:.9g}*"
    return f"{factor}2^{exponent - 1}"


def smallest_failure(
    cases: JoinedCases, format: NumberFormat, product_counts: Array, wrong: Array, predicted: Array
) -> str:
    """Return a remark that writes out, term by term, the `wrong` result that has the fewest nonzero products.

    `predicted` holds the fit's value for every result, and `format` is the type of the results.
    """
    indices = np.flatnonzero(wrong)
    index = indices[product_counts[indices].argmin()]
    (case,) = cases.by_case(np.arange(len(wrong)) == index)
    operands, index_in_case = case.operands, int(case.results[0])
    products = _product_words(operands, index_in_case)
    terms = (
        []
        if operands.c is None
        else [f"the addend {_with_code(case.matrices.addends()[index_in_case], format)}"]
    )
    terms += products[:_MOST_PRODUCTS_SHOWN]
    if len(products) > _MOST_PRODUCTS_SHOWN:
        terms.append(f"and {len(products) - _MOST_PRODUCTS_SHOWN} more")
    position = ", ".join(str(each) for each in np.unravel_index(index_in_case, operands.result_shape))
    size = f"{len(products)} nonzero {plural('product', len(products))} of {operands.length}"
    listed = f": {'; '.join(terms)}" if terms else ""
    of_fit, of_unit = (_with_code(values[index], format) for values in (predicted, cases.actual))
    return (
        f"smallest failing dot product: result [{position}] of its case, with {size}{listed}. "
        f"The closest design gives {of_fit}, and the unit {of_unit}"
    )


def _product_words(operands: DotOperands, result: int) -> list[str]:
    """Return words for each nonzero product of the result with this flat index in a case.

    They give its position in the row, each factor's value and code, and any scales.
    """
    pairs = operands.pairs(np.array([result]))
    a, b = decode(pairs.a[0], operands.a.format), decode(pairs.b[0], operands.b.format)
    products = []
    for position in np.flatnonzero(a * b != 0).tolist():  # This includes a NaN or an infinity times zero.
        factors = [
            f"{number_words(values[position])} (0x{int(codes[0, position]) & 0xFF:02x})"
            for values, codes in ((a, pairs.a), (b, pairs.b))
        ]
        words = f"[{position}] {' x '.join(factors)}"
        if operands.a.scales is not None:
            scale_bytes = (int(each[0, position // LANE_COUNT]) for each in (pairs.a_scales, pairs.b_scales))
            words += f" x scales {' x '.join(map(scale_words, scale_bytes))}"
        products.append(words)
    return products


def _with_code(value: float, format: NumberFormat) -> str:
    """Return a number with its bits in a format, as in "1.5 (0x3fc00000)". A NaN's bits are not known."""
    if math.isnan(value):
        return "NaN"
    return f"{number_words(value)} (0x{codes_in(format, np.array([value]))[0]:0{format.bits // 4}x})"
