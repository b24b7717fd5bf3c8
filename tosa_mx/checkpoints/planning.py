"""Decides what `convert` does with each tensor, before any is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from tosa_mx.checkpoints.architectures import why_transformers_needs_float, why_unknown
from tosa_mx.checkpoints.llama_cpp import why_llama_cpp_needs_its_type
from tosa_mx.formats import F8E8M0FNU, BlockFormat, FloatFormat, NumberFormat, value_format
from tosa_mx.ir import SCALE_SUFFIX, OpaqueType, TensorType
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import Error, UsageError
from tosa_mx.support.limits import MAX_TENSOR_BYTES
from tosa_mx.tensor_files import (
    GGUF,
    NPY,
    SAFETENSORS,
    UNSIGNED,
    Checkpoint,
    Container,
    ListedTensor,
    Shape,
    is_narrow,
    require_within,
)

ResultFormat = FloatFormat | BlockFormat


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of one conversion. If `to` is None, the tensors are copied bit for bit."""

    to: ResultFormat | None = None
    axis: int | None = None  # the axis along which to cut blocks
    scale_rule: str = "tosa"
    bare_codes: NumberFormat | None = None  # the type that --from gives to untyped codes
    select: Sequence[str] = ()
    exclude: Sequence[str] = ()
    keep: Sequence[str] = ()
    allow_overflow: bool = False
    drop_scales: bool = False  # whether values may be written without the scales that they need
    drop_config: bool = False  # whether the output goes without the checkpoint's configuration
    drop_axis: bool = False  # whether to forget where each tensor's block axis was moved from
    max_bytes: int = MAX_TENSOR_BYTES


@dataclass(frozen=True)
class TensorPlan:
    entry: ListedTensor
    result: TensorType  # the type as it is stored
    axis: int | None  # the axis that is moved last in the result
    is_converted: bool = False
    left_alone: str | None = None  # why the tensor does not get the type asked for, unless the user kept it


@dataclass(frozen=True)
class FilePlan:
    tensors: list[TensorPlan]
    kept: int  # how many tensors --keep left unconverted
    excluded: int  # how many selected tensors --exclude left out
    replaces_quantisation: bool  # whether what the source's configuration declares will no longer hold
    omitted: list[str]  # the tensors that are not written, because of --select or --exclude
    untyped: list[ListedTensor]  # the tensors to convert that could hold either codes or numbers


def plan_conversion(
    source: Path,
    checkpoint: Checkpoint,
    entries: Mapping[str, ListedTensor],
    output: Container | None,
    asked: Request,
) -> FilePlan:
    """Plan what becomes of each tensor. An `output` of None is a folder."""
    config = checkpoint.configuration.content if output is None and not asked.drop_config else None
    output = output or SAFETENSORS
    if output is GGUF:  # GGUF has its own MX layout, and cannot hold another library's arrays.
        entries = {name: replace(entry, parts=()) for name, entry in entries.items()}
    if asked.to is None:
        entries = {part.name: part for entry in entries.values() for part in entry.parts or [entry]}
        if output is NPY:  # A .npy holds one array, so a name must select only that array.
            entries = {name: replace(entry, aliases=()) for name, entry in entries.items()}
    selected = _matching(source, entries, asked.select) if asked.select else set(entries)
    chosen = selected - _matching(source, entries, asked.exclude)
    kept = _matching(source, entries, asked.keep)
    same_kind = output is checkpoint.container
    is_for_transformers = config is not None and not why_unknown(config)
    converted, reasons, untyped = {}, {}, []
    for name, entry in entries.items():
        if asked.to is None or name in kept or name not in chosen:
            continue
        reason = None
        if is_for_transformers and isinstance(asked.to, BlockFormat) and not is_quantised(entry):
            reason = why_transformers_needs_float(name, entry.original_shape, asked.to)
        if reason is None and _could_be_codes_or_numbers(entry, asked):
            untyped.append(entry)
            continue
        reason = reason or _reason_to_leave(entry, entries, asked.to, asked)
        if reason is None and same_kind and output is GGUF:
            reason = why_llama_cpp_needs_its_type(name, entry.type, asked.to, checkpoint.metadata)
        if reason:
            reasons[name] = reason
        else:
            converted[name] = _convert(entry, asked.to, asked)
    written = [entry for name, entry in entries.items() if name in chosen]
    replaces_quantisation = any(_changes_quantisation(entry, converted.get(entry.name)) for entry in written)
    plans = []
    for entry in written:
        if entry.name in converted:
            plans.append(converted[entry.name])
        else:
            # A new configuration describes one layout, which the MX tensors that were kept must take too.
            parts = () if config is not None and replaces_quantisation else entry.parts
            plans += [_copy(part, reasons.get(entry.name), output, same_kind) for part in parts or [entry]]
    kept_count = sum(not (plan.is_converted or plan.left_alone) for plan in plans) if kept else 0
    omitted = [name for name in entries if name not in chosen]
    return FilePlan(plans, kept_count, len(selected - chosen), replaces_quantisation, omitted, untyped)


def _could_be_codes_or_numbers(entry: ListedTensor, asked: Request) -> bool:
    if entry.scale_problem:
        return entry.lacks_only_a_type
    return entry.type.element in UNSIGNED and asked.bare_codes is None


def is_quantised(entry: ListedTensor) -> bool:
    """Return whether the tensor has scales or other companions, or holds codes of at most 8 bits."""
    return bool(entry.companions) or is_narrow(value_format(entry.type.element))


def _changes_quantisation(entry: ListedTensor, conversion: TensorPlan | None) -> bool:
    """Return whether the tensor is quantised, decoded, or written in our layout and not in its library's."""
    if conversion is None:
        return isinstance(entry.type.element, BlockFormat) and not entry.parts
    return is_quantised(entry) or isinstance(conversion.result.element, BlockFormat)


def _matching(path: Path, entries: Mapping[str, ListedTensor], patterns: Sequence[str]) -> set[str]:
    """Return the names of the tensors that match any of the globs. A glob that matches none is an error."""
    names = set()
    for pattern in patterns:
        found = {
            entry.name
            for entry in entries.values()
            for name in (entry.name, *entry.aliases)
            if name == pattern or fnmatchcase(name, pattern)
        }
        if not found:
            listed = clip(", ".join(map(quoted, entries)), 200)
            raise UsageError(f"no tensor in {path} matches {quoted(pattern)}; it has {listed or 'none'}")
        names |= found
    return names


def _reason_to_leave(
    entry: ListedTensor, entries: Mapping[str, ListedTensor], to: ResultFormat, asked: Request
) -> str | None:
    """Say why the tensor is not converted to `to`, or return None if it is."""
    element, shape = entry.type.element, entry.original_shape
    if reason := _why_undecodable(entry):
        return reason
    if element is F8E8M0FNU:
        return f"it holds {element}, not values"
    if not isinstance(element, FloatFormat | BlockFormat | OpaqueType):
        return f"it holds {element}, not floats"
    if isinstance(to, BlockFormat):
        if not shape:
            return "it is a scalar"
        if asked.axis is not None and not -len(shape) <= asked.axis < len(shape):
            return f"it has no axis {asked.axis}"
        axis = _block_axis(entry, asked)
        if not to.holds(_moved(shape, axis)):
            length = (
                f"its last dimension, {shape[-1]}"
                if axis is None
                else f"its length along axis {axis}, {shape[axis]}"
            )
            return f"{length}, is not a multiple of {to.size}"
        if entry.name + SCALE_SUFFIX in entries:
            return f"its scales would take the name of the tensor {quoted(entry.name + SCALE_SUFFIX)}"
        if (owner := entry.name.removesuffix(SCALE_SUFFIX)) != entry.name and owner in entries:
            return f"it may hold the scales of {quoted(owner)}"
    if element == to and not entry.parts and _block_axis(entry, asked) == entry.axis:
        return "it has that type already"
    return None


def _why_undecodable(entry: ListedTensor) -> str | None:
    return entry.scale_problem or (
        None if entry.is_readable else f"it holds {entry.type.element}, which cannot be decoded"
    )


def _block_axis(entry: ListedTensor, asked: Request) -> int | None:
    """Return the axis that must be moved last to be cut into blocks, or None if it is last already."""
    if asked.axis is None:
        return entry.axis
    rank = len(entry.original_shape)
    return None if asked.axis % rank == rank - 1 else asked.axis % rank


def _moved(shape: Shape, axis: int | None) -> Shape:
    """Return `shape` with `axis` moved last."""
    return shape if axis is None else (*shape[:axis], *shape[axis + 1 :], shape[axis])


def _convert(entry: ListedTensor, to: ResultFormat, asked: Request) -> TensorPlan:
    axis = _block_axis(entry, asked) if isinstance(to, BlockFormat) else None
    result = TensorType(_moved(entry.original_shape, axis), to)
    require_within(entry.place, result, asked.max_bytes)
    return TensorPlan(entry, result, axis, is_converted=True)


def _copy(entry: ListedTensor, reason: str | None, output: Container, same_kind: bool) -> TensorPlan:
    """Plan to write the tensor unconverted. `same_kind` says that the output has the input's file format."""
    if not isinstance(entry.type.element, OpaqueType):
        return TensorPlan(entry, entry.type, entry.axis, left_alone=reason)
    if entry.as_bytes and same_kind:
        return TensorPlan(replace(entry, load=entry.as_bytes.load), entry.type, None, left_alone=reason)
    reason = reason or _why_undecodable(entry)
    if entry.as_bytes and reason and not entry.must_keep_type and output is not GGUF:  # GGUF has no ui8
        reason = f"{reason}; its bytes are written as ui8"
        return TensorPlan(
            replace(entry, load=entry.as_bytes.load), entry.as_bytes.type, None, left_alone=reason
        )
    try:
        entry.load()  # If the tensor cannot be read at all, this raises a more precise error.
    except Error as error:
        or_else = ", or write the same kind of file" if entry.as_bytes else ""
        raise type(error)(f"{error}; leave it out with --exclude{or_else}") from None
    raise entry.place.error(
        f"has type {entry.type.element}, whose bits cannot be copied; decode it with --to f32 and no --keep, "
        "or leave it out with --exclude"
    )
