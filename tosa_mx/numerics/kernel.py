"""Calls the compiled kernel. Without one, the casts run on the numpy code in `blocks` and `casts`."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from itertools import product
from typing import TypeVar

import numpy as np

from tosa_mx.formats import (
    BF16,
    BOOL,
    F4E2M1FN,
    F6E2M3FN,
    F6E3M2FN,
    F8E4M3FN,
    F8E5M2,
    F8E8M0FNU,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    MXINT8,
    UI8,
    UI16,
    UI32,
    BlockFormat,
    FloatFormat,
    NumberFormat,
)
from tosa_mx.numerics import blocks
from tosa_mx.numerics.chunks import slices
from tosa_mx.numerics.float_mode import keeps_subnormals, require_round_to_nearest
from tosa_mx.numerics.rounding import decode_f32, nan_codes
from tosa_mx.numerics.scale_rules import limit_of
from tosa_mx.numerics.tensor import Array
from tosa_mx.support.diagnostics import counted, quoted
from tosa_mx.support.errors import UsageError

try:
    from tosa_mx.numerics import _kernel
except ImportError:  # installed without a C compiler
    INSTRUCTION_SETS: tuple[str, ...] = ()
else:
    INSTRUCTION_SETS = _kernel.instruction_sets()

_PLAIN: dict[NumberFormat, int] = {F32: 0, BF16: 1, F16: 2, F8E4M3FN: 3, F8E5M2: 3, F64: 4}  # the C enum
_CAST_TYPES = _PLAIN | {BOOL: 5, I8: 6, I16: 7, I32: 8, UI8: 9, UI16: 10, UI32: 11}  # see plain_casts.h
# The C loops handle blocks of 32 under an E8M0 scale, and are proven only for these value formats.
_COMPILED = {
    BlockFormat(value, F8E8M0FNU, 32) for value in (F8E4M3FN, F8E5M2, F6E3M2FN, F6E2M3FN, F4E2M1FN, MXINT8)
}
_TASK_BLOCKS = 1 << 15  # enough work to be worth a thread
_TASK_ELEMENTS = 1 << 23
_TASK_PRODUCTS = 1 << 23
_TILE_ROWS, _BAND_ROWS = 32, 128  # how many rows of b and of a dot_products.h reads at a time
_MAX_THREADS = 8  # with more threads, memory bandwidth is the limit

_Part = TypeVar("_Part")
_Rows = tuple[Array, Array]  # codes, and scale bytes


def chosen_kernel() -> str:
    """Return "numpy" or an instruction set: the one that TOSA_MX_KERNEL names, or else the fastest."""
    choices = [*INSTRUCTION_SETS, "numpy"]
    wanted = os.environ.get("TOSA_MX_KERNEL") or choices[0]
    if wanted not in choices:
        raise UsageError(f"TOSA_MX_KERNEL is {quoted(wanted)}; unset it, or choose from {', '.join(choices)}")
    return wanted


def describe_kernel() -> str:
    if (kernel := chosen_kernel()) != "numpy":
        return f"compiled ({kernel}, {counted(thread_count(), 'thread')})"
    return "numpy" if INSTRUCTION_SETS else "numpy (installed without a C compiler)"


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_THREADS)


def quantise(data: Array, source: NumberFormat, block: BlockFormat, rule: str) -> tuple[Array, Array]:
    variant = _variant_for(block)
    if variant is None or source is F64:
        return blocks.quantise(data, source, block, rule)
    fields = format_fields(block.value), rule_fields(block.value, rule)
    codes, scales = np.empty(data.shape, np.uint8), np.empty(len(data), np.uint8)

    def task(part: slice) -> None:
        given, plain = (data[part], source) if source.bits > 8 else (decode_f32(data[part], source), F32)
        given = np.ascontiguousarray(given, plain.storage)
        _kernel.quantise(variant, _PLAIN[plain], *fields, given, codes[part], scales[part])

    _run_in_threads(task, slices(len(data), _TASK_BLOCKS))
    return codes, scales


def dequantise(codes: Array, scales: Array, block: BlockFormat, to: NumberFormat) -> Array:
    variant = _variant_for(block)
    if variant is None or to not in _PLAIN:
        return blocks.dequantise(codes, scales, block, to)
    table, data = blocks.product_table(block, to), np.empty(codes.shape, to.storage)

    def task(part: slice) -> None:
        given = np.ascontiguousarray(codes[part]), np.ascontiguousarray(scales[part])
        _kernel.dequantise(variant, _PLAIN[to], format_fields(block.value), table, data[part], *given)

    _run_in_threads(task, slices(len(codes), _TASK_BLOCKS))
    return data


def cast_elements(data: Array, source: NumberFormat, to: NumberFormat, keeps_nan_sign: bool) -> Array | None:
    """Return a plain cast to or from a float, or None if the compiled kernel cannot do it."""
    arguments, kernel = _cast_arguments(source, to), chosen_kernel()
    if arguments is None or kernel == "numpy" or not keeps_subnormals():
        return None
    require_round_to_nearest()
    variant, (source_type, to_type, fields, table) = INSTRUCTION_SETS.index(kernel), arguments
    flat, results = data.reshape(-1), np.empty(data.size, to.storage)

    def task(part: slice) -> None:
        given = np.ascontiguousarray(flat[part], source.storage)
        _kernel.cast(variant, source_type, to_type, fields, keeps_nan_sign, table, given, results[part])

    _run_in_threads(task, slices(data.size, _TASK_ELEMENTS))
    return results.reshape(data.shape)


@cache
def _cast_arguments(source: NumberFormat, to: NumberFormat) -> tuple[int, int, tuple[int, ...], Array] | None:
    """Return how plain_casts.h is told of a pair of types, or None if it lacks that cast."""
    # Going through f32 is right for a float result. For any other, f32 must hold the source exactly.
    floats = (F32, BF16, F16, F8E4M3FN, F8E5M2)
    to_float = to in floats and source in _CAST_TYPES and source is not BOOL
    if not to_float and not (source in floats and to in (BOOL, I8, I16, I32)):
        return None
    fields = format_fields(to) if to.storage == "uint8" else (0,) * 6
    table = decode_f32(np.arange(256, dtype=np.uint8), source) if source.storage == "uint8" else np.empty(0)
    return _CAST_TYPES[source], _CAST_TYPES[to], fields, table


def paired_products(unit: tuple[object, ...], a: _Rows, b: _Rows, addends: Array | None) -> Array:
    """Return the dot product of each row of `a` with the same row of `b`, from the compiled kernel.

    `unit` has the fields of `Unit` in dot_products.h.
    """
    require_round_to_nearest()
    variant, (count, length) = INSTRUCTION_SETS.index(chosen_kernel()), a[0].shape
    results = np.empty(count)

    def task(part: slice) -> None:
        rows = [np.ascontiguousarray(array[part], np.uint8) for array in (*a, *b)]
        given = None if addends is None else np.ascontiguousarray(addends[part], np.float64)
        _kernel.dot_products(
            variant, unit, length, 0, rows[0], rows[1], rows[2], rows[3], given, results[part]
        )

    _run_in_threads(task, slices(count, _tiles_for_a_task(length) * _TILE_ROWS))
    return results


def matrix_products(unit: tuple[object, ...], a: _Rows, b: _Rows, addends: Array | None) -> Array:
    """Return the dot product of each row of `a` with every row of `b`, batch by batch, in a flat array."""
    require_round_to_nearest()
    variant, (batches, height, length) = INSTRUCTION_SETS.index(chosen_kernel()), a[0].shape
    width = b[0].shape[1]
    results = np.empty(batches * height * width)

    def task(part: tuple[int, slice, slice]) -> None:
        batch, rows, columns = part
        left = [np.ascontiguousarray(array[batch, rows], np.uint8) for array in a]
        right = [np.ascontiguousarray(array[batch % len(array), columns], np.uint8) for array in b]
        rest = slice((batch * height + rows.start) * width + columns.start, None)
        given = None if addends is None else addends[rest]
        _kernel.dot_products(
            variant, unit, length, width, left[0], left[1], right[0], right[1], given, results[rest]
        )

    columns = _tiles_for_a_task(length * min(height, _BAND_ROWS)) * _TILE_ROWS
    _run_in_threads(task, product(range(batches), slices(height, _BAND_ROWS), slices(width, columns)))
    return results


def _tiles_for_a_task(products_in_a_column: int) -> int:
    return _TASK_PRODUCTS // (products_in_a_column * _TILE_ROWS + 1) + 1


def _variant_for(block: BlockFormat) -> int | None:
    """Return the index of the compiled variant to use for a block format, or None to use numpy."""
    kernel = chosen_kernel()
    return INSTRUCTION_SETS.index(kernel) if kernel != "numpy" and block in _COMPILED else None


@cache
def format_fields(format: NumberFormat) -> tuple[int, ...]:
    """Return the fields of `Format` in block_casts.h. Fixed point is treated as a float with one exponent."""
    exponent, sign_bit = (format.min_exponent, format.sign_bit) if isinstance(format, FloatFormat) else (0, 0)
    return _f32_bits(2.0**exponent), format.fraction_bits, format.largest_code, sign_bit, *nan_codes(format)


def rule_fields(format: NumberFormat, rule: str) -> tuple[int, int]:
    """Return the fields of `Rule` in block_casts.h."""
    limit = limit_of(format, rule)
    return _f32_bits(limit.value) + limit.inclusive, limit.infinity_scale


def _f32_bits(value: float) -> int:
    return int(np.float32(value).view(np.int32))


def _run_in_threads(task: Callable[[_Part], None], every_part: Iterable[_Part]) -> None:
    """Run a task on every part of a job. The threads end with the call, so a fork inherits none."""
    parts = list(every_part)
    if len(parts) <= 1:
        for part in parts:
            task(part)
        return
    from concurrent.futures import ThreadPoolExecutor  # it takes longer to import than a small cast does

    # The calling thread works too. Threads take parts from one iterator, as a future for each part is a tenth
    # slower.
    threads, waiting = min(thread_count(), len(parts)), iter(parts)

    def work() -> None:
        try:
            for part in waiting:
                task(part)
        finally:
            parts.clear()  # after a failure or Ctrl-C, the other threads take no more

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work) for _ in range(threads - 1)]
        work()
    for other in others:
        other.result()
