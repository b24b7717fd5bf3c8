"""Writes out the smallest dot product that a unit gets wrong, so that it can be simulated by hand."""

import math
from collections.abc import Sequence

import numpy as np

from tosa_mx.designs import LANE_COUNT, codes_of, scale_words
from tosa_mx.diagnosis.addressing import Case
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array, Tensor, decode, encode
from tosa_mx.support.diagnostics import plural

_MOST_PRODUCTS_SHOWN = 6


def number_words(value: float) -> str:
    """Return a number exactly enough to be told from its neighbours, with a power of two if it needs one."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{'-' * int(value < 0)}Inf"
    if value == 0 or 2**-4 <= abs(value) < 2**16:
        return f"{value:.9g}"
    fraction, exponent = math.frexp(value)
    factor = "-" * int(value < 0) if abs(fraction) == 0.5 else f"{2 * fraction:.9g}*"
    return f"{factor}2^{exponent - 1}"


def smallest_failure(
    cases: Sequence[Case], product_counts: Array, wrong: Array, predicted: Array, actual: Array
) -> str:
    """Return a remark that shows the wrong result with the fewest nonzero products."""
    numbers = np.flatnonzero(wrong)
    number = int(numbers[product_counts[numbers].argmin()])
    starts = np.cumsum([0, *(case.actual.data.size for case in cases)])
    position = int(np.searchsorted(starts, number, "right")) - 1
    case, own = cases[position], number - starts[position]
    operands, format = case.operands, case.actual.format
    pairs = operands.pairs(np.array([own]))
    a, b = decode(pairs.a[0], operands.a.format), decode(pairs.b[0], operands.b.format)

    scales = pairs.a_scales[0], pairs.b_scales[0]
    shown = a * b != 0  # This includes a NaN or an infinity times zero.
    terms = [] if pairs.addend is None else [f"the addend {_with_code(pairs.addend[0], format)}"]
    for index in np.flatnonzero(shown)[:_MOST_PRODUCTS_SHOWN].tolist():
        factors = [
            f"{number_words(values[index])} (0x{int(codes[0, index]) & 0xFF:02x})"
            for values, codes in ((a, pairs.a), (b, pairs.b))
        ]
        term = f"[{index}] {' x '.join(factors)}"
        if operands.a.scales is not None:
            term += f" x scales {' x '.join(scale_words(int(each[index // LANE_COUNT])) for each in scales)}"
        terms.append(term)
    total = int(np.count_nonzero(shown))
    if total > _MOST_PRODUCTS_SHOWN:
        terms.append(f"and {total - _MOST_PRODUCTS_SHOWN} more")
    place = ", ".join(str(each) for each in np.unravel_index(own, operands.result_shape))
    size = f"{total} nonzero {plural('product', total)} of {operands.length}"
    fit, got = (_with_code(values[number], format) for values in (predicted, actual))
    listed = f": {'; '.join(terms)}" if terms else ""
    return (
        f"smallest failing dot product: result [{place}] of its case, with {size}{listed}. "
        f"The closest design gives {fit}, and the unit {got}"
    )


def _with_code(value: float, format: NumberFormat) -> str:
    if math.isnan(value):
        return "NaN"
    code = int(codes_of(Tensor(format, encode(np.array([value]), format)))[0])
    return f"{number_words(value)} (0x{code:0{format.bits // 4}x})"
