"""Says how some unexplained results are wrong, where they are all wrong in the same way."""

from collections.abc import Iterator

import numpy as np

from tosa_mx.designs import codes_of, count
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing import unequal
from tosa_mx.diagnosis.bench_mistakes import stuck_bits
from tosa_mx.diagnosis.dot_products.examples import number_words
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import Array, Tensor, encode

_FEWEST = 4  # Fewer results share almost any pattern.
_BESIDE_A_TIE = 1 / 4  # in units in the last place


def error_patterns(
    product: DotProduct, exact: Array, predicted: Array, actual: Array, wrong: Array, usable: Array
) -> Iterator[str]:
    """Yield words that complete "each unexplained result ...". `exact` has the sums before any rounding."""
    format = product.result
    got, fit = actual[wrong], predicted[wrong]
    if not unequal(got, got[:1]).any() and (len(got) > 1 or not np.isfinite(got[0])):
        where = ", where it should be infinite" if np.isinf(fit).all() else ""
        if not unequal(fit, fit[:1]).any():
            where = f", where it should be {number_words(fit[0])}"
        yield f"is {number_words(got[0])}{where}"
    elif (got == -fit).all():
        yield "differs from the fit in its sign alone"
    elif not np.isfinite(got + fit).any():
        yield from _of_specials(got, fit)
    elif stuck := _stuck_bit(format, predicted, actual, wrong, usable):
        yield stuck
    elif grid := _grid(actual[usable], got, fit):
        yield grid
    elif (abs(_codes(got, format) - _codes(fit, format)) == 1).all():
        yield _of_last_place(exact[wrong], fit, got, format)
    elif len(got) >= _FEWEST:
        yield from _of_large_errors(format, fit, got)


def _codes(values: Array, format: FloatFormat) -> Array:
    return codes_of(Tensor(format, encode(values, format))).astype(np.int64)


def _of_specials(got: Array, fit: Array) -> Iterator[str]:
    for words, test in (("NaN", np.isnan), ("infinite", np.isinf), ("finite", np.isfinite)):
        for wanted, is_wanted in (("NaN", np.isnan), ("infinite", np.isinf), ("finite", np.isfinite)):
            if words != wanted and test(got).all() and is_wanted(fit).all():
                yield f"is {words}, where it should be {wanted}"


def _of_last_place(exact: Array, fit: Array, got: Array, format: FloatFormat) -> str:
    """Return the words for errors of one unit in the last place, with their direction if they share one."""
    directions = {
        "nearer to zero": abs(got) < abs(fit),
        "further from zero": abs(got) > abs(fit),
        "too low": got < fit,
        "too high": got > fit,
    }
    shared = [words for words, mask in directions.items() if mask.all() and len(got) >= _FEWEST]
    words = f"is one unit in the last place {shared[0] if shared else 'from the fit'}"
    from_tie = abs(exact - (got + fit) / 2) / abs(got - fit)
    if len(got) >= _FEWEST and (from_tie <= _BESIDE_A_TIE).all() and not (_codes(got, format) & 1).any():
        words += ": a sum just beside a tie is rounded to even like a tie, as when a sticky bit is lost"
    return words


def _grid(results: Array, got: Array, fit: Array) -> str | None:
    """Return words if all the unit's results are multiples of a power of two, and many should not be."""
    fractions, exponents = np.frexp(results[np.isfinite(results) & (results != 0)])
    if not len(fractions):
        return None
    integers = np.ldexp(fractions, 53).astype(np.int64)
    place = int((exponents - 53 + np.log2(integers & -integers)).min())
    is_off = np.isfinite(fit) & (np.fmod(fit, 2.0**place) != 0)
    if count(is_off) < max(_FEWEST, len(fit) / 4) or not (abs(got) == 2.0**place).any():
        return None
    return f"lies on a fixed grid: every finite result of the unit is a multiple of 2^{place}"


def _stuck_bit(
    format: FloatFormat, predicted: Array, actual: Array, wrong: Array, usable: Array
) -> str | None:
    """Return words if some bits never change, and are all that is wrong. The bits of a NaN are not known."""
    is_number = usable & ~np.isnan(actual) & ~np.isnan(predicted)
    got, fit = _codes(actual[is_number], format), _codes(predicted[is_number], format)
    stuck = dict(stuck_bits(got, fit, format.bits))
    if not stuck or ((got ^ fit)[wrong[is_number]] & ~sum(1 << bit for bit in stuck)).any():
        return None
    levels = ", ".join(f"{level} in bit {bit}" for bit, level in stuck.items())
    return f"has a stuck bit: every result but a NaN has {levels}"


def _of_large_errors(format: FloatFormat, fit: Array, got: Array) -> Iterator[str]:
    ratios, excess = got / fit, got - fit
    if 0 < abs(ratios[0]) < np.inf and (ratios == ratios[0]).all():
        yield f"is {ratios[0]:.9g} times the fit"
    elif np.isfinite(excess[0]) and (excess == excess[0]).all():
        yield f"is the fit plus {number_words(excess[0])}"
    elif (abs(got) > abs(fit)).all():
        yield "is larger in size than the fit"
    elif (abs(got) < abs(fit)).all():
        yield "is smaller in size than the fit"
    elif (distance := abs(_codes(got, format) - _codes(fit, format)).max()) < 1 << format.precision // 2:
        yield f"is within {distance} units in the last place of the fit"
