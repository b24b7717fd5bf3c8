"""Running and quantising a model from Python."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from tosa_mx.formats import F8E4M3FN
from tosa_mx.interpreter import Settings, execute, remembered, scale_rule_of
from tosa_mx.ir import (
    Function,
    Model,
    awaits_scale_rule,
    chooses_scales,
    entry_function,
    input_names,
    other_scale_rules,
    require_model,
)
from tosa_mx.model_files import tolerated_errors
from tosa_mx.numerics import Array, BlockScaled, Tensor, block_format, limit_of, to_user
from tosa_mx.port_marks import lowered_outputs
from tosa_mx.spec import Target
from tosa_mx.support import limits
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import together
from tosa_mx.tensor_files import ReadyInputs, fit_inputs, wanted_inputs, with_original_outputs, write_npz
from tosa_mx.verdicts import legalize_and_describe, require_valid

if TYPE_CHECKING:
    from tosa_mx.designs import Design

    DesignSource = Design | str | os.PathLike[str]

__all__ = ["quantize", "run"]

Inputs = Mapping[str, object] | Sequence[object] | None

_EXPORTERS_RULE = (
    "this model records no scale rule, and was written with tosa.cast_to_block_scaled, so it is probably "
    "from ExecuTorch, whose rule is rceil. Pass --scale-rule rceil to match PyTorch, or --scale-rule tosa "
    "(in use now) to match Arm's model"
)


def run(
    model: Model,
    inputs: Inputs = None,
    *,
    target: Target | None = None,
    entry: str | None = None,
    legalize: bool = False,
    scale_rule: str | None = None,
    design: "DesignSource | None" = None,
    allow_overflow: bool = False,
    random: bool = False,
    seed: int | None = None,
    save_inputs: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    keep_intermediates: bool = False,
    max_iterations: int = limits.MAX_LOOP_ITERATIONS,
    max_tensor_bytes: int = limits.MAX_TENSOR_BYTES,
) -> dict[str, Array | BlockScaled]:
    """Check a model and run it.

    Args:
        model: A model from `load` or `parse`, or from a function that rewrites one.
        inputs: A dict by name, or a list in the order of `model.inputs`. Each is an array, a torch tensor,
            or a `BlockScaled`. Numbers that the input's type cannot hold are rounded, with a warning.
        target: What to check the model against. Each part overrides the model's `tosa.target_env`.
        entry: The function to run. The default is `main`, else the only public one.
        legalize: Whether to apply `tosa_mx.legalize` to the model first.
        scale_rule: How each cast to a block-scaled type chooses its scales, as in `to_block_scaled`.
            The default is the rule that the model records, or else "tosa". A model from ExecuTorch
            matches PyTorch only under "rceil".
        design: A `Design`, a preset or a design file, whose casts and block-scaled products replace TOSA's.
        allow_overflow: Whether a finite input or constant may become Inf or NaN, and whether a cast may
            give an integer for a number that has none, such as NaN.
        random: Whether to make up each input that `inputs` lacks.
        seed: The seed for `random`. The default is 0.
        save_inputs: With `random`, an npz file in which to save all the inputs.
        output: An npz file in which to save the results, which are also returned.
        keep_intermediates: Whether to return every value, by its name in the model, after the outputs.
        max_iterations: The greatest number of iterations that one `while_loop` may take.
        max_tensor_bytes: The size of the largest tensor that may be allocated.

    Returns:
        The outputs by name, in order. Each array is writable, and shares memory with no other.

    Raises:
        Error: If the model is invalid, the inputs do not fit, or a REQUIRE of the specification fails.
    """
    check_random_flags(random, seed, save_inputs)
    inputs_file, results_file = npz_path(save_inputs, "save_inputs"), npz_path(output, "output")
    if legalize:
        model, _ = legalize_and_describe(model, allow_overflow)
    settings = settings_for(model, scale_rule, design, max_iterations, max_tensor_bytes)
    function = checked_entry(model, target, entry, settings)
    # A ready boolean input may keep bytes other than 0 and 1, so it must not be returned or saved.
    shows_inputs = keep_intermediates or inputs_file is not None
    tensors = None if shows_inputs else remembered(ReadyInputs, function).take(inputs, max_tensor_bytes)
    if tensors is None:
        given = fit_given_inputs(inputs, function, max_tensor_bytes, random, allow_overflow)
        tensors = with_random_inputs(model, function, given, seed, settings)
    results = execute(
        model,
        function,
        [tensor.map_arrays(_read_only) for tensor in tensors],
        settings,
        keep_intermediates=keep_intermediates,
        refuse_doubtful_casts=not allow_overflow,
    )
    if remembered(lowered_outputs, function):
        results = with_original_outputs(results, function)
    if inputs_file or results_file:
        with together():
            if inputs_file:
                write_inputs(inputs_file, tensors, function)
            if results_file:
                write_npz(results_file, results)
    return _user_results(results)


def _user_results(results: Mapping[str, Tensor]) -> dict[str, Array | BlockScaled]:
    """Return tensors in the form that users get, each writable and in memory of its own."""
    returned_memory: set[int] = set()

    def own(array: Array) -> Array:
        """Return the array, or a copy unless it is writable and the only result that uses its memory."""
        memory = array.base if isinstance(array.base, np.ndarray) else array
        is_whole = array.flags.writeable and array.flags.c_contiguous and array.nbytes == memory.nbytes
        if not is_whole or id(memory) in returned_memory:
            return array.copy()
        returned_memory.add(id(memory))
        return array

    return {name: to_user(tensor.map_arrays(own)) for name, tensor in results.items()}


def settings_for(
    model: Model, scale_rule: str | None, design: "DesignSource | None", max_iterations: int, max_bytes: int
) -> Settings:
    """Return how to run a model. A given scale rule overrides the design's, which overrides the model's."""
    if design is None:
        return Settings(scale_rule_for(model, scale_rule), max_iterations, max_bytes)
    from tosa_mx.designs import Design, Emulator  # These are slow to load.

    stated = Design(design, **({} if scale_rule is None else {"scale_rule": scale_rule}))
    rule = "tosa" if scale_rule is None and stated.scale_rule != "tosa" else scale_rule_for(model, scale_rule)
    overridable = isinstance(model, Model) and scale_rule is None and other_scale_rules(model, "")
    return Settings(
        rule, max_iterations, max_bytes, Emulator(stated, overridable[0] if overridable else None)
    )


def scale_rule_for(model: Model, given: str | None) -> str:
    """Return the rule to run a model under: the one given, else the one that it records, else "tosa".

    It warns if the given rule overrides a recorded one, or if the model probably needs a rule that it lacks.
    """
    if given is not None:
        limit_of(F8E4M3FN, given)  # a wrong rule is an error even in a model with no use for it
    if not isinstance(model, Model) or not remembered(chooses_scales, model):
        return given or "tosa"
    if given is None:
        remind_of_scale_rule(model, stacklevel=5)
        return remembered(scale_rule_of, model)
    if overridden := other_scale_rules(model, given):
        recorded = f"{model.source.path} records the scale rule {clip(' and '.join(overridden), 200)}"
        warnings.warn(f"{recorded}, which the given rule, {given}, overrides", stacklevel=4)
    return given


def remind_of_scale_rule(model: Model, stacklevel: int = 3) -> None:
    """Warn if the model probably needs another rule than the default, and records none."""
    if remembered(chooses_scales, model) and remembered(awaits_scale_rule, model):
        warnings.warn(_EXPORTERS_RULE, stacklevel=stacklevel)


def check_random_flags(random: bool, seed: object, save_inputs: object) -> None:
    """Refuse a seed that is not a whole number, and flags that have no effect without `random`."""
    if not random and (seed is not None or save_inputs is not None):
        raise UsageError("--seed and --save-inputs go with --random")
    if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise UsageError(f"seed must be a whole number, 0 or more, not {clip(repr(seed))}")


def fit_given_inputs(
    inputs: Inputs, function: Function, max_bytes: int, may_lack_some: bool, allow_overflow: bool
) -> dict[int, Tensor]:
    """Return the inputs that a caller gave, converted to their types and keyed by position.

    With `may_lack_some`, inputs may be missing from a dict, but not from a list.
    """
    inputs = {} if inputs is None else inputs
    wanted = dict(enumerate(remembered(wanted_inputs, function)))
    if may_lack_some and isinstance(inputs, Mapping):
        present = {
            index: item for index, item in wanted.items() if any(key in inputs for key in item.every_name)
        }
        if present and (absent := [item.names[0] for index, item in wanted.items() if index not in present]):
            names = clip(", ".join(map(quoted, absent)), 400)
            warnings.warn(f"the inputs lack {names}, so random values are used", stacklevel=3)
        # If a dict matches no input, ask it for all of them, so that the error lists the keys that it has.
        if present or not inputs:
            wanted = present
    tensors = fit_inputs(inputs, list(wanted.values()), max_bytes, allow_overflow=allow_overflow)
    return dict(zip(wanted, tensors, strict=True))


def with_random_inputs(
    model: Model, function: Function, given: Mapping[int, Tensor], seed: int | None, settings: Settings
) -> list[Tensor]:
    """Return a tensor for each input of a checked function, making up those that are not given."""
    if len(given) == len(function.inputs):
        return [given[index] for index in range(len(given))]
    from tosa_mx.interpreter.random_inputs import random_inputs  # numpy.random is slow to load

    return random_inputs(
        model,
        function,
        int(seed or 0),
        given=given,
        max_iterations=settings.max_iterations,
        max_tensor_bytes=settings.max_tensor_bytes,
    )


def write_inputs(path: Path, inputs: Sequence[Tensor], function: Function) -> None:
    """Write the inputs of a function to an npz file, under the names by which `run` reads them back."""
    write_npz(path, {names[0]: tensor for names, tensor in zip(input_names(function), inputs, strict=True)})


def globs_from(given: object, keyword: str) -> tuple[str, ...]:
    """Return the globs of a keyword that takes one glob or several."""
    globs = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(glob, str) for glob in globs):
        raise UsageError(f"{keyword} must be a glob or a list of them, not {clip(repr(given))}")
    return tuple(map(str, globs))


def npz_path(path: object, keyword: str) -> Path | None:
    if path is None:
        return None
    if not isinstance(path, str | os.PathLike) or Path(path).suffix != ".npz":
        raise UsageError(f"{keyword} must be a path that ends in .npz, not {clip(repr(path), 200)}")
    return Path(path)


def checked_entry(model: Model, target: Target | None, entry: str | None, settings: Settings) -> Function:
    """Check the model and a caller's other arguments, and return the function to run."""
    require_model(model)
    if not isinstance(entry, str | None):
        raise UsageError(f"entry must be a function's name or None, not {type(entry).__name__}")
    for name in ("max_iterations", "max_tensor_bytes"):
        limit = getattr(settings, name)
        if not (isinstance(limit, int | float | np.integer) and limit >= 0):
            raise UsageError(f"{name} must be a number, 0 or more, not {clip(repr(limit))}")
    if not isinstance(target, Target | None):
        require_valid(model, target)  # this reports the wrong type, which may not be hashable
    remembered(require_valid, model, target)
    for diagnostic in model.warnings:  # these say how something doubtful in the file was read
        warnings.warn(str(diagnostic), stacklevel=3)
    return remembered(entry_function, model, entry)


def quantize(
    model: Model,
    value_type: str | DTypeLike,
    *,
    weights_only: bool = False,
    keep: str | Iterable[str] = (),
    scale_rule: str | None = None,
    allow_overflow: bool = False,
    verbose: bool = False,
) -> Model:
    """Return a new model whose matrix products and convolutions take block-scaled operands.

    Args:
        model: A float model, which is left as it is.
        value_type: The format of the blocks' values, such as "f4E2M1FN".
        weights_only: Whether to leave the activations in float. Otherwise each gets a `cast`.
        keep: Globs. A layer stays in float if one matches the name or location of its result or its weight.
        scale_rule: How scales are chosen. The new model records it, so that `run` casts the activations by
            the same rule. The default is the rule that the model records, or else "tosa".
        allow_overflow: Whether a finite weight may become Inf or NaN.
        verbose: Whether to print what was left in float and why, as `tosa-mx convert --to` does.

    Raises:
        Error: If the model is malformed, a glob matches no layer, or no layer can be quantised.
    """
    from tosa_mx.quantization import Recipe, quantize_model  # `run` starts sooner without the rewrites.

    block = block_format(value_type)
    if scale_rule is not None:
        limit_of(block.value, scale_rule)
    globs = globs_from(keep, "keep")
    tolerated_errors(model)
    quantized, summary = quantize_model(model, Recipe(block, weights_only, globs, scale_rule, allow_overflow))
    remind_of_scale_rule(quantized)
    if verbose:
        print(*summary.reasons(), summary.total(), sep="\n")
    return quantized


def _read_only(array: Array) -> Array:
    """Return a read-only view of an input, so that `run` copies any result that is still a view of it."""
    view = array.view()
    view.setflags(write=False)
    return view
