"""Reads a model's inputs from a Python list, a dict, or what `np.load` returns."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from zipfile import BadZipFile

import numpy as np

from tosa_mx.formats import BF16, F64, NumberFormat
from tosa_mx.ir import SCALE_SUFFIX, OpaqueType
from tosa_mx.numerics import BlockScaled, Tensor, as_array, block_tensor, format_of, to_float64
from tosa_mx.support.diagnostics import clip, counted, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_TENSOR_BYTES
from tosa_mx.tensor_files.fitting import Wanted, fit_arrays
from tosa_mx.tensor_files.lowered import as_lowered, needs_originals, originals_of
from tosa_mx.tensor_files.scales import find_companions, is_named_like_scales
from tosa_mx.tensor_files.stored import (
    AXIS_PREFIX,
    RECORDS,
    TYPE_PREFIX,
    VERSION_KEY,
    VOID,
    Stored,
    TensorPlace,
    parse_type,
    require_version,
    unreadable,
    with_axis,
)
from tosa_mx.tensor_files.unused_scales import arrays_taken, require_scales_used

_VOIDS: dict[str, NumberFormat | OpaqueType] = {"void8": VOID, "void16": BF16}


def fit_inputs(
    given: Mapping[str, object] | Sequence[object],
    wanted: Sequence[Wanted],
    max_bytes: int = MAX_TENSOR_BYTES,
    *,
    allow_overflow: bool = False,
) -> list[Tensor]:
    """Fit arrays in memory, by the same rules as arrays in a file."""
    if isinstance(given, list | tuple) and len(given) == len(originals_of(wanted)) != len(wanted):
        given = {item.names[0]: value for item, value in zip(originals_of(wanted), given, strict=True)}
    if isinstance(given, list | tuple):
        if len(given) != len(wanted):
            names = clip(", ".join(item.names[0] for item in wanted), 200) or "none"
            raise UsageError(
                f"the list has {counted(len(given), 'input')}, but the model takes {len(wanted)}: {names}"
            )
        given = {item.names[0]: value for item, value in zip(wanted, given, strict=True)}
    if not isinstance(given, Mapping):
        raise UsageError(
            f"expected a dict of inputs by name, or a list of them; found {type(given).__name__}"
        )
    if VERSION_KEY in given:  # what `np.load` makes of one of our files
        require_version("the dict of inputs", fetch(given, VERSION_KEY))
    if needs_originals(wanted, partial(_found, given)):
        tensors = fit_inputs(given, originals_of(wanted), max_bytes, allow_overflow=allow_overflow)
        return as_lowered(tensors, wanted)
    needed = {name + suffix for item in wanted for name in item.names for suffix in ("", SCALE_SUFFIX)}
    arrays: dict[str, Stored] = {}
    for name in given:
        place = TensorPlace(None, str(name))
        if name in needed:
            arrays |= _loaded(given, name)
        else:
            arrays[place.name] = unreadable(place, (), "unknown", "as no input has that name")
    tensors = fit_arrays(arrays, wanted, None, max_bytes, allow_overflow=allow_overflow)
    taken = arrays_taken(arrays, wanted)
    companions = _named_scales(arrays, taken)
    for name in {each for owner in taken for each in companions.get(owner, ())} - needed:
        with suppress(UsageError):  # only its type is of interest
            arrays[name] = _loaded(given, name)[name]
    require_scales_used(arrays, companions, wanted, taken)
    return tensors


def _found(given: Mapping[str, object], name: str) -> Stored | None:
    return _loaded(given, name)[name] if name in given else None


def _loaded(given: Mapping[str, object], name: str) -> dict[str, Stored]:
    """Return the array of that name, or the values and scales if it is a `BlockScaled`."""
    place, value, arrays = TensorPlace(None, name), fetch(given, name), {}
    if isinstance(value, BlockScaled):
        if name + SCALE_SUFFIX in given:
            raise place.error(f"has its own scales, but {quoted(name + SCALE_SUFFIX)} is given too")
        try:
            tensor = block_tensor(value)
        except UsageError as error:
            raise UsageError(f"{place}: {error}") from None
        arrays[name] = replace(_in_memory(place, tensor.data), recorded=tensor.type)
        place, value = TensorPlace(None, name + SCALE_SUFFIX), tensor.scales
    array = _in_memory(place, value)
    if TYPE_PREFIX + place.name in given:
        array = replace(array, recorded=parse_type(place, str(fetch(given, TYPE_PREFIX + place.name))))
    if AXIS_PREFIX + place.name in given:
        array = with_axis(array, fetch(given, AXIS_PREFIX + place.name))
    return arrays | {place.name: array}


def _named_scales(arrays: Mapping[str, Stored], taken: Collection[str]) -> dict[str, list[str]]:
    """Return the arrays that may scale each array, judging by their names.

    Arrays that no input needs are not loaded, so their types and shapes are unknown.
    """
    arrays = {name: array for name, array in arrays.items() if not name.startswith(RECORDS)}
    if not any(is_named_like_scales(name) for name in arrays if name not in taken):
        return {}
    return {
        name: list(filter(is_named_like_scales, companions))
        for name, companions in find_companions(arrays, {}, ()).items()
        if not arrays[name].is_recorded_as_scaled
    }


def fetch(given: Mapping[str, object], name: str) -> object:
    """Return `given[name]`, with a clear error if `np.load`, which reads lazily, fails on it."""
    try:
        return given[name]
    except (ValueError, OSError, EOFError, BadZipFile, zlib.error) as error:
        raise TensorPlace(None, name).error(f"cannot be loaded: {clip(str(error), 200)}") from None


def _in_memory(place: TensorPlace, value: Any) -> Stored:
    array = as_array(value, str(place))
    try:
        format = (not array.dtype.names and _VOIDS.get(array.dtype.name)) or format_of(array.dtype)
    except UsageError:
        if not np.can_cast(array.dtype, np.longdouble):  # ml_dtypes has more types than we do
            raise place.error(f"has dtype {clip(str(array.dtype))}; expected real numbers or codes") from None
        array, format = to_float64(array), F64
    storage = format.storage if isinstance(format, NumberFormat) else "uint8"
    return Stored(place, array.shape, format, lambda: array.view(storage))
