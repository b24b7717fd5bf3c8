"""Refuses, before anything is written, a conversion whose result would be wrong or would lose data."""

import shlex
from pathlib import Path

from tosa_mx.checkpoints.planning import FilePlan, Request, is_quantised
from tosa_mx.formats import BlockFormat, FloatFormat
from tosa_mx.support.diagnostics import clip, quoted, some_of
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import (
    ASK_FOR_TYPE,
    CONFIG,
    Checkpoint,
    Configuration,
    Container,
    ListedTensor,
    could_scale_any_weight,
    is_named_like_a_model,
    is_narrow,
    keys_of_scales,
)


def require_sound(
    source: Path, checkpoint: Checkpoint, plan: FilePlan, output: Container | None, asked: Request
) -> None:
    """Raise an error for the first fault of the plan. An `output` of None is a folder."""
    if not asked.drop_config:
        _require_no_obstacle(checkpoint.configuration, plan, asked, is_folder=output is None)
    if asked.to is not None:
        _require_known_types(plan)
        _require_no_loose_scalars(source, checkpoint, plan)
    if output is None and not asked.drop_config:
        _require_one_quantisation(checkpoint.configuration, plan)
    if isinstance(asked.to, BlockFormat):
        _require_some_quantised(source, plan, asked.to)
    if not asked.drop_scales:
        _require_scales_written(checkpoint, plan, keeps_metadata=output in (None, checkpoint.container))
    if output is None and not asked.drop_config and checkpoint.configuration.content is not None:
        _require_whole_model(source, plan, asked)


def require_no_stale_configuration(output: Path, plan: FilePlan, asked: Request, is_folder: bool) -> None:
    """Refuse to put a model's weights beside a configuration that was written for others."""
    config = (output if is_folder else output.parent) / CONFIG
    is_changed = plan.replaces_quantisation or plan.omitted or asked.drop_config or asked.drop_axis
    if is_changed and (is_folder or is_named_like_a_model(output)) and config.is_file():
        raise UsageError(
            f"cannot write {output}: transformers would load it under {config}, which does not describe it; "
            "convert the whole folder to a new one, or choose another name"
        )


def require_source_kept(source: Path, output: Path, checkpoint: Checkpoint) -> None:
    """Refuse to rewrite an archive in place if it holds files that a copy would lack."""
    if checkpoint.passed_over and output.exists() and output.samefile(source):
        raise UsageError(
            f"cannot rewrite {output} in place: only its arrays would be kept, and not "
            f"{some_of(checkpoint.passed_over)}; choose another name"
        )


def _require_no_obstacle(
    configuration: Configuration, plan: FilePlan, asked: Request, is_folder: bool
) -> None:
    """Refuse to decode weights that need more than their scales, or to lose the file that says so."""
    if configuration.obstacle is None:
        return
    if is_folder:
        # Only a plain copy keeps the configuration. Even --from replaces it, if that changes the layout.
        is_lost = asked.to is not None or plan.replaces_quantisation
    else:
        is_lost = configuration.transforms_floats or any(is_quantised(each.entry) for each in plan.tensors)
    if is_lost:
        raise UsageError(
            f"{configuration.obstacle}, which tosa-mx cannot undo and the output would not record; convert "
            "the model from before it was quantised, or have the library that wrote it decode it. "
            "To get the stored values, which may not be the model's weights, pass --drop-config"
        )


def _require_whole_model(source: Path, plan: FilePlan, asked: Request) -> None:
    """Refuse a folder that transformers would load with weights that are missing or transposed."""
    if plan.omitted:
        raise UsageError(
            f"{source}: the folder would lack {some_of(plan.omitted)}, and transformers would load it with "
            "made-up values in their place; use --keep to leave tensors unconverted, or pass --drop-config "
            f"to write the folder without {CONFIG}"
        )
    if asked.drop_axis:
        raise UsageError(
            f"{source}: with --drop-axis, transformers could load weights transposed; write a single file, "
            f"or pass --drop-config to write the folder without {CONFIG}"
        )


def _require_known_types(plan: FilePlan) -> None:
    if plan.untyped:
        first, others = plan.untyped[0], [entry.name for entry in plan.untyped[1:]]
        keep = f"--keep {shlex.quote(clip(first.name, 200))}"
        raise first.place.error(
            f"holds {first.type.element}, which could be codes or numbers; {ASK_FOR_TYPE}, and if they are "
            f"numbers, pass {keep}" + (f". The same goes for {some_of(others)}" if others else "")
        )


def _require_no_loose_scalars(source: Path, checkpoint: Checkpoint, plan: FilePlan) -> None:
    """Refuse to convert plain fp8 or narrower weights beside scalars that could be their scales.

    No name or shape links those scalars to a weight, so only the user can tell what they are.
    """
    plain = [each.entry.name for each in plan.tensors if each.is_converted and _is_plain_narrow(each.entry)]
    unattached = [
        each.entry.name
        for each in plan.tensors
        if each.entry.name in checkpoint.arrays and not each.entry.scale_problem
    ]
    if plain and (
        scalars := [name for name in unattached if could_scale_any_weight(name, checkpoint.arrays)]
    ):
        raise UsageError(
            f"{source}: {some_of(plain)} may have scales among {some_of(scalars)}, which tosa-mx cannot "
            "apply; if those scalars are not scales, leave them out with --exclude"
        )


def _is_plain_narrow(entry: ListedTensor) -> bool:
    element = entry.type.element
    return isinstance(element, FloatFormat) and is_narrow(element) and len(entry.original_shape) > 1


def _require_one_quantisation(configuration: Configuration, plan: FilePlan) -> None:
    """Refuse a folder that would be only partly converted, since no configuration could describe it."""
    if configuration.declared_in is None:
        return
    for each in plan.tensors:
        is_foreign = not each.is_converted and (each.entry.companions or each.entry.scale_problem)
        if is_foreign and (each.left_alone or plan.replaces_quantisation):
            reason = each.entry.scale_problem or "it is stored in another library's layout"
            raise each.entry.place.error(
                f"cannot be converted, so {configuration.declared_in} would not describe the result: "
                f"{reason}. To convert only the other tensors, write them to a single file"
            )


def _require_some_quantised(source: Path, plan: FilePlan, to: BlockFormat) -> None:
    if any(each.result.element == to for each in plan.tensors):
        return
    left = [each for each in plan.tensors if each.left_alone]
    if not left:
        raise UsageError(f"{source}: no tensor is left to quantise, because every one is kept or excluded")
    largest = max(left, key=lambda each: each.result.size or 0)
    raise UsageError(
        f"{source}: no tensor can be quantised. The largest, {quoted(largest.entry.name)}, is left alone: "
        f"{largest.left_alone}"
    )


def _require_scales_written(checkpoint: Checkpoint, plan: FilePlan, keeps_metadata: bool) -> None:
    """Refuse to write values without their scales, since no later reader could tell that any are missing."""
    written = {each.entry.name for each in plan.tensors}
    advice = "pass --drop-scales to write the bare values"
    for each in plan.tensors:
        if lost := [name for name in each.entry.companions if name not in written]:
            are_here = all(name in checkpoint.arrays for name in lost)
            remedy = (
                "select them too" if are_here else f"give {checkpoint.whole or 'all the shards'} to read both"
            )
            raise each.entry.place.error(
                f"would be written without what may be its scales, {some_of(lost)}; {remedy}, or {advice}"
            )
    keys = [] if keeps_metadata else keys_of_scales(checkpoint)
    if keys and (affected := next((each.entry for each in plan.tensors if each.entry.scale_problem), None)):
        raise affected.place.error(
            f"would be written without the metadata that may hold its scales, {some_of(keys)}; "
            f"write a {checkpoint.container.suffix} file, or {advice}"
        )
