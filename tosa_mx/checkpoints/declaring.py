"""Decides how a folder stores its MX tensors, and what its configuration then has to declare."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tosa_mx.checkpoints.architectures import must_be_quantised, why_transformers_needs_float, why_unknown
from tosa_mx.checkpoints.compressed_tensors import FORMAT_NAMES, loadable_section, refusing_section
from tosa_mx.checkpoints.planning import FilePlan, ResultFormat, TensorPlan, is_quantised
from tosa_mx.formats import BF16, BlockFormat, FloatFormat
from tosa_mx.support.diagnostics import quoted
from tosa_mx.tensor_files import CONFIG, without_quantisation

_DTYPE_KEYS = ("dtype", "torch_dtype")  # the second is the name that transformers 4 gave it


class Declaration(NamedTuple):
    config: Mapping[str, Any] | None  # what the new config.json holds, if there is one
    is_compressed: bool = False  # whether MX tensors take the layout of compressed-tensors, and not ours
    note: str | None = None  # what the user needs to know to load the folder


def declare(config: Mapping[str, Any] | None, plan: FilePlan, to: ResultFormat | None) -> Declaration:
    """Return a configuration under which transformers either loads the right weights or raises an error."""
    if config is None:
        return Declaration(None)
    config = without_quantisation(config) if plan.replaces_quantisation else dict(config)
    scaled = [each for each in plan.tensors if isinstance(each.result.element, BlockFormat)]
    if not scaled:
        if isinstance(to, FloatFormat) and all(_can_be_loaded_as(to, each) for each in plan.tensors):
            config |= {key: _torch_name(to) for key in _DTYPE_KEYS if key in config}
        return Declaration(config)
    block = scaled[0].result.element
    assert isinstance(block, BlockFormat)
    if reason := _why_unloadable(config, block, plan.tensors):
        note = (
            f"transformers will refuse to load this folder, because {reason}; "
            "to load it, decode it with --to bf16 first"
        )
        return Declaration(config | {"quantization_config": refusing_section()}, note=note)
    section = loadable_section(block, config["model_type"], [each.entry.name for each in scaled])
    # compressed-tensors decodes to bf16 whatever the rest of the model has, and a mixture cannot be run.
    dtypes = {key: _torch_name(BF16) for key in _DTYPE_KEYS if key in config} or {"dtype": _torch_name(BF16)}
    note = f"{CONFIG} tells transformers to load this folder through compressed-tensors, in bf16"
    return Declaration(config | dtypes | {"quantization_config": section}, True, note)


def _can_be_loaded_as(dtype: FloatFormat, plan: TensorPlan) -> bool:
    """Return whether the loader may cast the tensor to `dtype`. One that was kept could overflow in it."""
    element = plan.result.element
    has_wider_range = isinstance(element, FloatFormat) and element.max_exponent > dtype.max_exponent
    return plan.is_converted or not (has_wider_range or is_quantised(plan.entry))


def _why_unloadable(config: Mapping[str, Any], block: BlockFormat, plans: Sequence[TensorPlan]) -> str | None:
    if block not in FORMAT_NAMES:
        return f"compressed-tensors has no format for block-scaled {block.value}"
    if reason := why_unknown(config):
        return reason
    for each in plans:
        entry, element = each.entry, each.result.element
        if not isinstance(element, BlockFormat):
            if entry.companions:
                return f"{quoted(entry.name)} is quantised in another scheme"
            if must_be_quantised(entry.name, block):
                return f"it needs every expert quantised, and {quoted(entry.name)} is not"
        elif element != block:
            return "the folder mixes several MX types"
        elif each.axis is not None:
            return "the blocks do not lie along the last axis"
        elif why_transformers_needs_float(entry.name, entry.original_shape, block):
            return f"it cannot take {quoted(entry.name)} quantised"
    return None


def _torch_name(format: FloatFormat) -> str:
    return "bfloat16" if format is BF16 else f"float{format.bits}"
