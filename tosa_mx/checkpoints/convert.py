"""Converts a file or a folder of tensors, one tensor at a time."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tosa_mx.checkpoints.casting import carry_out
from tosa_mx.checkpoints.declaring import declare
from tosa_mx.checkpoints.folder import folder_writer, require_room, shard_of
from tosa_mx.checkpoints.planning import FilePlan, Request, TensorPlan, plan_conversion
from tosa_mx.checkpoints.refusals import require_no_stale_configuration, require_sound, require_source_kept
from tosa_mx.checkpoints.side_files import list_side_files
from tosa_mx.formats import F64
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
        require_source_kept(source, output, checkpoint)
        with writer as put:
            for each in track(plans):
                put(each.entry.name, carry_out(each, asked))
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
