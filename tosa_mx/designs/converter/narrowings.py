"""The narrower types that a value may pass through."""

from collections.abc import Callable

import numpy as np

from tosa_mx.formats import BF16, F16, F32, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, decode, encode, exponent_of, power_of_two, round_to


def nearest(values: Array, format: NumberFormat) -> Array:
    """Return the values after TOSA's own cast to the format."""
    return decode(encode(values, format), format)


def nearest_significand(values: Array, format: FloatFormat) -> Array:
    """Round to the format's precision, as if its exponent had no limits."""
    unit = power_of_two(exponent_of(values).clip(-500, 500) - format.fraction_bits)
    return np.asarray(np.rint(values / unit) * unit)


NARROWINGS: dict[str, Callable[[Array], Array]] = {
    "exact": lambda values: values,
    "bf16": lambda values: nearest(values, BF16),
    "f16": lambda values: nearest(values, F16),
    "f32": lambda values: nearest(values, F32),
    "bf16-truncated": lambda values: round_to(values, BF16, "toward-zero"),
    "f16-truncated": lambda values: round_to(values, F16, "toward-zero"),
    "bf16-significand": lambda values: nearest_significand(values, BF16),
    "f16-significand": lambda values: nearest_significand(values, F16),
}


def in_working_type(values: Array, name: str, source: NumberFormat) -> Array:
    """Round the values to the working type of that name: "exact", "f32", or "input" for `source`."""
    if name == "exact":
        return values
    return nearest(values, source if name == "input" and isinstance(source, FloatFormat) else F32)
