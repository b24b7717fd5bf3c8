"""Finds the arrays that a model's inputs need, and fits them to the inputs' types."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tosa_mx.formats import I8, MX, UI8, BlockFormat, NumberFormat, value_format
from tosa_mx.ir import SCALE_SUFFIX, Function, OpaqueType, Region, TensorType, input_names, stored_type
from tosa_mx.numerics import Array, Tensor
from tosa_mx.packing import packed_size
from tosa_mx.port_marks import lowered_inputs
from tosa_mx.support.diagnostics import clip, counted, quoted
from tosa_mx.support.errors import RoundingWarning, UnsupportedError
from tosa_mx.tensor_files import elements
from tosa_mx.tensor_files.packed_rows import is_packable, unpack_rows
from tosa_mx.tensor_files.signedness import Signedness, format_to_read, input_signedness
from tosa_mx.tensor_files.stored import (
    BYTES,
    RECORDS,
    Shape,
    Stored,
    TensorPlace,
    is_narrow,
    original_shape,
    require_within,
    show_shape,
)

_MAY_BE_PACKED_ADVICE = (
    ". They may be packed, but the shape fits either way, so that cannot be told from damage: give one code "
    "to a byte (tosa_mx.packing.unpack), or make the model's last dimension static"
)


class Reading(NamedTuple):
    """One way to interpret an array: as a tensor of this shape, whose codes are packed or not."""

    shape: Shape
    packed: bool


@dataclass(frozen=True)
class Wanted:
    """A tensor to look for in a file, and the type that it must have."""

    names: tuple[str, ...]  # tried in order
    type: TensorType
    scales_come_apart: bool = False  # whether the model may take these codes' scales as another input
    signedness: Signedness = Signedness.SIGNED  # of an integer type
    # A user's input is checked for likely mistakes. A device's result is judged as it is.
    is_model_input: bool = False
    # In a lowered model with MX inputs: the input that this was before, and whether it is that one's scales.
    original: "Wanted | None" = None
    holds_scales: bool = False

    @property
    def every_name(self) -> tuple[str, ...]:
        """The names of the arrays that could give this tensor."""
        return self.names + (self.original.names if self.original else ())


class Fitted(NamedTuple):
    tensor: Tensor
    rounded: list[str]  # a note for each of its arrays in which numbers were rounded


def wanted_inputs(function: Function) -> list[Wanted]:
    ports = zip(input_names(function), function.inputs, input_signedness(function), strict=True)
    wanted = [
        Wanted(names, stored_type(port.type), signedness=signedness, is_model_input=True)
        for names, port, signedness in ports
    ]
    return _with_originals(wanted, function) if lowered_inputs(function) else wanted


def _with_originals(wanted: Sequence[Wanted], function: Function) -> list[Wanted]:
    """Link each input of a lowered function to the input that it came from."""
    assert function.body is not None
    lowered = lowered_inputs(function)
    types = {port.positions[0]: port.type for port in lowered}
    scales = {position for port in lowered for position in port.positions[1:]}
    kept = {at: types.get(at, item.type) for at, item in enumerate(wanted) if at not in scales}
    before = replace(
        function,
        inputs=tuple(replace(function.inputs[at], type=type_) for at, type_ in kept.items()),
        body=Region(tuple(function.body.arguments[at] for at in kept), ()),
    )
    originals = {
        at: replace(wanted[at], names=names, type=kept[at])
        for at, names in zip(kept, input_names(before), strict=True)
    }
    return [
        replace(item, original=originals[at - 1 if at in scales else at], holds_scales=at in scales)
        for at, item in enumerate(wanted)
    ]


def fit_arrays(
    arrays: Mapping[str, Stored],
    wanted: Sequence[Wanted],
    path: Path | None,
    max_bytes: int,
    *,
    allow_overflow: bool = False,
) -> list[Tensor]:
    """Return a tensor for each that is wanted, with one warning for all the numbers that were rounded."""
    _require_all(arrays, wanted, path)
    claims: dict[str, Wanted] = {}
    names = [_claim(arrays, item, claims, path) for item in wanted]
    tensors, rounded = [], []
    for name, item in zip(names, wanted, strict=True):
        values, scales = arrays[name], arrays.get(name + SCALE_SUFFIX)
        if not isinstance(item.type.element, BlockFormat):
            are_used = item.scales_come_apart or name + SCALE_SUFFIX in claims
            _require_no_scales_lost(values, scales, are_used, item.type)
            scales = None
        fitted = fit(
            values,
            scales,
            item.type,
            max_bytes,
            signedness=item.signedness,
            allow_overflow=allow_overflow,
            is_model_input=item.is_model_input,
        )
        if values.axis is not None:
            _require_clear_axis_order(values, fitted.tensor.shape, item.type)
            message = f"{values.place} is read as it is stored, with axis {values.axis} moved last"
            warnings.warn(message, stacklevel=4)
        tensors.append(fitted.tensor)
        rounded += fitted.rounded
    if rounded:
        where = f"{path}: " if path else ""
        message = f"{where}values were rounded: {', '.join(rounded)}"
        warnings.warn(message, RoundingWarning, stacklevel=4)
    return tensors


def _require_no_scales_lost(values: Stored, scales: Stored | None, are_used: bool, type_: TensorType) -> None:
    """Refuse to read the values of a block-scaled tensor as a plain tensor, unless the model scales them."""
    if scales is not None and not are_used and _are_a_pair(values, scales):
        raise values.place.error(
            f"is block-scaled, with scales in {quoted(scales.place.name)}; expected {type_}. "
            "`tosa-mx convert --to` or from_block_scaled applies the scales"
        )
    held = elements.known_format(values)
    if values.is_recorded_as_scaled and not are_used and is_narrow(held) and held is not type_.element:
        raise values.place.error(
            f"is recorded as {values.recorded}, but its scales are missing; expected {type_}. Give the "
            "whole tensor to `tosa-mx convert --to` or from_block_scaled, which apply the scales"
        )


def _require_clear_axis_order(values: Stored, stored_shape: Shape, type_: TensorType) -> None:
    """Refuse a tensor that `convert --axis` transposed, if its original shape fits `type_` too."""
    if _shape_fits(original_shape(stored_shape, values.axis), type_):
        raise values.place.error(
            f"is stored with axis {values.axis} moved last, and its shape fits {type_} in either order; if "
            "the model takes it as it is stored, copy the file with `tosa-mx convert FILE -o COPY "
            "--drop-axis`, and otherwise quantise it without --axis"
        )


def array_names(arrays: Mapping[str, Stored], item: Wanted) -> list[str]:
    """Return the names of an input's arrays: its values, and then any scales."""
    name = next((name for name in item.names if name in arrays), item.names[0])
    return [name, name + SCALE_SUFFIX] if isinstance(item.type.element, BlockFormat) else [name]


def _require_all(arrays: Mapping[str, Stored], wanted: Sequence[Wanted], path: Path | None) -> None:
    """Raise an error that lists every wanted array that is missing."""
    missing = []
    for item in wanted:
        name, *scales = array_names(arrays, item)
        if name not in arrays:
            missing.append(
                (name, f"{item.type}, named {' or '.join(map(quoted, dict.fromkeys(item.names)))}")
            )
        missing += [(key, f"the scales of {item.type}") for key in scales if key not in arrays]
    if not missing:
        return
    (first, expected), *others = missing
    found = (
        clip(", ".join(quoted(each) for each in arrays if not each.startswith(RECORDS)), 200) or "no arrays"
    )
    also = ". Also missing: " + "; ".join(f"{quoted(key)} ({what})" for key, what in others) if others else ""
    raise TensorPlace(path, first).error(f"is missing: expected {expected}; found {found}{also}")


def _claim(arrays: Mapping[str, Stored], item: Wanted, claims: dict[str, Wanted], path: Path | None) -> str:
    """Record in `claims` that the input uses its arrays, which no other may, and return its values' name."""
    keys = array_names(arrays, item)
    for key in keys:
        other = claims.setdefault(key, item)
        if other is not item:
            raise TensorPlace(path, key).error(
                f"would feed two inputs, {quoted(other.names[0])} and {quoted(item.names[0])}; give each its "
                f"own array, such as {quoted(other.names[-1])} and {quoted(item.names[-1])}"
            )
    return keys[0]


def _are_a_pair(values: Stored, scales: Stored) -> bool:
    """Return whether the two arrays look like the values and scales of one MX tensor."""
    if values.recorded is not None:
        return isinstance(values.recorded.element, BlockFormat)
    if not ((is_narrow(values.format) or values.format in BYTES) and scales.shape):
        return False
    *outer, count = scales.shape
    return any(  # mxint8's shape also stands for codes that are not packed
        values.shape == (*outer, packed_size(count * block.size, block.value.bits))
        for block in MX.values()
        if scales.format in (block.scale, *BYTES)
    )


def fit(
    values: Stored,
    scales: Stored | None,
    type_: TensorType,
    max_bytes: int,
    *,
    signedness: Signedness = Signedness.SIGNED,
    allow_overflow: bool = False,
    is_model_input: bool = False,
) -> Fitted:
    """Read one tensor of the given type. `scales` must be given if that type is block-scaled."""
    element, format = type_.element, value_format(type_.element)
    if isinstance(format, OpaqueType):
        raise UnsupportedError(f"{values.place} would have type {clip(str(type_))}, which is not supported")
    reading, *others = readings(values, scales, type_, format)
    advice = _MAY_BE_PACKED_ADVICE if others else ""
    read = partial(_read, in_block=scales is not None, max_bytes=max_bytes, allow_overflow=allow_overflow)
    data, rounded = read(values, format_to_read(format, values.format, signedness), reading, advice)
    if is_model_input and rounded and not allow_overflow:
        elements.require_not_vanished(values, data, format)
    # Arm's files have no other way to hold codes, and a recorded type covers the scales too.
    may_be_numbers = is_model_input and not values.packed and values.recorded is None
    if scales is None or not isinstance(element, BlockFormat):
        if may_be_numbers and elements.holds_codes(values, format):
            elements.require_plausible_codes(values, data, format)
        return Fitted(Tensor(format, data.view(format.storage)), rounded)
    scale_codes, rounded_scales = read(scales, element.scale, Reading(scales.shape, False))
    if may_be_numbers and elements.holds_codes(scales, element.scale):
        elements.require_plausible_codes(scales, scale_codes, element.scale)
    return Fitted(Tensor(element, data, scale_codes), rounded + rounded_scales)


def readings(values: Stored, scales: Stored | None, type_: TensorType, format: NumberFormat) -> list[Reading]:
    """Return the ways in which the arrays could be a tensor of this type, the file's own convention first."""
    found = [Reading(values.shape, False)]
    if is_packable(format) and values.format in (UI8, I8) and elements.holds_codes(values, format):
        found += [Reading(shape, True) for shape in _unpacked_shapes(values.shape, type_, format.bits)]
    if values.recorded is not None:
        found = [each for each in found if each.shape == values.recorded.shape][:1] or found
    elif values.packed:
        found.reverse()
    found = [each for each in found if _shape_fits(each.shape, type_)]
    if not found:
        raise values.place.error(f"has the wrong shape: expected {type_}, found {values.describe()}")
    block = type_.element
    if scales is None or not isinstance(block, BlockFormat):
        return found
    found = [each for each in found if block.holds(each.shape)]
    if not found:
        raise values.place.error(
            f"is block-scaled, so its last dimension must be a multiple of {block.size}; "
            f"found {values.describe()}"
        )
    if matching := [each for each in found if block.scale_shape(each.shape) == scales.shape]:
        return matching
    raise scales.place.error(
        f"has the wrong shape: expected {show_shape(block.scale_shape(found[0].shape))}, one scale for each "
        f"{block.size} values of {quoted(values.place.name)}, found {scales.describe()}"
    )


def _unpacked_shapes(packed: Shape, type_: TensorType, bits: int) -> list[Shape]:
    """Return the shape that the bytes would unpack to, in a list that is empty if they cannot."""
    if not packed or type_.shape in ((), (1,)):
        return []
    if type_.static_shape and type_.size and len(packed) == 1:  # all in one row, as `packing.pack` gives
        return [type_.static_shape] if packed[0] == packed_size(type_.size, bits) else []
    count = type_.shape[-1] if type_.shape else None
    count = packed[-1] * 8 // bits if count is None else count
    return [(*packed[:-1], count)] if packed_size(count, bits) == packed[-1] else []


def _shape_fits(shape: Shape, type_: TensorType) -> bool:
    """Return whether a tensor of this type may have this shape."""
    if type_.shape is None:
        return True
    return len(shape) == len(type_.shape) and all(
        wanted in (None, size) for size, wanted in zip(shape, type_.shape, strict=True)
    )


def _read(
    stored: Stored,
    format: NumberFormat,
    reading: Reading,
    advice: str = "",
    *,
    in_block: bool,
    max_bytes: int,
    allow_overflow: bool,
) -> tuple[Array, list[str]]:
    """Return the array as elements of `format`, with a note of how many were rounded, if any were."""
    require_within(stored.place, TensorType(reading.shape, format), max_bytes)
    data = stored.load(max_bytes)
    if not elements.holds_codes(stored, format):
        codes, inexact, overflowed = elements.from_numbers(
            stored, data, format, in_block=in_block, allow_overflow=allow_overflow
        )
        if overflowed:
            message = (
                f"{stored.place} has {counted(overflowed, 'value')} beyond the range of {format}; "
                "each became infinity or NaN, or was clamped"
            )
            warnings.warn(message, RoundingWarning, stacklevel=1)
        return codes, [f"{inexact} in {quoted(stored.place.name)} to {format}"] if inexact else []
    codes = elements.as_codes(stored, data, format, reading.packed)
    if reading.packed:
        return unpack_rows(stored.place, codes, format.bits, reading.shape), []
    elements.require_valid_codes(stored.place, codes, format, advice)
    return codes, []
