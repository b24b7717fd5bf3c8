"""Converts between numpy arrays and the memref descriptors of compiled MLIR code, without copying.

A ranked descriptor is the C struct `{allocated, aligned, offset, shape[rank], strides[rank]}`, counting in
elements; an unranked one is `{rank, descriptor}`. The fields have the names that `mlir.runtime` gives them.
Unless narrow-type emulation has run, an fp4 or fp6 element takes a whole byte, as it does in ml_dtypes.
"""

import ctypes
from functools import cache
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from tosa_mx.formats import FORMATS, I48
from tosa_mx.numerics import Array, format_of
from tosa_mx.support.errors import UsageError

__all__ = ["empty_descriptor", "to_descriptor", "to_numpy"]

_MAX_RANK = 64  # This is numpy's limit.

# The element types that ctypes lacks, under MLIR's names.
_STRUCT_DTYPES: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
    "complex<f32>": np.dtype(np.complex64),
    "complex<f64>": np.dtype(np.complex128),
    **{name: np.dtype(getattr(ml_dtypes, f.ml_dtype)) for name, f in FORMATS.items() if f.ml_dtype},
}


def to_descriptor(array: Array, *, ranked: bool = True) -> ctypes.Structure:
    """Return a descriptor of `array`. The descriptor keeps the array alive.

    Args:
        array: A numpy array, whose memory is shared.
        ranked: False gives the descriptor of a `memref<*x...>`.
    """
    if not isinstance(array, np.ndarray):
        raise UsageError(f"a memref needs a numpy array to share memory with, not a {type(array).__name__}")
    element, read_only = _element_ctype(array.dtype), not array.flags.writeable
    if not array.flags.aligned or any(
        size > 1 and stride % array.itemsize for size, stride in zip(array.shape, array.strides, strict=True)
    ):
        raise UsageError("a memref needs aligned elements and strides of whole elements; pass array.copy()")
    descriptor = _ranked_ctype(element, array.ndim, read_only)()
    descriptor.allocated = array.ctypes.data
    descriptor.aligned = ctypes.cast(array.ctypes.data, type(descriptor.aligned))
    descriptor.shape[:] = array.shape
    descriptor.strides[:] = [stride // array.itemsize for stride in array.strides]
    descriptor._array = array
    if ranked:
        return descriptor
    unranked = _unranked_ctype(element, read_only)(array.ndim, ctypes.addressof(descriptor))
    unranked._ranked = descriptor
    return unranked


def empty_descriptor(element_type: DTypeLike, rank: int | None = None) -> ctypes.Structure:
    """Return an empty descriptor, in which compiled code can return a memref.

    Args:
        element_type: MLIR's name for it, or a dtype.
        rank: None gives an unranked descriptor.
    """
    element = _element_ctype(_dtype_named(element_type))
    return _unranked_ctype(element)() if rank is None else _ranked_ctype(element, _checked_rank(rank))()


def to_numpy(descriptor: Any, element_type: DTypeLike | None = None) -> Array:
    """Return a view of the memory that a descriptor describes.

    The descriptor may come from this module or from `mlir.runtime`, and may be given through a pointer.

    The view keeps the descriptor alive. `element_type` reinterprets elements of the same size. It is needed
    for an unranked descriptor that was made elsewhere, since that does not record its type.
    """
    given = descriptor
    while isinstance(descriptor, ctypes._Pointer):
        if not descriptor:
            raise UsageError("the pointer to the descriptor is null")
        descriptor = descriptor.contents
    dtype = None if element_type is None else _dtype_named(element_type)
    ranked = _ranked_part(descriptor, dtype) if _has_fields(descriptor, "rank", "descriptor") else descriptor
    if not _has_fields(ranked, "aligned", "offset"):
        raise UsageError(f"expected a memref descriptor, not a {type(given).__name__}")
    element = ranked.aligned._type_
    if dtype is None:
        dtype = _dtype_of(element)
    elif ctypes.sizeof(_element_ctype(dtype)) != ctypes.sizeof(element):
        raise UsageError(f"the descriptor's elements have {ctypes.sizeof(element)} bytes, unlike {dtype}")
    return _view(ranked, dtype, owner=descriptor)


def _ranked_part(unranked: Any, dtype: np.dtype[Any] | None) -> Any:
    if not unranked.descriptor:
        raise UsageError("the unranked descriptor has not been filled in")
    element = getattr(unranked, "_element", None)
    if element is None:
        if dtype is None:
            raise UsageError("this unranked descriptor does not record its element type; pass element_type")
        element = _element_ctype(dtype)
    return _ranked_ctype(element, _checked_rank(unranked.rank)).from_address(unranked.descriptor)


def _view(ranked: Any, dtype: np.dtype[Any], owner: Any) -> Array:
    shape, strides = tuple(getattr(ranked, "shape", ())), tuple(getattr(ranked, "strides", ()))
    address = ctypes.c_void_p.from_buffer(ranked.aligned).value  # `cast` would make a reference cycle
    if any(size < 0 for size in shape):
        raise UsageError(f"the descriptor's shape is {shape}")
    if address is None:
        # malloc(0) may return null, but a descriptor that is all zeros was never written.
        if 0 not in shape or not any(shape + strides):
            raise UsageError("the descriptor has not been filled in: its data pointer is null")
        return np.empty(shape, dtype)
    interface = {
        "version": 3,
        "typestr": f"|V{dtype.itemsize}",
        "data": (address + ranked.offset * dtype.itemsize, getattr(owner, "_read_only", False)),
        "shape": shape,
        "strides": tuple(stride * dtype.itemsize for stride in strides),
    }
    try:
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"the descriptor is corrupt: {error}") from None


def _has_fields(descriptor: Any, *names: str) -> bool:
    return isinstance(descriptor, ctypes.Structure) and all(hasattr(descriptor, name) for name in names)


def _checked_rank(rank: int) -> int:
    if not isinstance(rank, int | np.integer) or not 0 <= rank <= _MAX_RANK:
        raise UsageError(f"a rank is from 0 to {_MAX_RANK}, not {rank!r}")
    return int(rank)


def _dtype_named(element_type: DTypeLike) -> np.dtype[Any]:
    if isinstance(element_type, np.dtype):
        return element_type
    if isinstance(element_type, type) and issubclass(element_type, np.generic):
        return np.dtype(element_type)
    if isinstance(element_type, str) and element_type in _STRUCT_DTYPES:
        return _STRUCT_DTYPES[element_type]
    format = format_of(element_type)
    if format is I48:
        raise UsageError("numpy has no i48, and MLIR leaves the top bytes of its elements undefined")
    return _STRUCT_DTYPES.get(format.name, np.dtype(format.storage))


@cache
def _element_ctype(dtype: np.dtype[Any]) -> Any:
    for name, known in _STRUCT_DTYPES.items():
        if dtype == known:
            # As in `mlir.runtime`, the struct has one field, which is named after the type.
            return type(name, (ctypes.Structure,), {"_fields_": [(name, ctypes.c_uint8 * dtype.itemsize)]})
    if not dtype.isnative:
        raise UsageError(f"a memref has this machine's byte order, unlike {dtype}")
    if dtype.kind not in "biu" and dtype not in (np.float32, np.float64):
        raise UsageError(f"no memref element type is known for {dtype}")
    return np.ctypeslib.as_ctypes_type(dtype)


def _dtype_of(element: Any) -> np.dtype[Any]:
    if not issubclass(element, ctypes.Structure):
        dtype: np.dtype[Any] = np.dtype(element)
        return dtype
    name = element._fields_[0][0]
    if name == "real":
        return np.dtype(f"c{ctypes.sizeof(element)}")
    if name not in _STRUCT_DTYPES:
        raise UsageError(f"the descriptor's element type, {element.__name__}, is unknown; pass element_type")
    return _STRUCT_DTYPES[name]


# The C structs have no field for the element type or for being read-only. Those are kept as class attributes,
# which survive `ctypes.pointer(...).contents`.
@cache
def _ranked_ctype(element: Any, rank: int, read_only: bool = False) -> type[ctypes.Structure]:
    class RankedDescriptor(ctypes.Structure):
        _read_only = read_only
        _fields_ = (
            ("allocated", ctypes.c_int64),
            ("aligned", ctypes.POINTER(element)),
            ("offset", ctypes.c_int64),
            ("shape", ctypes.c_int64 * rank),
            ("strides", ctypes.c_int64 * rank),
        )

    return RankedDescriptor


@cache
def _unranked_ctype(element: Any, read_only: bool = False) -> type[ctypes.Structure]:
    class UnrankedDescriptor(ctypes.Structure):
        _element = element
        _read_only = read_only
        _fields_ = (("rank", ctypes.c_int64), ("descriptor", ctypes.c_void_p))

    return UnrankedDescriptor
