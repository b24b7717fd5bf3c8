"""Running and quantising a model from Python."""

import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from tosa_mx import limits
from tosa_mx.diagnostics import clip, quoted
from tosa_mx.errors import UnsupportedError, UsageError
from tosa_mx.formats import F8E4M3FN
from tosa_mx.interpreter import Settings, execute
from tosa_mx.ir import (
    Function,
    Model,
    casts_as_executorch,
    chooses_scales,
    entry_function,
    recorded_scale_rule,
)
from tosa_mx.model_files import tolerated_errors
from tosa_mx.numerics import SCALE_RULES, Array, BlockScaled, Tensor, block_format, limit_of, to_user
from tosa_mx.quantization import Recipe, quantize_model
from tosa_mx.spec import Target
from tosa_mx.tensor_files import fit_inputs, wanted_inputs
from tosa_mx.verdicts import require_valid

__all__ = ["quantize", "run"]

_EXPORTERS_RULE = (
    "this model casts with tosa.cast_to_block_scaled, so it is probably from ExecuTorch, whose rule is "
    "rceil. Pass --scale-rule rceil to match PyTorch, or --scale-rule tosa (in use now) to match Arm's model"
)


def run(
    model: Model,
    inputs: Mapping[str, object] | Sequence[object] | None = None,
    *,
    target: Target | None = None,
    entry: str | None = None,
    scale_rule: str = "tosa",
    keep_intermediates: bool = False,
    max_iterations: int = limits.MAX_LOOP_ITERATIONS,
    max_tensor_bytes: int = limits.MAX_TENSOR_BYTES,
) -> dict[str, Array | BlockScaled]:
    """Check a model and run it.

    Args:
        model: From `load` or `parse`, or from a function that rewrites one.
        inputs: A dict by name, or a list in the order of `model.inputs`. Each is an array, a torch tensor,
            or a `BlockScaled`. Numbers that the input's type cannot hold are rounded, with a warning.
        target: What to check the model against. Each part overrides the model's `tosa.target_env`.
        entry: The function to run. The default is `main`, else the only public one.
        scale_rule: How each cast to a block-scaled type chooses its scales, as in `to_block_scaled`.
            A model cannot record this. One from ExecuTorch matches PyTorch only under "rceil".
        keep_intermediates: Whether to return every value, by its name in the model, after the outputs.
        max_iterations: The most that one `while_loop` may take.
        max_tensor_bytes: The size of the largest tensor that may be allocated.

    Returns:
        The outputs by name, in order. Each array is writable, and shares memory with no other.

    Raises:
        Error: If the model is invalid, the inputs do not fit, or a REQUIRE of the specification fails.
    """
    function = checked_entry(model, target, entry, Settings(scale_rule, max_iterations, max_tensor_bytes))
    tensors = fit_inputs({} if inputs is None else inputs, wanted_inputs(function), max_tensor_bytes)
    results = execute(
        model,
        function,
        [_read_only(tensor) for tensor in tensors],
        scale_rule=scale_rule,
        keep_intermediates=keep_intermediates,
        max_iterations=max_iterations,
        max_tensor_bytes=max_tensor_bytes,
    )
    given_away: set[int] = set()

    def own(array: Array) -> Array:
        memory = array.base if isinstance(array.base, np.ndarray) else array
        is_whole = array.flags.writeable and array.flags.c_contiguous and array.nbytes == memory.nbytes
        if not is_whole or id(memory) in given_away:
            return array.copy()
        given_away.add(id(memory))
        return array

    return {
        name: to_user(Tensor(each.element, own(each.data), None if each.scales is None else own(each.scales)))
        for name, each in results.items()
    }


def scale_rule_for(model: Model, given: str | None) -> str:
    """Return the rule to run a model under: the one given, else the one that it records, else "tosa".

    It warns if the given rule overrides a recorded one, or if the model probably needs a rule that it lacks.
    """
    if given is not None:
        limit_of(F8E4M3FN, given)  # a wrong rule is an error even in a model with no use for it
    if not isinstance(model, Model) or not chooses_scales(model):
        return given or "tosa"
    recorded = recorded_scale_rule(model)
    if given is not None:
        if recorded not in (None, given):
            message = f"{model.source.path} records the scale rule {quoted(str(recorded))}"
            warnings.warn(f"{message}, and runs under {given} as you asked", stacklevel=3)
        return given
    if recorded is None:
        if casts_as_executorch(model):
            warnings.warn(_EXPORTERS_RULE, stacklevel=3)
        return "tosa"
    if recorded not in SCALE_RULES:
        raise UnsupportedError(
            f"{model.source.path} records the scale rule {quoted(recorded)}, which this release does not "
            f"know; upgrade tosa-mx, or choose one with --scale-rule: {', '.join(SCALE_RULES)}"
        )
    return recorded


def checked_entry(model: Model, target: Target | None, entry: str | None, settings: Settings) -> Function:
    """The function to run, once the model and a caller's other arguments have been checked."""
    scale_rule, max_iterations, max_tensor_bytes = settings
    if not isinstance(model, Model):
        raise UsageError(f"expected a model from tosa_mx.load or tosa_mx.parse, not {type(model).__name__}")
    if not isinstance(entry, str | None):
        raise UsageError(f"entry must be a function's name or None, not {type(entry).__name__}")
    for name, limit in (("max_iterations", max_iterations), ("max_tensor_bytes", max_tensor_bytes)):
        if not (isinstance(limit, int | float | np.integer) and limit >= 0):
            raise UsageError(f"{name} must be a number, 0 or more, not {clip(repr(limit))}")
    limit_of(F8E4M3FN, scale_rule)  # a wrong rule is an error even in a model with no use for it
    require_valid(model, target)
    return entry_function(model, entry)


def quantize(
    model: Model,
    value_type: str | DTypeLike,
    *,
    weights_only: bool = False,
    keep: str | Iterable[str] = (),
    scale_rule: str = "tosa",
    verbose: bool = False,
) -> Model:
    """A new model whose matrix products and convolutions take block-scaled operands.

    Args:
        model: A float model, which is left as it is.
        value_type: The format of the blocks' values, such as "f4E2M1FN".
        weights_only: Whether to leave the activations in float. Otherwise each gets a `cast`.
        keep: Globs. A layer stays in float if one matches the name or location of its result or its weight.
        scale_rule: How the weights' scales are chosen. Give `run` the same rule, for the activations.
        verbose: Whether to print what was left in float and why, as `tosa-mx convert --to` does.

    Raises:
        Error: If the model is malformed, or a glob matches no layer.
    """
    block = block_format(value_type)
    limit_of(block.value, scale_rule)
    globs = tuple(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else (keep,)
    if not all(isinstance(glob, str) for glob in globs):
        raise UsageError(f"keep must be a glob or a list of them, not {clip(repr(keep))}")
    tolerated_errors(model)
    quantized, summary = quantize_model(model, Recipe(block, weights_only, globs, scale_rule))
    if verbose:
        print(*summary.reasons(), summary.total(), sep="\n")
    return quantized


def _read_only(tensor: Tensor) -> Tensor:
    """Views inherit this, which is how a result that is still the caller's memory gets copied."""
    scales = None if tensor.scales is None else np.broadcast_to(tensor.scales, tensor.scales.shape)
    return Tensor(tensor.element, np.broadcast_to(tensor.data, tensor.shape), scales)
