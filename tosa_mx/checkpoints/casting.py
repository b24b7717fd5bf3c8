"""Casts one tensor as its plan says, and refuses a cast that would lose more than rounding does."""

import warnings

import numpy as np

from tosa_mx.checkpoints.planning import Request, TensorPlan
from tosa_mx.formats import F32, F64, BlockFormat, FloatFormat
from tosa_mx.ir import TensorType
from tosa_mx.numerics import (
    CHUNK_ELEMENTS,
    Array,
    Tensor,
    as_rows,
    cast,
    code_dtype,
    is_all_zeros,
    real_values,
    slices,
)
from tosa_mx.support.diagnostics import counted
from tosa_mx.tensor_files import require_within

_BLOCKS_AT_A_TIME = 1 << 13


def carry_out(plan: TensorPlan, asked: Request) -> Tensor:
    """Load one tensor, and return it as the plan says that it is to be written."""
    tensor, to, place = plan.entry.load(), plan.result.element, plan.entry.place
    old_axis, new_axis = plan.entry.axis, plan.axis
    if not plan.is_converted or (tensor.element == to and old_axis == new_axis):
        return tensor
    if isinstance(to, BlockFormat):
        if old_axis != new_axis:
            if tensor.scales is not None:  # Each new block draws on many old ones, so all are decoded first.
                exact = _exact_format(tensor)
                require_within(place, TensorType(tensor.shape, exact), asked.max_bytes)
                tensor = cast(tensor, exact)
            tensor = _move_axis(tensor, old_axis, new_axis)
        rows = as_rows(tensor, to.size)
        codes, scales = _quantise(rows, to, asked.scale_rule)
        problem = _describe_spoilt_blocks(rows, scales, to)
        result = Tensor(to, codes.reshape(tensor.shape), scales.reshape(to.scale_shape(tensor.shape)))
    else:
        result = cast(tensor, to)
        problem = _describe_overflow(tensor, result)
    if not problem and is_all_zeros(result) and not is_all_zeros(tensor):
        problem = f"would become all zeros, because its values are too small for {to}"
    if problem and not asked.allow_overflow:
        raise place.error(
            f"{problem}; leave it unconverted with --keep, or pass --allow-overflow if that is intended"
        )
    if problem:
        warnings.warn(f"{place} {problem}", stacklevel=1)
    return result if isinstance(to, BlockFormat) else _move_axis(result, old_axis, None)


def _move_axis(tensor: Tensor, old: int | None, new: int | None) -> Tensor:
    """Move the last axis back to position `old`, and then move axis `new` last. None skips a step."""
    data = tensor.data if old is None else np.moveaxis(tensor.data, -1, old)
    return Tensor(tensor.element, data if new is None else np.moveaxis(data, new, -1))


def _quantise(rows: Tensor, to: BlockFormat, scale_rule: str) -> tuple[Array, Array]:
    """Return the codes and scales of these blocks. Blocks that are MX already are decoded a few at a time."""
    if rows.scales is None:
        whole = cast(rows, to, scale_rule=scale_rule)
        assert whole.scales is not None
        return whole.data, whole.scales
    codes, scales, exact = np.empty_like(rows.data), np.empty_like(rows.scales), _exact_format(rows)
    for some in slices(len(codes), _BLOCKS_AT_A_TIME):
        codes[some], scales[some] = _quantise(cast(rows.part(some), exact), to, scale_rule)
    return codes, scales


def _exact_format(tensor: Tensor) -> FloatFormat:
    """Return a type that holds an MX tensor's values exactly: f32, unless a scale is near the largest."""
    assert isinstance(tensor.element, BlockFormat) and tensor.scales is not None
    return F32 if tensor.scales.max(initial=0) < _first_extreme_scale(tensor.element) else F64


def _first_extreme_scale(block: BlockFormat) -> int:
    """Return the lowest scale byte under which the largest value is at least 2^127.

    Every scale rule gives at least this byte to a block that holds a NaN, an infinity or a number beyond f32.
    """
    return block.scale.largest_code - block.value.max_exponent


def _describe_spoilt_blocks(rows: Tensor, scales: Array, block: BlockFormat) -> str | None:
    """Say what quantising lost in the blocks that no scale suits, or return None if there are none.

    Depending on the scale rule, an infinity makes its block NaN, or is clamped and flushes its neighbours.
    """
    too_large = 2.0 ** (block.value.max_exponent + 1 + block.scale.max_exponent)
    neighbours = infinite = clamped = 0
    extreme = np.flatnonzero(scales >= _first_extreme_scale(block))
    for some in slices(extreme.size, _BLOCKS_AT_A_TIME):
        values = real_values(rows.part(extreme[some]))
        finite = np.isfinite(values)
        neighbours += int(np.count_nonzero(finite[~finite.all(axis=1)]))
        infinite += int(np.count_nonzero(np.isinf(values)))
        clamped += int(np.count_nonzero(np.abs(values[finite]) > too_large))
    if neighbours:
        return f"has {counted(neighbours, 'finite value')} in a block that a NaN or infinity would spoil"
    if infinite:
        return f"has {counted(infinite, 'infinite value')}, which a cast to block-scaled does not preserve"
    return f"has {counted(clamped, 'finite value')} too large for any scale" if clamped else None


def _describe_overflow(tensor: Tensor, result: Tensor) -> str | None:
    """Say how many values overflowed in a cast to a float type, or return None if none did."""
    non_finite = _count_non_finite(result)
    if non_finite and (lost := non_finite - _count_non_finite(tensor)):
        return f"has {counted(lost, 'finite value')} too large for {result.element}"
    return None


def _count_non_finite(tensor: Tensor) -> int:
    format, data, count = tensor.format, tensor.data, 0
    if isinstance(block := tensor.element, BlockFormat) and tensor.scales is not None:
        finite = tensor.scales.reshape(-1) != block.scale.nan_code
        count = block.size * int(np.count_nonzero(~finite))
        data = data.reshape(-1, block.size)[finite] if count else data
    if isinstance(format, FloatFormat) and format.nan_code is not None:
        codes = data.reshape(-1).view(code_dtype(format))
        for run in slices(codes.size, CHUNK_ELEMENTS):
            count += int(np.count_nonzero((codes[run] & (format.sign_bit - 1)) > format.largest_code))
    return count
