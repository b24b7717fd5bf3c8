"""The narrower types that a value may pass through."""

from collections.abc import Callable

import numpy as np

from tosa_mx.formats import BF16, F16, F32, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, decode, encode
from tosa_mx.precision import exponent_of, power_of_two, spacing


def nearest(values: Array, format: NumberFormat) -> Array:
    return decode(encode(values, format), format)


def nearest_significand(values: Array, format: FloatFormat) -> Array:
    """As if the format's exponent had no ends."""
    unit = power_of_two(exponent_of(values).clip(-500, 500) - format.fraction_bits)
    return np.asarray(np.rint(values / unit) * unit)


def _truncated(values: Array, format: FloatFormat) -> Array:
    unit = spacing(values, format)
    return nearest(np.where(np.isfinite(values), np.trunc(values / unit) * unit, values), format)


NARROWINGS: dict[str, Callable[[Array], Array]] = {
    "exact": lambda values: values,
    "bf16": lambda values: nearest(values, BF16),
    "f16": lambda values: nearest(values, F16),
    "f32": lambda values: nearest(values, F32),
    "bf16-truncated": lambda values: _truncated(values, BF16),
    "f16-truncated": lambda values: _truncated(values, F16),
    "bf16-significand": lambda values: nearest_significand(values, BF16),
    "f16-significand": lambda values: nearest_significand(values, F16),
}


def in_working_type(values: Array, name: str, source: NumberFormat) -> Array:
    """Rounded to "f32" or to the "input" type, unless they are kept "exact"."""
    if name == "exact":
        return values
    return nearest(values, source if name == "input" and isinstance(source, FloatFormat) else F32)
