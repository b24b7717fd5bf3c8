"""Emits range checks, so that the run fails where a narrowing cast would wrap or saturate.

TOSA has no assertion, but dividing by zero fails a REQUIRE. So each element is divided by 1 if it fits, and
by 0 if it does not. That check is plain TOSA, and survives any conversion of the model.
"""

from dataclasses import replace

from tosa_mx.formats import BOOL, F32, I32, I64, IntFormat, NumberFormat
from tosa_mx.ir import Value, element_of
from tosa_mx.rewrites.emitter import with_element
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, refusal

_FIRST_GAP_IN_F32 = 1 << 24  # f32 rounds the next integer, 2**24 + 1, down to this one


def require_fits(value: Value, format: IntFormat, emitter: Emitter) -> Value:
    """Return a ranked i32 or i64 value unchanged, through a check that it is in the range of `format`."""
    own = element_of(value)
    assert isinstance(own, IntFormat)
    if _is_known_to_fit(value, format, emitter):
        return value
    return require_between(value, format.minimum, min(format.maximum, own.maximum), format, emitter)


def require_between(value: Value, least: int, greatest: int, format: IntFormat, emitter: Emitter) -> Value:
    """Return a value unchanged, through a check of its bounds. The failure's message names `format`."""
    return _required(value, _between(value, least, greatest, emitter), format, emitter)


def require_exact_in_f32(value: Value, format: IntFormat, emitter: Emitter) -> Value:
    """Return a ranked f32 value that was f64, through a check that it is safe to cast to `format`.

    The check fails for a magnitude of 2**24 or more, where f32 may have rounded the integer part, unless it
    is beyond the range of `format`.
    """
    is_in_doubt = _between(emitter.add_like("abs", value), _FIRST_GAP_IN_F32, format.maximum + 1, emitter)
    is_sure = emitter.add_like("logical_not", is_in_doubt)
    # The check is an integer division, so it is applied to ones, which then multiply the value.
    ones = _required(emitter.cast(is_sure, I32), is_sure, F32, emitter)
    return emitter.product(value, emitter.cast(ones, F32))


def _between(value: Value, least: int, greatest: int, emitter: Emitter) -> Value:
    flags = with_element(value, BOOL)
    above = emitter.add("greater_equal", [value, emitter.number(least, value)], flags)
    below = emitter.add("greater_equal", [emitter.number(greatest, value), value], flags)
    return emitter.add_like("logical_and", above, below)


def _required(value: Value, fits: Value, format: NumberFormat, emitter: Emitter) -> Value:
    emitter.record(Change.NARROWED)
    division = emitter.operation("intdiv", [value, emitter.add("cast", [fits], value.type)])
    why = f"--legalize, which divides by zero where an integer does not fit {format}"
    return emitter.add_copy(replace(division, location=why), value.type, f"must_fit_{format}")


def _is_known_to_fit(value: Value, format: IntFormat, emitter: Emitter) -> bool:
    """Return whether a value needs no check, and refuse a constant that does not fit."""
    if (data := emitter.data_of(value)) and data.format in (I32, I64):
        numbers = memoryview(data.decode()).cast("B").cast("i" if data.format is I32 else "q")
        for number in (min(numbers, default=0), max(numbers, default=0)):
            if not format.minimum <= number <= format.maximum:
                raise refusal(f"TOSA has this only through {format}, which cannot hold the constant {number}")
        return True
    source = emitter.source_of(value)
    if source is None or source.name != "tosa.cast" or source.attributes.get("input_unsigned"):
        return False
    narrow = next(map(element_of, source.operands), None)
    return isinstance(narrow, IntFormat) and holds(format, narrow)


def holds(wide: IntFormat, narrow: IntFormat) -> bool:
    return wide.minimum <= narrow.minimum and narrow.maximum <= wide.maximum
