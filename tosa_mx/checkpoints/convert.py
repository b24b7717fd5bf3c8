"""Converts a file or a folder of tensors, one tensor at a time."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosa_mx.checkpoints.declaring import declare
from tosa_mx.checkpoints.folder import folder_writer, require_room, shard_of
from tosa_mx.checkpoints.planning import FilePlan, Request, TensorPlan, plan_conversion
from tosa_mx.checkpoints.refusals import require_no_stale_configuration, require_sound
from tosa_mx.checkpoints.side_files import list_side_files
from tosa_mx.formats import F64, BlockFormat, FloatFormat
from tosa_mx.ir import TensorType
from tosa_mx.numerics import CHUNK_ELEMENTS, Tensor, cast, code_dtype, decode, slices
from tosa_mx.support.diagnostics import counted
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import (
    GGUF,
    SUFFIXES,
    Checkpoint,
    Container,
    Put,
    container_named,
    is_checkpoint,
    list_entries,
    open_checkpoint,
    require_within,
)


class Conversion(NamedTuple):
    plan: FilePlan
    files_left_out: Mapping[Path, str]  # the folder's files that were not copied, each with the reason
    note: str | None  # how a folder can be loaded


def convert_tensors(
    source: Path,
    output: Path,
    asked: Request,
    track: Callable[[Sequence[TensorPlan]], Iterable[TensorPlan]] = iter,
) -> Conversion:
    """Convert `source`, and return what was done.

    The suffix of `output` picks the kind of file. If it has none, a checkpoint is written as a folder.
    `track` wraps the loop over the tensors, so that the caller can show progress.
    """
    container = container_named(output)
    if container is None and not (
        is_checkpoint(source) and (output.is_dir() or not output.suffix[1:].isalpha())
    ):
        folder = (
            f"if {output} is to be a folder, make it first"
            if is_checkpoint(source)
            else "a folder is written only from a folder"
        )
        raise UsageError(
            f"{source} holds tensors, so the output's name must end in one of {SUFFIXES}; {folder}"
        )
    with open_checkpoint(source) as opened:
        checkpoint = _without_axes(opened) if asked.drop_axis else opened
        entries = list_entries(checkpoint, asked.max_bytes, asked.bare_codes, for_loader=container is None)
        plan = plan_conversion(source, checkpoint, entries, container, asked)
        if container is None and not plan.tensors:
            raise UsageError(f"cannot write {output}: no tensor is left, and a checkpoint needs one")
        require_sound(source, checkpoint, plan, container, asked)
        writer: AbstractContextManager[Put]
        if container is None:
            plans = sorted(plan.tensors, key=shard_of)
            declaration = declare(
                None if asked.drop_config else checkpoint.configuration.content, plan, asked.to
            )
            side_files = list_side_files(
                checkpoint,
                output,
                replaces_quantisation=plan.replaces_quantisation,
                drop_config=asked.drop_config,
            )
            require_room(output, side_files.copied)
            writer = folder_writer(output, checkpoint, plans, declaration, side_files.copied)
            result = Conversion(plan, side_files.left_out, declaration.note)
        else:
            plans = plan.tensors
            writer, result = _file_writer(output, container, checkpoint, plans), Conversion(plan, {}, None)
        require_no_stale_configuration(output, plan, asked, is_folder=container is None)
        with writer as put:
            for each in track(plans):
                put(each.entry.name, _carry_out(each, asked))
    if container is checkpoint.container is GGUF and asked.to is F64:
        warnings.warn(f"{output}: llama.cpp cannot compute with f64", stacklevel=1)
    return result


def _without_axes(checkpoint: Checkpoint) -> Checkpoint:
    arrays = {name: replace(array, axis=None) for name, array in checkpoint.arrays.items()}
    return replace(checkpoint, arrays=arrays)


def _file_writer(
    output: Path, container: Container, source: Checkpoint, plans: Sequence[TensorPlan]
) -> AbstractContextManager[Put]:
    types = {plan.entry.name: plan.result for plan in plans}
    axes = {plan.entry.name: plan.axis for plan in plans if plan.axis is not None}
    return container.writer(output, types, source.metadata if container is source.container else {}, axes)


def _carry_out(plan: TensorPlan, asked: Request) -> Tensor:
    """Load one tensor, and return it as the plan says that it is to be written."""
    tensor, to, place = plan.entry.load(), plan.result.element, plan.entry.place
    old_axis, new_axis = plan.entry.axis, plan.axis
    if not plan.is_converted or (tensor.element == to and old_axis == new_axis):
        return tensor
    if not isinstance(to, BlockFormat):
        result = _move_axis(cast(tensor, to), old_axis, None)
    elif tensor.scales is None:
        result = cast(_move_axis(tensor, None, new_axis), to, scale_rule=asked.scale_rule)
    elif old_axis == new_axis:
        result = _requantise(tensor, to, asked.scale_rule)
    else:  # Each new block draws on many old ones, so the whole tensor is decoded at once.
        require_within(place, TensorType(tensor.shape, F64), asked.max_bytes)
        result = cast(_move_axis(cast(tensor, F64), old_axis, new_axis), to, scale_rule=asked.scale_rule)
    if problem := _describe_loss(tensor, result):
        if not asked.allow_overflow:
            raise place.error(
                f"{problem}; leave it unconverted with --keep, or pass --allow-overflow if that is intended"
            )
        warnings.warn(f"{place} {problem}", stacklevel=1)
    return result


def _describe_loss(tensor: Tensor, result: Tensor) -> str | None:
    """Say what the conversion lost beyond rounding, or return None if it only rounded."""
    non_finite = _count_non_finite(result)
    if non_finite and (lost := non_finite - _count_non_finite(tensor)) > 0:
        if result.scales is None:
            return f"has {counted(lost, 'finite value')} too large for {result.element}"
        return f"has {counted(lost, 'finite value')} in a block that a NaN or infinity makes NaN"
    if not non_finite and _is_all_zeros(result) and not _is_all_zeros(tensor):
        return f"would become all zeros, because its values are too small for {result.element}"
    return None


def _is_all_zeros(tensor: Tensor) -> bool:
    """Return whether every element is a zero of either sign, whatever the scales are."""
    elements = tensor.data.reshape(-1)
    return not any(
        decode(elements[run], tensor.format).any() for run in slices(elements.size, CHUNK_ELEMENTS)
    )


def _move_axis(tensor: Tensor, old: int | None, new: int | None) -> Tensor:
    """Move the last axis back to position `old`, and then move axis `new` last. None skips a step."""
    data = tensor.data if old is None else np.moveaxis(tensor.data, -1, old)
    return Tensor(tensor.element, data if new is None else np.moveaxis(data, new, -1))


def _requantise(tensor: Tensor, to: BlockFormat, scale_rule: str) -> Tensor:
    """Cast an MX tensor to another MX type through float64, which holds its values exactly.

    The work is done in chunks, because float64 takes eight times as much memory as the codes.
    """
    assert tensor.scales is not None and tensor.scales.shape == to.scale_shape(tensor.shape)
    old_codes, old_scales = tensor.data.reshape(-1, to.size), tensor.scales.reshape(-1, 1)
    codes, scales = np.empty_like(old_codes), np.empty_like(old_scales)
    for rows in slices(len(codes), CHUNK_ELEMENTS // to.size):
        exact = cast(Tensor(tensor.element, old_codes[rows], old_scales[rows]), F64)
        part = cast(exact, to, scale_rule=scale_rule)
        codes[rows], scales[rows] = part.data, part.scales
    return Tensor(to, codes.reshape(tensor.shape), scales.reshape(to.scale_shape(tensor.shape)))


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
