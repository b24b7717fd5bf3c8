"""The rounding modes that converters and accumulators share, against the decimal module."""

import decimal

import numpy as np
import pytest

from tosa_mx.numerics.rounding_modes import ROUNDINGS

# For a positive number, and for a negative one.
MODES = {
    "ties-even": (decimal.ROUND_HALF_EVEN, decimal.ROUND_HALF_EVEN),
    "ties-away": (decimal.ROUND_HALF_UP, decimal.ROUND_HALF_UP),
    "ties-toward-zero": (decimal.ROUND_HALF_DOWN, decimal.ROUND_HALF_DOWN),
    "ties-upward": (decimal.ROUND_HALF_UP, decimal.ROUND_HALF_DOWN),
    "ties-downward": (decimal.ROUND_HALF_DOWN, decimal.ROUND_HALF_UP),
    "toward-zero": (decimal.ROUND_DOWN, decimal.ROUND_DOWN),
    "away-from-zero": (decimal.ROUND_UP, decimal.ROUND_UP),
    "upward": (decimal.ROUND_CEILING, decimal.ROUND_CEILING),
    "downward": (decimal.ROUND_FLOOR, decimal.ROUND_FLOOR),
}


def whole(name, number):
    if name in MODES:
        return float(decimal.Decimal(number).to_integral_value(MODES[name][number < 0]))
    ways = ("downward", "upward") if name == "to-odd" else ("ties-downward", "ties-upward")
    low, high = (whole(way, number) for way in ways)
    return low if low % 2 else high


@pytest.mark.parametrize("name", ROUNDINGS)
def test_each_is_exact_beside_a_tie_and_where_float64_has_no_halves(name):
    points = np.array([0.5, 1, 1.5, 2, 2.5, 2.0**51 + 0.5, 2.0**52 + 1, 2.0**60])
    sizes = np.hstack([points, np.nextafter(points, 0), np.nextafter(points, np.inf), 0, 2.0**-200])
    numbers = np.hstack([sizes, -sizes])
    found = ROUNDINGS[name](numbers)
    assert found.tolist() == [whole(name, number) for number in numbers.tolist()]
    assert (np.signbit(found) == np.signbit(numbers)).all()
    assert ROUNDINGS[name](np.array([np.inf, -np.inf])).tolist() == [np.inf, -np.inf]
