"""Looks for inputs on which two models differ, among several random draws.

The search starts with ordinary inputs, and then tries:

- each `?` as 1 and as larger sizes, together and, for the first eight, alone;
- numbers that are positive, negative, large, small, or spread over their whole type;
- rounding ties, the model's own constants and their neighbours, and many equal elements;
- both zeros, subnormals, infinities and NaNs;
- blocks that no cast would make, under the lowest, the highest and the NaN scale.

That is 16 draws, a few more for each `?`, and up to 300 for tiny inputs.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tosa_mx.comparing.pairing import ModelPair
from tosa_mx.comparing.report import Comparison
from tosa_mx.comparing.tracing import Subject
from tosa_mx.numerics import Tensor, unequal_elements
from tosa_mx.support.errors import OVER_LIMIT, Error, Status

if TYPE_CHECKING:
    from tosa_mx.interpreter.random_inputs import Draw


def search(pair: ModelPair, draws: Iterable["Draw"]) -> tuple[Comparison, Sequence[Tensor]]:
    """Return the report and the inputs of the first draw that fails, or else of the first that passes."""
    remaining = iter(draws)
    draw = next(remaining)
    best, inputs = pair.compare(draw.tensors, pair.second_inputs(draw.tensors)), draw.tensors
    count = 1
    if best.status is Status.INVALID:
        return _failed(best, draw, count), inputs
    for draw in remaining:
        with warnings.catch_warnings(action="ignore"):  # The user did not choose these inputs.
            # Following every value can cost more than running the models, so do it only if outputs differ.
            is_as_before = best.passed and _outputs_are_equal(pair, draw.tensors)
            comparison = best if is_as_before else _try(pair, draw.tensors)
        if comparison is None:
            continue
        count += 1
        if comparison.status is Status.INVALID:
            return _failed(comparison, draw, count), draw.tensors
        if comparison.passed and not best.passed:
            best, inputs = comparison, draw.tensors
    note = f"none of {count} draws of random inputs failed"
    return (replace(best, notes=[*best.notes, note]) if count > 1 else best), inputs


def _outputs_are_equal(pair: ModelPair, inputs: Sequence[Tensor]) -> bool:
    """Return whether both models run on the inputs, and give the same bits."""
    try:
        ours, theirs = pair.first.outputs(inputs), pair.second.outputs(pair.second_inputs(inputs))
    except Error:
        return False
    pairs = [(ours[name], theirs[other]) for other, name in pair.matching.outputs.items()]
    return all(a.shape == b.shape and not unequal_elements(a, b).any() for a, b in pairs)


def _try(pair: ModelPair, inputs: Sequence[Tensor]) -> Comparison | None:
    """Compare the models, or return None if the inputs are no fair test, as they do not suit one of them."""
    try:
        second_inputs = pair.second_inputs(inputs)
    except Error:  # The second model has fixed a `?`, or has narrower types.
        return None
    try:
        comparison = pair.compare(inputs, second_inputs)
    except Error as error:
        if any(each.code == OVER_LIMIT for each in error.diagnostics):
            return None
        reason = error.diagnostics[0].message if error.diagnostics else str(error)
        note = f"{pair.second.model.source.path} stops on inputs that the first model takes: {reason}"
        comparison = Comparison([], None, of_models=True, notes=[note], has_stopped=True)
    is_fair = comparison.status is not Status.INVALID or _has_defined_results(pair.first, inputs)
    return comparison if is_fair else None


def _has_defined_results(subject: Subject, inputs: Sequence[Tensor]) -> bool:
    """Return whether TOSA defines the results. A rewrite may change what it leaves open."""
    try:
        subject.outputs(inputs, refuse_doubtful_casts=True)
    except Error:
        return False
    return True


def _failed(comparison: Comparison, draw: "Draw", number: int) -> Comparison:
    note = f"this is draw {number}, in which the inputs were {draw.description}; --save-inputs keeps them"
    return replace(comparison, draw=draw.description, notes=[*comparison.notes, note])
