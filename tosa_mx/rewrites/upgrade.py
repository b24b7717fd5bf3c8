"""Rewrites the deprecated `*_block_scaled` operators, which take data and scales as separate tensors.

No operator joins or splits a block-scaled tensor, so a pair can be replaced only if the operations that
produce it can be replaced too.

Two constants become one block-scaled constant, and each deprecated operator becomes the plain one, with any
zero points 0 and `acc_type(f32)` for `conv2d`. The same `reshape`, `identity` or `transpose` on data and on
scales becomes one, if the blocks stay whole and on the last axis. A convolution stays unless its pad, stride
and dilation are each a `const_shape`. In `tosa.target_env`, the `mx_*` extensions replace `mxfp` and
`mxfp_conv`, which stay while anything uses them.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from tosa_mx.formats import BF16, F32, BlockFormat
from tosa_mx.ir import (
    BARE_MX_TYPES,
    F32_ZERO,
    TARGET_ENVIRONMENT,
    UNSTATED_RULE,
    Element,
    Model,
    Operation,
    TargetEnvironment,
    all_operations,
    awaits_scale_rule,
    element_of,
    locate,
    used_names,
    with_scale_rule,
)
from tosa_mx.rewrites.pairs import Pairs, checked_operands, is_deprecated, successor_of
from tosa_mx.rewrites.walk import RegionBuilder, Rewrite
from tosa_mx.spec import operator
from tosa_mx.support.diagnostics import Diagnostic, Source
from tosa_mx.support.errors import Problem, cannot_convert

_LEGACY_EXTENSIONS = ("mxfp", "mxfp_conv")
_STILL_USED = cannot_convert(
    "its data and scales are still used apart, and no operator splits a block-scaled tensor"
)


def upgrade_model(model: Model) -> tuple[Model, list[Diagnostic]]:
    """Return the upgraded model, and a warning for each deprecated operator that stays.

    The model must have been checked.
    """
    upgrader = _Upgrader(model.source)
    upgraded = upgrader.module(model)
    if awaits_scale_rule(model) and not awaits_scale_rule(upgraded):
        upgraded = with_scale_rule(upgraded, UNSTATED_RULE)  # so that `run` can still give its reminder
    warnings = []
    for operation in filter(is_deprecated, all_operations(upgraded)):
        reason = upgrader.reasons.get(operation, _STILL_USED)
        problem = Problem(
            "not-upgraded", f"not upgraded: {reason.message}", reason.remedy, severity="warning"
        )
        warnings.append(locate(problem, model.source, operation))
    return upgraded, warnings


class _Upgrader(Rewrite):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.reasons: dict[Operation, Problem] = {}
        self._pairs_in = cache(Pairs)
        self._used_in = cache(used_names)

    def module(self, model: Model) -> Model:
        if not any(map(is_deprecated, all_operations(model))):
            return model
        return _with_new_target(super().module(model), set(all_operations(model)))

    def operation(self, operation: Operation, builder: RegionBuilder) -> None:
        pairs, results = self._pairs_in(builder), operation.results
        if operation.name == "tosa.const_shape" and any(
            value.name in self._used_in(builder.original) for value in results
        ):
            builder.expendable.add(operation)  # the new operators take fewer shape operands
        if is_deprecated(operation) and len(results) == 1:
            try:
                operation = _rewritten(operation, pairs, builder)
            except Problem as problem:
                self.reasons[operation] = problem
        builder.keep(operation)
        if is_deprecated(operation) and len(results) == 2:
            try:
                pairs.join(results[0], results[1])
            except Problem as problem:
                self.reasons[operation] = problem


def _rewritten(operation: Operation, pairs: Pairs, builder: RegionBuilder) -> Operation:
    """Return the successor of a deprecated operator with one result. The result keeps its name and type."""
    operands = checked_operands(operation)
    if operation.name == "tosa.cast_from_block_scaled":
        return successor_of(operation, [pairs.join(operands[0], operands[1])])
    if operation.name in ("tosa.reshape_block_scaled", "tosa.row_gather_block_scaled"):
        return successor_of(operation, operands)  # one result means BLOCK_SIZE_1, which has no scales
    factors = [pairs.join(operands[0], operands[1]), pairs.join(operands[2], operands[3])]
    zero = builder.add(Operation("tosa.const", (), (), {"values": F32_ZERO}), "zero_point", F32_ZERO.type)
    if operation.name == "tosa.matmul_t_block_scaled":
        return successor_of(operation, [*factors, zero, zero])
    bias, *shapes = operands[4:]
    window = {}
    for name, shape in zip(("pad", "stride", "dilation"), shapes, strict=True):
        constant = builder.constant(shape)
        if constant is None or constant.unavailable:
            raise cannot_convert(
                f"its {name} is not a tosa.const_shape, and tosa.conv2d takes it as an attribute"
            )
        window[name] = tuple(map(int, constant.values))
    return successor_of(operation, [*factors, bias, zero, zero], acc_type=F32, **window)


def _with_new_target(model: Model, old_operations: set[Operation]) -> Model:
    """Return the model with the extensions that the new operators need, less those no longer needed."""
    target = model.annotations.get(TARGET_ENVIRONMENT)
    if not isinstance(target, TargetEnvironment):
        return model
    extensions = list(target.extensions)
    operations = list(all_operations(model))
    if not any(is_deprecated(each) or BARE_MX_TYPES & set(_elements(each)) for each in operations):
        extensions = [name for name in extensions if name not in _LEGACY_EXTENSIONS]
    new = {element for each in operations if each not in old_operations for element in _elements(each)}
    for row in operator("tosa.const").rows:
        (element,) = row.types
        if element in new and (isinstance(element, BlockFormat) or element is BF16):
            extensions += sorted(row.needs[0])
    target = replace(target, extensions=tuple(dict.fromkeys(extensions)))
    return replace(model, annotations={**model.annotations, TARGET_ENVIRONMENT: target})


def _elements(operation: Operation) -> Iterator[Element]:
    return filter(None, map(element_of, operation.operands + operation.results))
