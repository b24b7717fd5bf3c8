"""Decides whether an array holds codes or numbers, and turns either into elements of the wanted format.

Integers that could be either are refused. For bf16 and plain fp8, those are signed integers of the codes'
width, which is how PyTorch views them, and integers of another width that all lie in the range of the codes.
For fp6, fp4, block values and scales, they are any integers but `uint8`, except that `int8` is read as mxint8
or as packed codes. For f16 and f32, they are unsigned integers of that width, and signed ones that are too
large to be exact. Zeros alone are accepted for bf16, plain fp8, f16 and f32.
"""

from typing import NamedTuple

import numpy as np

from tosa_mx.formats import (
    BF16,
    BOOL,
    F8E4M3FN,
    F8E5M2,
    F8E8M0FNU,
    F32,
    I8,
    I48,
    UI8,
    UI16,
    UI32,
    UI64,
    FloatFormat,
    IntFormat,
    NumberFormat,
    value_format,
)
from tosa_mx.ir import OpaqueType, TensorType
from tosa_mx.numerics import (
    CHUNK_ELEMENTS,
    Array,
    Tensor,
    decode,
    decode_f32,
    encode,
    is_all_zeros,
    is_real,
    slices,
    to_float64,
)
from tosa_mx.support.errors import UnrepresentableError, UsageError
from tosa_mx.tensor_files.stored import (
    TYPE_PREFIX,
    UNSIGNED,
    VOID,
    Shape,
    Stored,
    TensorPlace,
    is_coded,
    is_narrow,
)

_EXPORTED_UINT8 = (
    "But torch-mlir writes uint8 as i8 and then computes with signs, so such a model would differ from "
    "PyTorch: export it with a wider input type"
)
_ALLOW_OVERFLOW = "pass --allow-overflow (in Python, allow_overflow=True) if that is intended"
# Outside a block, integers of another width that are given for these types may well be numbers.
_COMMON_FLOATS = (BF16, F8E4M3FN, F8E5M2)
# Small whole numbers, read as codes, lie below these limits, and a whole tensor of real data rarely does.
# The codes below them are positive and under 2^-63 in bf16 and in scales, and positive subnormals in fp8.
_FIRST_PLAUSIBLE_CODE: dict[NumberFormat, int] = {BF16: 0x2000, F8E8M0FNU: 0x40, F8E4M3FN: 0x08, F8E5M2: 0x04}


class Rounded(NamedTuple):
    """The elements that numbers were rounded to, and how many of the numbers changed in each way."""

    data: Array
    inexact: int
    overflowed: int


def holds_codes(stored: Stored, format: NumberFormat) -> bool:
    """Return whether the array can be read as the bits of `format`. `as_codes` refuses it if in doubt."""
    found = known_format(stored)
    if found is format:
        return True
    if found is VOID:
        return is_narrow(format)
    if format is BOOL:
        return found in (I8, UI8)
    if not (is_coded(format) and _is_plain_integer(found)):
        return False
    assert isinstance(found, IntFormat)
    # PyTorch users view narrow floats as signed integers. For i4, signed integers are the numbers themselves.
    return found.code_bytes == format.code_bytes and (is_real(format) or not found.signed)


def known_format(stored: Stored) -> NumberFormat | OpaqueType:
    """Return the format of the array's elements, using its recorded type to identify bare codes.

    The record is ignored if the dtype is not that of the codes, as when a user has replaced them by numbers.
    """
    recorded = None if stored.recorded is None else value_format(stored.recorded.element)
    if isinstance(recorded, NumberFormat) and is_coded(recorded):
        bare = UI8 if stored.format is VOID else stored.format
        if isinstance(bare, IntFormat) and not is_coded(bare) and bare.storage == recorded.storage:
            return recorded
    return stored.format


def as_codes(stored: Stored, data: Array, format: NumberFormat, is_packed: bool) -> Array:
    """Return the array as codes, unless it could as well hold numbers, or codes of another type."""
    # Packed codes have too few entries to be numbers. Zero is the code of zero, except in a scale.
    could_be_numbers = data.dtype.kind == "i" and isinstance(format, FloatFormat) and not is_packed
    if could_be_numbers and (format is F8E8M0FNU or data.any()):
        raise _codes_or_numbers(stored.place, data, format)
    if known_format(stored) is VOID and format is F8E5M2:  # the one such type that `np.save` does not lose
        raise stored.place.error(
            f"is void, which is how numpy saves every narrow type except {format}; if it does hold {format} "
            f"codes, give {_variable(stored.place)}.view(np.uint8), and otherwise save its numbers as float32"
        )
    return as_booleans(data) if format is BOOL else data.view(format.storage)


def require_plausible_codes(stored: Stored, codes: Array, format: NumberFormat) -> None:
    """Refuse untyped unsigned integers that are so small that they were probably meant as numbers."""
    if known_format(stored) not in UNSIGNED or format not in _FIRST_PLAUSIBLE_CODE:
        return
    largest = int(codes.max(initial=0))
    if 0 < largest < _FIRST_PLAUSIBLE_CODE[format]:
        name, type_ = _variable(stored.place), TensorType(codes.shape, format)
        raise stored.place.error(
            f"is {codes.dtype}, which could be {format} codes or numbers: as a code, its largest entry, "
            f"{largest}, means only {float(decode(codes.max(keepdims=True), format).item()):.3g}; give "
            f"{name}.astype(np.float32) if it holds numbers, or if it holds codes, record their type "
            f'beside it, as in np.savez(..., {TYPE_PREFIX}{name}="{type_}")'
        )


def require_not_vanished(stored: Stored, rounded: Array, format: NumberFormat) -> None:
    """Refuse a tensor that rounding has turned into all zeros. The caller knows that it changed."""
    if is_all_zeros(Tensor(format, rounded)):
        raise UnrepresentableError(
            f"{stored.place} would become all zeros, because its values are too small for {format}",
            _ALLOW_OVERFLOW,
        )


def _codes_or_numbers(place: TensorPlace, data: Array, format: NumberFormat) -> UsageError:
    """Return the error for integers that could be either, with the expression that settles each meaning."""
    name, method = _variable(place), "view" if data.itemsize == format.code_bytes else "astype"
    return place.error(
        f"is {data.dtype}, which could be {format} codes or numbers; give {name}.astype(np.float32) if it "
        f"holds numbers, or {name}.{method}(np.{format.storage}) if it holds codes (bit patterns)"
    )


def _variable(place: TensorPlace) -> str:
    """Return what to call the array in a line of Python."""
    return place.name if place.name.isidentifier() and len(place.name) <= 40 else "array"


def as_booleans(data: Array) -> Array:
    """Return the bytes as booleans. The specification takes any byte but zero as true."""
    raw = data.view(np.uint8)
    return np.asarray(raw != 0) if raw.max(initial=0) > 1 else raw.view(bool)


def require_valid_codes(place: TensorPlace, codes: Array, format: NumberFormat, advice: str = "") -> None:
    if format.bits < 8 and codes.size and codes.view(np.uint8).max() >= 2**format.bits:
        raw = codes.view(np.uint8)
        index = _first((raw >> format.bits) != 0)
        raise place.error(
            f"has stray high bits: expected {format} codes up to {(1 << format.bits) - 1:#04x}, "
            f"found {raw[index]:#04x} at {list(index)}{advice}"
        )
    if format is I48:
        _require_in_range(place, codes, I48)


def from_numbers(
    stored: Stored, data: Array, format: NumberFormat, *, in_block: bool, allow_overflow: bool
) -> Rounded:
    """Round an array of numbers once to `format`, and count the values that this changed."""
    found = known_format(stored)
    _require_meant_as_numbers(stored, data, format, in_block)
    source = found if isinstance(found, NumberFormat) else F32
    data = as_booleans(data) if source is BOOL else data
    require_valid_codes(stored.place, data, source)
    with np.errstate(invalid="ignore"):  # signalling NaNs, and comparisons near the limits of int64
        numbers = decode_f32(data, source) if is_coded(source) else data
        if isinstance(format, IntFormat) and not is_real(format):
            _require_in_range(stored.place, numbers, format)
        elif getattr(format, "nan_code", None) is None and not np.isfinite(numbers).all():
            index = _first(~np.isfinite(numbers))
            raise stored.place.error(f"holds {numbers[index]} at {list(index)}, which {format} does not have")
        elif isinstance(format, FloatFormat) and not format.signed and (numbers < 0).any():
            index = _first(numbers < 0)
            raise stored.place.error(f"holds {numbers[index]} at {list(index)}, but {format} has no sign")
        flat, result = numbers.reshape(-1), np.empty(numbers.size, format.storage)
        changed = overflowed = 0
        for part in slices(flat.size, CHUNK_ELEMENTS):
            run = flat[part]
            run = run.view(np.uint8) if run.dtype.kind == "b" else run
            codes = encode(np.rint(run) if not is_real(format) and run.dtype.kind == "f" else run, format)
            result[part] = codes
            rounded = decode(codes, format)
            count = _count_changes(run, rounded)
            if count and is_real(format):
                overflowed += _check_overflow(
                    stored.place, numbers.shape, part.start, run, rounded, format, allow_overflow
                )
            changed += count
    return Rounded(result.reshape(data.shape), changed - overflowed, overflowed)


def _check_overflow(
    place: TensorPlace,
    shape: Shape,
    start: int,
    given: Array,
    rounded: Array,
    format: NumberFormat,
    allow_overflow: bool,
) -> int:
    """Return how many numbers overflowed, if that is allowed, and refuse any other change beyond rounding.

    `given` is the part of the flattened tensor that begins at index `start`.
    """

    def describe_first(mask: Array, verb: str) -> str:
        at = int(mask.argmax())
        index = list(map(int, np.unravel_index(start + at, shape)))
        return f"{place} holds {given[at]} at {index}, which would {verb} {rounded[at]:g} in {format}"

    numbers = to_float64(given)
    overflows = _overflows(numbers, rounded, format)
    if overflows.any() and not allow_overflow:
        raise UnrepresentableError(describe_first(overflows, "become"), _ALLOW_OVERFLOW)
    if format is F8E8M0FNU and (inexact := np.isfinite(numbers) & ~overflows & (numbers != rounded)).any():
        raise UnrepresentableError(
            describe_first(inexact, "be rounded to"),
            "every scale is a power of two, so quantise the tensor with tosa_mx.to_block_scaled or "
            "`tosa-mx convert --to`",
        )
    return int(np.count_nonzero(overflows))


def _overflows(numbers: Array, rounded: Array, format: NumberFormat) -> Array:
    """Return where a number became NaN or infinity, or was clamped to an end of the format's range."""
    lost: Array = ~np.isnan(numbers) & ~np.isfinite(rounded) & (numbers != rounded)
    if format is F8E8M0FNU:  # It has no zero to underflow to.
        return lost | (numbers < format.value_of(0))
    if isinstance(format, IntFormat):
        steps = np.rint(numbers * 2.0**format.fraction_bits)
        return np.asarray((steps < format.minimum) | (steps > format.maximum))
    if format.nan_code is None:  # The largest code is odd, so a tie would round away from it.
        half_step = 2.0 ** (format.max_exponent - format.precision)
        return np.asarray(np.abs(numbers) >= format.largest + half_step)
    return lost


def _require_meant_as_numbers(stored: Stored, data: Array, format: NumberFormat, in_block: bool) -> None:
    """Raise an error if the array holds codes of another type, or integers that could be codes."""
    found, place = known_format(stored), stored.place
    if found is VOID:
        raise place.error(
            f"holds one-byte codes of an unknown type (void); expected {format}. Use .astype first"
        )
    if isinstance(found, NumberFormat) and is_coded(found):
        # Scales belong to one value type, and bare codes may have been meant as those of the model's type.
        wide_float = isinstance(format, FloatFormat) and not is_coded(format)
        if (in_block and found.bits <= 8) or (found is not stored.format and not wide_float):
            raise place.error(f"holds {found} codes; expected {format}. `tosa-mx convert --to` changes types")
    elif _is_plain_integer(found) and is_real(format):
        if not is_coded(format):
            # As codes, small signed integers would all be NaN or next to zero, so those are numbers.
            limit = 2**format.precision if data.dtype.kind == "i" else 0
            is_as_wide = data.itemsize == format.code_bytes
            is_in_doubt = is_as_wide and (data.min(initial=0) < -limit or data.max(initial=0) > limit)
        elif format in _COMMON_FLOATS and not in_block:
            is_in_doubt = data.min(initial=0) >= 0 and 0 < int(data.max(initial=0)) < 2**format.bits
        else:
            is_in_doubt = True
        if is_in_doubt:
            raise _codes_or_numbers(place, data, format)


def _require_in_range(place: TensorPlace, numbers: Array, format: IntFormat) -> None:
    whole = np.rint(numbers) if numbers.dtype.kind == "f" else numbers
    for index in (whole.argmin(), whole.argmax()) if whole.size else ():
        if not format.minimum <= whole.flat[index].item() <= format.maximum:
            same_width = whole.dtype.kind == "u" and whole.itemsize * 8 == format.bits
            advice = f"; if these are its bits, view them as {format.storage}" if same_width else ""
            if format in (UI8, UI16, UI32, UI64) and whole.flat[index] < 0:
                advice = f"; the model reads it as unsigned, and takes bits as int{format.bits}"
            if same_width and format.bits == 8:
                advice += f". {_EXPORTED_UINT8}"
            raise place.error(
                f"is out of range: expected {format}, from {format.minimum} to {format.maximum}, found "
                f"{numbers.flat[index]} at {list(map(int, np.unravel_index(index, whole.shape)))}{advice}"
            )


def _count_changes(before: Array, after: Array) -> int:
    changed = (before != after) & ((before == before) | (after == after))
    if before.dtype.kind in "iu" and after.dtype.kind == "f":
        # The comparison above was in float64, which cannot tell large integers apart.
        changed |= (after.astype(before.dtype) != before) | (after >= np.iinfo(before.dtype).max + 1.0)
    return int(np.count_nonzero(changed))


def _first(mask: Array) -> tuple[int, ...]:
    """Return the index of the first true element."""
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def _is_plain_integer(format: NumberFormat | OpaqueType) -> bool:
    return isinstance(format, IntFormat) and format is not BOOL and not is_coded(format)
