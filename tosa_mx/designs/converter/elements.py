"""Models how a converter reads, rounds and writes an element. Arrays here may have any shape."""

from functools import partial

import numpy as np

from tosa_mx.designs.conversions import CastKind, Conversion
from tosa_mx.designs.converter.choices import Choices
from tosa_mx.designs.converter.narrowings import NARROWINGS, in_working_type
from tosa_mx.formats import BOOL, F32, FloatFormat, IntFormat
from tosa_mx.numerics import (
    ROUNDINGS,
    Array,
    code_dtype,
    decode,
    encode,
    flushed,
    is_real,
    power_of_two,
    round_to,
    spacing,
)


def read(choices: Choices, conversion: Conversion, codes: Array) -> Array:
    """Return the numbers that the codes are taken for. Only keys of `Stage.READING` may affect this."""
    format = conversion.source
    values = decode(codes.view(format.storage), format)
    if isinstance(format, FloatFormat):
        return _read_floats(choices, format, values, codes)
    if format is BOOL:
        return values * (1 if choices.true_is == "one" else -1)
    if not format.is_fixed_point:
        is_unsigned = conversion.unsigned == (choices.signedness == "declared")
        return codes.astype(np.uint64 if format.bits == 64 else np.int64) if is_unsigned else values
    if choices.mxint8 == "sign-magnitude":
        return np.copysign((codes & format.maximum) * 2.0**-format.fraction_bits, values)
    return np.maximum(values, -format.largest) if choices.integer_range == "symmetric" else values


def _read_floats(choices: Choices, format: FloatFormat, values: Array, codes: Array) -> Array:
    if choices.subnormal_inputs != "kept":
        smallest_normal = 2.0**format.min_exponent
        small = (np.abs(values) < smallest_normal) & (values != 0)
        if choices.subnormal_inputs == "leading-one":
            values[small] = (values[small] + np.copysign(smallest_normal, values[small])) / 2
        else:
            values[small] = values[small] * 0 if choices.subnormal_inputs == "flushed" else 0
    if (choices.infinity, choices.nan) != ("infinity", "nan"):
        for found, reading in ((np.isinf(values), choices.infinity), (np.isnan(values), choices.nan)):
            field, fraction = np.divmod(codes[found] & (format.sign_bit - 1), 1 << format.fraction_bits)
            number = (1 + fraction / 2**format.fraction_bits) * power_of_two(field.astype(int) - format.bias)
            sizes = {"infinity": np.inf, "nan": np.nan, "largest": format.largest, "number": number}
            values[found] = 0 if reading == "zero" else np.copysign(sizes[reading], values[found])
    return values


def quotients(choices: Choices, conversion: Conversion, values: Array, divisors: Array) -> Array:
    """Return the elements of a cast to block-scaled, divided by their scales but not yet rounded."""
    results: Array = NARROWINGS[choices.inputs_through](values) / divisors
    if choices.finite_products:
        room = F32.largest / np.where(np.isfinite(divisors) & (divisors > 1), divisors, 1)
        unit = spacing(room, conversion.result)
        largest = np.floor(room / unit) * unit
        results = results.clip(-largest, largest)
    return results


def largest_element(choices: Choices, conversion: Conversion) -> float:
    """Return the magnitude at which elements saturate, rounded down to a value that their type holds."""
    given, format = choices.largest_element, conversion.result
    if isinstance(given, str) or given >= format.largest:
        return format.largest
    return float(given - given % spacing(np.array([given]), format)[0])


def write(choices: Choices, conversion: Conversion, exact: Array) -> Array:
    """Round exact values to the result's type, and return their codes."""
    format = conversion.result
    if choices.results_through != "exact" and not conversion.rounds:
        exact = NARROWINGS[choices.results_through](np.asarray(exact, np.float64))
    if format is BOOL:
        return _truths(choices, exact).view(np.uint8)
    if isinstance(format, FloatFormat):
        return _write_floats(choices, conversion, format, np.asarray(exact, np.float64))
    return _write_integers(choices, conversion, format, exact).astype(code_dtype(format))


def _truths(choices: Choices, values: Array) -> Array:
    if choices.truth == "low-bit":
        values = np.trunc(values) % 2 if values.dtype.kind == "f" else values & 1
    return np.asarray(values > 0 if choices.truth == "positive" else values != 0)


def _rounds_as_tosa(choices: Choices) -> bool:
    ways = choices.rounding, choices.sticky_bits, choices.tie_window, choices.half_added_in
    return ways == ("ties-even", "all", 0, "exact")


def _whole_steps(choices: Choices, conversion: Conversion, unit: Array | float, steps: Array) -> Array:
    """Round numbers of last places to whole numbers. `unit` is the value of one last place."""
    if isinstance(choices.sticky_bits, int):
        steps = np.trunc(steps * 2.0**choices.sticky_bits) / 2.0**choices.sticky_bits
    if choices.tie_window:
        ties = np.floor(steps) + 0.5
        is_near = (np.abs(steps - ties) * unit <= choices.tie_window) & (steps != np.floor(steps))
        steps = np.where(is_near, ties, steps)
    whole = ROUNDINGS[choices.rounding](steps)
    if choices.half_added_in != "exact":
        sizes = np.abs(steps)
        sums = np.floor(in_working_type(sizes + 0.5, choices.half_added_in, conversion.source))
        whole = np.where(sums > np.floor(sizes + 0.5), np.copysign(sums, steps), whole)
    return whole


def _write_integers(choices: Choices, conversion: Conversion, format: IntFormat, values: Array) -> Array:
    saturates, highest = choices.overflow.startswith("saturates"), format.maximum
    if is_real(conversion.source):
        saturates, unit = choices.overflow != "unsaturated", 2.0**-format.fraction_bits
        values = np.nan_to_num(NARROWINGS[choices.results_through](values)).clip(-(2.0**55), 2.0**55)
        values = _whole_steps(choices, conversion, unit, values / unit)
        if isinstance(choices.largest_element, float):
            highest = int(largest_element(choices, conversion) / unit)
    if saturates:
        lowest = 0 if values.dtype.kind == "u" else -highest - (choices.integer_range == "full")
        values = values.clip(lowest, highest)
    integers = np.where(np.isinf(values), 0, values).astype(np.int64)  # a narrowed integer may overflow
    if choices.mxint8 == "sign-magnitude" and format.is_fixed_point:
        return np.where(integers < 0, format.maximum + 1 + np.minimum(-integers, format.maximum), integers)
    return integers


def _write_floats(choices: Choices, conversion: Conversion, format: FloatFormat, exact: Array) -> Array:
    narrowed = NARROWINGS[choices.results_through](exact)
    values = _rounded_floats(choices, conversion, format, narrowed)
    is_nvvm = conversion.kind is CastKind.NVVM
    saturates_by_default = is_nvvm or conversion.kind is CastKind.ENCODE
    saturates_everything = choices.overflow == "saturates-infinity-too" or (
        saturates_by_default and choices.overflow != "unsaturated"
    )
    if choices.overflow == "saturates":
        values = np.where(np.isinf(values), values, values.clip(-format.largest, format.largest))
    elif choices.overflow == "early" and not saturates_everything:
        values = np.where(np.abs(exact) > format.largest, np.copysign(np.inf, exact), values)
    if conversion.relu and choices.relu == "applied":
        values = np.where(values <= 0, 0, values)
    codes = encode(values, format, saturate=saturates_everything).view(code_dtype(format))
    if is_nvvm:  # PTX gives one positive code for every NaN.
        codes[np.isnan(values)] = format.sign_bit - 1
    return _with_zero_signs(choices, format, codes, narrowed == 0)


def _rounded_floats(choices: Choices, conversion: Conversion, format: FloatFormat, values: Array) -> Array:
    """Round the values, but leave their overflow to the caller, and TOSA's own rounding to `encode`."""
    if not (_rounds_as_tosa(choices) and choices.subnormal_results == "kept"):
        flush = "before-rounding" if choices.subnormal_results == "flushed-before-rounding" else "never"
        rounding = partial(_whole_steps, choices, conversion, spacing(values, format))
        values = round_to(values, format, rounding, overflow="unbounded", flush=flush)
    if isinstance(choices.largest_element, float):
        largest = largest_element(choices, conversion)
        values = values.clip(-largest, largest)
    return flushed(values, format) if choices.subnormal_results == "flushed" else values


def _with_zero_signs(choices: Choices, format: FloatFormat, codes: Array, was_zero: Array) -> Array:
    """Apply `negative_zero`. `was_zero` marks the values that were zero before they were rounded."""
    if choices.negative_zero == "set-on-zero":
        codes[was_zero] = format.sign_bit
    elif choices.negative_zero != "kept":
        loses_sign = codes == format.sign_bit
        if choices.negative_zero != "lost":
            loses_sign &= was_zero == (choices.negative_zero == "lost-on-zero")
        codes[loses_sign] = 0
    return codes
