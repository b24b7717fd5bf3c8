"""Converts a file or a folder of tensors, one tensor at a time."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from tosa_mx.checkpoints.folder import CONFIG, folder_writer
from tosa_mx.checkpoints.planning import FilePlan, Request, TensorPlan, plan_conversion
from tosa_mx.diagnostics import some_of
from tosa_mx.errors import UsageError
from tosa_mx.formats import F4E2M1FN, F64, BlockFormat, FloatFormat, value_format
from tosa_mx.ir import TensorType
from tosa_mx.numerics import CHUNK_ELEMENTS, Tensor, cast, code_dtype, slices
from tosa_mx.tensor_files import (
    GGUF,
    SAFETENSORS,
    SUFFIXES,
    Checkpoint,
    ListedTensor,
    Put,
    container_named,
    could_scale_any_weight,
    is_checkpoint,
    is_narrow,
    keys_of_scales,
    list_entries,
    open_checkpoint,
    require_within,
)


def convert_tensors(
    source: Path,
    output: Path,
    asked: Request,
    track: Callable[[Sequence[TensorPlan]], Iterable[TensorPlan]] = iter,
) -> FilePlan:
    """The suffix of `output` gives its kind. With none, a folder is written as a folder."""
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
    with open_checkpoint(source) as checkpoint:
        entries = list_entries(checkpoint, asked.max_bytes, asked.bare_codes)
        plan = plan_conversion(source, checkpoint, entries, container or SAFETENSORS, asked)
        if container is None and not plan.tensors:
            raise UsageError(f"cannot write {output}: no tensor is left, and a checkpoint needs one")
        in_order = plan.tensors if container else sorted(plan.tensors, key=_shard_of)
        with _writer(output, checkpoint, in_order) as put:
            for each in track(in_order):
                put(each.entry.name, _carry_out(each, asked))
    _warn_of_lost_scales(output, plan.tensors)
    _warn_of_loose_scalars(source, checkpoint, entries, plan.tensors)
    keeps_metadata = container in (None, checkpoint.container)
    if (
        not keeps_metadata
        and any(each.entry.tie for each in plan.tensors)
        and (keys := keys_of_scales(checkpoint))
    ):
        warnings.warn(f"{output} lacks the metadata that may hold scales: {some_of(keys)}", stacklevel=1)
    if container is checkpoint.container is GGUF and asked.to is F64:
        warnings.warn(f"{output}: llama.cpp cannot compute with f64", stacklevel=1)
    if container is None and (output / CONFIG).exists():
        _warn_of_transformers(output, plan.tensors, asked)
    return plan


def _shard_of(plan: TensorPlan) -> str:
    """A folder's output has shards with the names of those that it came from."""
    assert plan.entry.place.path is not None
    return plan.entry.place.path.name


def _writer(output: Path, source: Checkpoint, plans: Sequence[TensorPlan]) -> AbstractContextManager[Put]:
    types = {plan.entry.name: plan.result for plan in plans}
    axes = {plan.entry.name: plan.axis for plan in plans if plan.axis is not None}
    if container := container_named(output):
        return container.writer(output, types, source.metadata if container is source.container else {}, axes)
    homes = {plan.entry.name: _shard_of(plan) for plan in plans}
    quantised = [plan for plan in plans if _is_quantised(plan.entry)]
    return folder_writer(output, source, types, axes, homes, [plan.is_converted for plan in quantised])


def _is_quantised(entry: ListedTensor) -> bool:
    return bool(entry.needs) or is_narrow(value_format(entry.type.element))


def _warn_of_lost_scales(output: Path, plans: Sequence[TensorPlan]) -> None:
    """Nothing in the output would show a later reader that they were ever there."""
    written = {plan.entry.name for plan in plans}
    if bare := [plan.entry.name for plan in plans if not written.issuperset(plan.entry.needs)]:
        warnings.warn(f"{output} lacks the scales of {some_of(bare)}", stacklevel=1)


def _warn_of_loose_scalars(
    source: Path, checkpoint: Checkpoint, entries: Mapping[str, ListedTensor], plans: Sequence[TensorPlan]
) -> None:
    """They are too weak a sign to leave the weights alone, but nothing rules out that they are scales."""
    plain = [plan.entry for plan in plans if plan.is_converted and _is_plain_narrow_weight(plan.entry)]
    untied = (name for name, entry in entries.items() if name in checkpoint.arrays and not entry.tie)
    if plain and (scalars := [name for name in untied if could_scale_any_weight(name, checkpoint.arrays)]):
        warnings.warn(
            f"{source}: no scales were applied to {some_of([entry.name for entry in plain])}; "
            f"that is wrong if any of {some_of(scalars)} is one",
            stacklevel=1,
        )


def _is_plain_narrow_weight(entry: ListedTensor) -> bool:
    element = entry.type.element
    return isinstance(element, FloatFormat) and is_narrow(element) and len(entry.original_shape) > 1


def _warn_of_transformers(folder: Path, plans: Sequence[TensorPlan], asked: Request) -> None:
    # Packed fp4 has another shape, so transformers refuses that by itself.
    if isinstance(asked.to, BlockFormat) and asked.to.value is not F4E2M1FN:
        advice = "convert it back with --to bf16 for that"
        warnings.warn(f"transformers would load {folder} without its scales; {advice}", stacklevel=1)
    if names := [
        plan.entry.name for plan in plans if plan.is_converted and plan.entry.is_transposed_on_loading
    ]:
        advice = "swap their last two axes before it loads them"
        warnings.warn(f"{folder}: transformers expects {some_of(names)} transposed; {advice}", stacklevel=1)


def _carry_out(plan: TensorPlan, asked: Request) -> Tensor:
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
    else:  # each new block takes from many old ones
        require_within(place, TensorType(tensor.shape, F64), asked.max_bytes)
        result = cast(_move_axis(cast(tensor, F64), old_axis, new_axis), to, scale_rule=asked.scale_rule)
    if (after := _count_non_finite(result)) and (lost := after - _count_non_finite(tensor)) > 0:
        why = (
            f"overflowed {to}"
            if result.scales is None
            else "share a block with NaN or infinity, and are now NaN"
        )
        warnings.warn(f"{place}: {lost} finite values {why}", stacklevel=1)
    return result


def _move_axis(tensor: Tensor, old: int | None, new: int | None) -> Tensor:
    """Put the last axis back at `old`, then move `new` last."""
    data = tensor.data if old is None else np.moveaxis(tensor.data, -1, old)
    return Tensor(tensor.element, data if new is None else np.moveaxis(data, new, -1))


def _requantise(tensor: Tensor, to: BlockFormat, scale_rule: str) -> Tensor:
    """Through float64, which is exact, and in chunks, as that is eight times larger."""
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
