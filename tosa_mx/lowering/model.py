"""Runs the lowering passes in order, and says what the user should know about the result."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tosa_mx.checker import Code, check
from tosa_mx.flatbuffer import VERSION_ANNOTATION
from tosa_mx.ir import SCALE_RULE, TARGET_ENVIRONMENT, Model, TargetEnvironment, TensorType, all_operations
from tosa_mx.lowering.blocks import Blocks
from tosa_mx.lowering.integers import Integers
from tosa_mx.lowering.operators import Operators
from tosa_mx.model_files import tolerated_errors
from tosa_mx.rewrites import with_input_shapes
from tosa_mx.spec import DRAFT_EXTENSIONS, VERSIONS, Target
from tosa_mx.support.diagnostics import Diagnostic
from tosa_mx.support.errors import InvalidModelError, UsageError

_RELEASED = VERSIONS[0]
# A model with one of these errors can be converted, but `run` refuses it, so it has no numerics to keep.
_REFUSED = (Code.ELEMENT_TYPE, Code.TYPE_COMBINATION, Code.REGION_CAPTURE)

_CASTS = "a result can differ in the sign or payload of a NaN, and on a device that flushes subnormal numbers"
_SUMS = "a lowered product or convolution adds in f32, so a sum can round differently, overflow or underflow"
_PORTS = "i64 inputs and outputs became i32, so each number given for such an input must fit i32"


class Lowered(NamedTuple):
    model: Model
    notes: list[str]  # where a result can differ, and what became of the signature
    warnings: list[Diagnostic]  # what still needs TOSA 1.1


def lower_model(model: Model, scale_rule: str) -> Lowered:
    """Rewrite a model as plain TOSA 1.0, with casts that follow `scale_rule`."""
    if errors := [each for each in tolerated_errors(model) if each.code in _REFUSED]:
        raise InvalidModelError(errors)
    model = _with_known_sizes(model)
    integers, operators = Integers(model.source), Operators(model.source)
    for rewrite in (Blocks(model.source, scale_rule), integers, operators):
        model = rewrite.module(model)

    report = check(_with_target(model, None), Target(spec_version=_RELEASED))
    newer = [each for each in report.diagnostics if each.code in (Code.SPEC_VERSION, Code.MISSING_EXTENSION)]
    notes = [_CASTS, _SUMS] if operators.has_sums else [_CASTS]
    notes += [_PORTS] if integers.has_narrowed_ports else []
    # If the model has no verdict, as with an operation from another dialect, its target stays as it was.
    return Lowered(_with_target(model, report.minimal_target or Target()), notes, _summarised(newer))


def _with_known_sizes(model: Model) -> Model:
    """Return the model with every size filled in that follows from the sizes of its inputs."""
    for operation in all_operations(model):
        types = (each.type for each in operation.results)
        is_shape_arithmetic = operation.operands and operation.name.endswith((".dim", "_shape"))
        if is_shape_arithmetic or any(isinstance(each, TensorType) and each.size is None for each in types):
            with suppress(UsageError):  # A module may have no entry function, or one that cannot be inlined.
                return with_input_shapes(model, [])
            break
    return model


def _summarised(errors: list[Diagnostic]) -> list[Diagnostic]:
    """Return a warning for the first use of each operator that still needs TOSA 1.1."""
    firsts: dict[str, Diagnostic] = {}
    for error in errors:
        firsts.setdefault(error.message.split()[0], error)
    note = "the model was lowered, but this was left unchanged, as no exact form in TOSA 1.0 is known"
    return [
        replace(first, severity="warning", code="not-lowered", remedy=None, notes=(note,))
        for first in firsts.values()
    ]


def _with_target(model: Model, needed: Target | None) -> Model:
    """Return the model with any `tosa.target_env` changed to allow `needed`, or removed if that is None.

    The model no longer records a scale rule, since the rule is now part of its arithmetic.
    """
    outdated = (SCALE_RULE, VERSION_ANNOTATION, TARGET_ENVIRONMENT)
    annotations = {key: value for key, value in model.annotations.items() if key not in outdated}
    declared = model.annotations.get(TARGET_ENVIRONMENT)
    if needed and isinstance(declared, TargetEnvironment):
        unneeded = DRAFT_EXTENSIONS if needed.spec_version else ()
        released = [each for each in declared.extensions if each not in unneeded]
        annotations[TARGET_ENVIRONMENT] = replace(
            declared,
            spec_version=needed.spec_version or declared.spec_version,
            profiles=tuple(dict.fromkeys([*declared.profiles, *(needed.profiles or ())])),
            extensions=tuple(dict.fromkeys([*released, *(needed.extensions or ())])),
        )
    nested = tuple(_with_target(module, needed) for module in model.modules)
    return replace(model, annotations=annotations, modules=nested)
