"""Says how some unexplained results are wrong, where they are all wrong in the same way."""

from itertools import permutations

import numpy as np

from tosa_mx.designs import count
from tosa_mx.diagnosis.addressing import JoinedCases, unequal
from tosa_mx.diagnosis.bench_mistakes import stuck_bits
from tosa_mx.diagnosis.dot_products.bits import codes_in, finite_and_nonzero, last_bit
from tosa_mx.diagnosis.dot_products.examples import number_words
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import Array

_FEWEST_RESULTS = 4  # Fewer share almost any pattern.
_BESIDE_A_TIE = 1 / 4  # in units in the last place


def error_pattern(
    cases: JoinedCases, format: FloatFormat, predicted: Array, wrong: Array, usable: Array
) -> str | None:
    """Return words that complete "each unexplained result ...", or None if the `wrong` ones share no pattern.

    `predicted` holds the fit's values, in the type `format`. The patterns are tried in this order: one value,
    the wrong sign, the wrong class (NaN, infinite or finite), a stuck bit, a grid (all are multiples of one
    power of two), one unit in the last place, and last any shared relation, such as "is 2 times the fit".

    `usable` marks the results that were fitted, which are all but those that an addressing fault touches. A
    stuck bit or a fixed grid must hold in all of those, and not only in the wrong ones.
    """
    got, fitted = cases.actual[wrong], predicted[wrong]
    are_all_alike = not unequal(got, got[:1]).any()
    if are_all_alike and (len(got) > 1 or not np.isfinite(got[0])):  # One finite result is no pattern.
        return _one_value(got[0], fitted)
    if (got == -fitted).all():
        return "differs from the fit in its sign alone"
    are_both_finite = np.isfinite(got + fitted)
    if not are_both_finite.any():
        return _wrong_class(got, fitted)
    if words := _stuck_bit(format, predicted, cases.actual, wrong, usable):
        return words
    if words := _grid(cases.actual[usable], got, fitted):
        return words
    if (abs(codes_in(format, got) - codes_in(format, fitted)) == 1).all():
        return _off_by_one(format, cases.exact_sums[wrong], got, fitted)
    return _relation_to_fit(format, got, fitted) if len(got) >= _FEWEST_RESULTS else None


def _one_value(value: float, fitted: Array) -> str:
    """Return words for wrong results that all have this value, and for the fit's if it has only one."""
    where = ", where it should be infinite" if np.isinf(fitted).all() else ""
    if not unequal(fitted, fitted[:1]).any():
        where = f", where it should be {number_words(fitted[0])}"
    return f"is {number_words(value)}{where}"


def _wrong_class(got: Array, fitted: Array) -> str | None:
    """Return words if the unit's results are all NaN, infinite or finite, and the fit's all another."""
    classes = {"NaN": np.isnan, "infinite": np.isinf, "finite": np.isfinite}
    for of_unit, of_fit in permutations(classes, 2):
        if classes[of_unit](got).all() and classes[of_fit](fitted).all():
            return f"is {of_unit}, where it should be {of_fit}"
    return None


def _off_by_one(format: FloatFormat, exact: Array, got: Array, fitted: Array) -> str:
    """Return words for results that are one unit in the last place from the fit's, with any shared direction.

    If each `exact` sum lies beside a rounding tie, and the unit gave the even neighbour, the words add that a
    sticky bit seems to be lost.
    """
    directions = {
        "nearer to zero": abs(got) < abs(fitted),
        "further from zero": abs(got) > abs(fitted),
        "too low": got < fitted,
        "too high": got > fitted,
    }
    are_enough = len(got) >= _FEWEST_RESULTS
    shared = [words for words, mask in directions.items() if mask.all() and are_enough]
    words = f"is one unit in the last place {shared[0] if shared else 'from the fit'}"
    distance_from_tie = abs(exact - (got + fitted) / 2) / abs(got - fitted)
    if are_enough and (distance_from_tie <= _BESIDE_A_TIE).all() and not (codes_in(format, got) & 1).any():
        words += ": a sum just beside a tie is rounded to even like a tie, as when a sticky bit is lost"
    return words


def _grid(results: Array, got: Array, fitted: Array) -> str | None:
    """Return words if all the unit's `results` are multiples of a power of two, and many should not be.

    `got` holds the wrong ones among them, and `fitted` the fit's values for those. At least one wrong result
    must be a single step of the grid.
    """
    if not len(numbers := finite_and_nonzero(results)):
        return None
    exponent = int(last_bit(numbers).min())
    is_off_the_grid = np.isfinite(fitted) & (np.fmod(fitted, 2.0**exponent) != 0)
    are_many_off_the_grid = count(is_off_the_grid) >= max(_FEWEST_RESULTS, len(fitted) / 4)
    if not are_many_off_the_grid or not (abs(got) == 2.0**exponent).any():
        return None
    return f"lies on a fixed grid: every finite result of the unit is a multiple of 2^{exponent}"


def _stuck_bit(
    format: FloatFormat, predicted: Array, actual: Array, wrong: Array, usable: Array
) -> str | None:
    """Return words if some bits never change in the `usable` results, and the `wrong` ones err only in those.

    `predicted` holds the fit's values, and `actual` the unit's. NaNs are left out, as their bits are not
    known.
    """
    is_number = usable & ~np.isnan(actual) & ~np.isnan(predicted)
    got, fitted = codes_in(format, actual[is_number]), codes_in(format, predicted[is_number])
    stuck = dict(stuck_bits(got, fitted, format.bits))
    wrong_bits, stuck_mask = (got ^ fitted)[wrong[is_number]], sum(1 << bit for bit in stuck)
    if not stuck or (wrong_bits & ~stuck_mask).any():
        return None
    levels = ", ".join(f"{level} in bit {bit}" for bit, level in stuck.items())
    return f"has a stuck bit: every result but a NaN has {levels}"


def _relation_to_fit(format: FloatFormat, got: Array, fitted: Array) -> str | None:
    """Return words for the first relation that all the unit's results have to the fit's, or else None.

    They may be a constant times it, a constant above it, always larger, always smaller, or always near it.
    """
    ratios, excess = got / fitted, got - fitted
    if 0 < abs(ratios[0]) < np.inf and (ratios == ratios[0]).all():
        return f"is {ratios[0]:.9g} times the fit"
    if np.isfinite(excess[0]) and (excess == excess[0]).all():
        return f"is the fit plus {number_words(excess[0])}"
    if (abs(got) > abs(fitted)).all():
        return "is larger in size than the fit"
    if (abs(got) < abs(fitted)).all():
        return "is smaller in size than the fit"
    distance = abs(codes_in(format, got) - codes_in(format, fitted)).max()
    has_half_its_bits_right = distance < 2 ** (format.precision // 2)
    return f"is within {distance} units in the last place of the fit" if has_half_its_bits_right else None
