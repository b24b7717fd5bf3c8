"""Gives each matrix product and convolution block-scaled operands, where TOSA has a row of types for it.

Each of these operators takes its two factors first and their zero points last. Those that have block-scaled
rows sum along the last axis of both factors. MATMUL has no such rows, so it becomes MATMUL_T.
"""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache

from tosa_mx.checker import type_fault
from tosa_mx.flatbuffer import VERSION_ANNOTATION
from tosa_mx.formats import BF16, F16, F32, BlockFormat
from tosa_mx.interpreter import scale_rule_of
from tosa_mx.ir import (
    TARGET_ENVIRONMENT,
    UNSTATED_RULE,
    Element,
    Function,
    Model,
    Operation,
    TargetEnvironment,
    Value,
    awaits_scale_rule,
    chooses_scales,
    element_of,
    other_scale_rules,
    stored_type,
    with_scale_rule,
)
from tosa_mx.numerics import Tensor
from tosa_mx.quantization.operands import Operands, without_repeats
from tosa_mx.quantization.summary import Skipped, Summary
from tosa_mx.quantization.weights import Weights
from tosa_mx.rewrites import RegionBuilder, Rewrite
from tosa_mx.spec import PROFILES, VERSIONS, TypeRow, operator
from tosa_mx.support.diagnostics import Source, clip, quoted
from tosa_mx.support.errors import Problem, UnsupportedError, UsageError, cannot_convert

_MATRIX_PRODUCTS = ("tosa.matmul", "tosa.matmul_t")
_CONVOLUTIONS = ("tosa.conv2d", "tosa.conv3d", "tosa.transpose_conv2d", "tosa.depthwise_conv2d")
_DEPRECATED = ("tosa.matmul_t_block_scaled", "tosa.conv2d_block_scaled")
_LOOKUPS = ("tosa.gather", "tosa.row_gather")
_FLOATS = (F32, F16, BF16)
_ALREADY_BLOCK_SCALED = "it is block-scaled already"


@dataclass(frozen=True)
class Recipe:
    block: BlockFormat
    weights_only: bool = False
    keep: tuple[str, ...] = ()  # globs
    scale_rule: str | None = None  # None stands for the rule that the model records, or else "tosa"
    allow_overflow: bool = False


def quantize_model(model: Model, recipe: Recipe) -> tuple[Model, Summary]:
    """Return the quantised model, which records its scale rule, and a summary of what was done.

    The model must have been checked. Each layer's result keeps its name and its type.
    """
    rule = recipe.scale_rule or scale_rule_of(model)
    # The casts that the model has already must go on giving the same bits, under the rule that it records.
    # With no record, a rule that is given only for weights says nothing about those casts either.
    is_for_weights = recipe.weights_only and not awaits_scale_rule(model)
    must_keep_rule = chooses_scales(model) and (is_for_weights or bool(other_scale_rules(model, rule)))
    rule_of_casts = _rule_of_existing_casts(model) if must_keep_rule else rule
    quantizer = _Quantizer(model.source, recipe, rule, rule_of_casts)
    quantized, summary = quantizer.module(model), quantizer.summary
    for glob in recipe.keep:
        if glob not in quantizer.matched:
            listed = clip(", ".join(quantizer.layer_names), 400) or "none"
            raise UsageError(f"no layer to keep matches {quoted(glob)}; the layers are: {listed}")
    if not summary.quantized:
        raise UsageError(f"no layer of {model.source.path} was quantised: {summary.why_none()}")
    if summary.casts and must_keep_rule:
        raise UsageError(
            f"{model.source.path} has casts under the scale rule {rule_of_casts}, and a model runs under one "
            f"rule, so its new casts cannot follow {rule}; leave out --scale-rule, add --weights-only, or "
            f"first change its rule with `tosa-mx convert --scale-rule {rule}`"
        )
    if recipe.scale_rule is None and awaits_scale_rule(model):
        return quantized, summary  # recording the default would silence the reminder that `run` gives
    return with_scale_rule(quantized, rule_of_casts), summary


def _rule_of_existing_casts(model: Model) -> str:
    """Return the rule that the model's casts follow, where a rule given for quantising cannot replace it."""
    try:
        return scale_rule_of(model)
    except (UsageError, UnsupportedError) as error:
        # The usual advice, to pass --scale-rule, has been followed already and is not enough here.
        recorded = clip(" and ".join(other_scale_rules(model, UNSTATED_RULE)), 200) or "a malformed rule"
        raise type(error)(
            f"the casts in {model.source.path} must keep their scale rule, but the model records {recorded}, "
            "rather than one rule that this release knows; first record their rule with "
            "`tosa-mx convert --scale-rule RULE`, without --to"
        ) from None


class _Quantizer(Rewrite):
    def __init__(self, source: Source, recipe: Recipe, rule_of_weights: str, rule_of_casts: str) -> None:
        super().__init__(source)
        self.summary = Summary(recipe.block)
        self.matched: set[str] = set()
        self.layer_names: list[str] = []
        self._recipe = recipe
        self._function_name = ""
        self._needs: set[str] = set()  # the profiles and extensions that the new operations need
        self._weights_in = cache(lambda _: Weights(source, rule_of_casts))
        self._operands_in = cache(
            lambda builder: Operands(builder, rule_of_weights, recipe.allow_overflow, self.summary)
        )

    def module(self, model: Model) -> Model:
        needed_before, self._needs = self._needs, set()
        model = _with_target(super().module(model), self._needs)
        self._needs |= needed_before
        return model

    def function(self, function: Function) -> Function:
        self._function_name = function.name
        return super().function(function)

    def enters(self, operation: Operation) -> bool:
        return operation.name.startswith("tosa.")

    def operation(self, operation: Operation, builder: RegionBuilder) -> None:
        weights = self._weights_in(builder)
        weights.visit(operation)
        try:
            if operation.name in (*_MATRIX_PRODUCTS, *_CONVOLUTIONS, *_DEPRECATED) and operation.results:
                self.summary.layers += 1
                self._require_not_kept(operation, weights)
                self._quantize(operation, builder)
                self.summary.quantized += 1
                return
            if _is_embedding(operation, weights):
                self._require_not_kept(operation, weights)
                raise cannot_convert("it looks up rows of a table, and multiplies nothing")
        except Problem as problem:
            self.summary.skipped.append(Skipped(operation.results[0].name, operation.name, problem.message))
        builder.keep(operation)

    def _require_not_kept(self, layer: Operation, weights: Weights) -> None:
        """Raise a Problem if a glob in `keep` matches the layer.

        A glob is tried on the name and location of the layer, and of each operation that computes its weight.
        """
        self.layer_names.append(layer.results[0].name)
        steps = [layer, *(step for factor in layer.operands[:2] for step in weights.producers_of(factor))]
        steps = [step for step in steps if step.name != "tosa.const_shape"]  # all layers may share these
        names = [value.name for step in steps for value in step.results]
        names += [prefix + name for name in names for prefix in ("%", f"{self._function_name}.")]
        names += [step.location for step in steps if step.location]
        globs = [
            glob
            for glob in self._recipe.keep
            if any(name == glob or fnmatchcase(name, glob) for name in names)
        ]
        self.matched.update(globs)
        if globs:
            raise cannot_convert(f"it is kept, as it matches {quoted(globs[0])}")

    def _quantize(self, layer: Operation, builder: RegionBuilder) -> None:
        """Emit the quantised layer, or raise a Problem that says why not before anything has changed."""
        weights, operands = self._weights_in(builder), self._operands_in(builder)
        block, is_transposed = self._recipe.block, layer.name == "tosa.matmul"
        name = "tosa.matmul_t" if is_transposed else layer.name
        _require_suitable(layer)
        left, right, *biases, left_zero, right_zero = layer.operands
        factors, zero_points, (result,) = [left, right], [left_zero, right_zero], layer.results
        chosen = self._sides_to_quantize(factors, weights)
        _require_whole_blocks(layer, block)
        elements = [block if side in chosen else _element(factors[side]) for side in (0, 1)]
        row = _row(name, elements, _element(result))
        tensors = {side: weights.compute(factors[side]) for side in chosen if factors[side] in weights}

        if 1 in tensors and name == "tosa.matmul_t":
            matrices = Tensor(tensors[1].element, tensors[1].data.mT) if is_transposed else tensors[1]
            tensors[1] = without_repeats(matrices, stored_type(left.type))
        elif is_transposed:
            factors[1] = operands.transpose(right)
        for side in chosen:
            builder.expendable.update(
                weights.producers_of(factors[side]), weights.producers_of(zero_points[side])
            )
            zero_points[side] = operands.zero_point()
            if side in tensors:
                factors[side] = operands.weight(factors[side], tensors[side], block)
            else:
                factors[side] = operands.cast(factors[side], block)
                self.summary.casts += 1

        self._needs |= row.needs[0]
        attributes = {**layer.attributes, "acc_type": F32} if name in _CONVOLUTIONS else layer.attributes
        new = replace(layer, name=name, attributes=attributes)
        if _types_of(name, row)["out_t"] is _element(result):
            builder.keep(replace(new, operands=(*factors, *biases, *zero_points)))
            return
        biases = [operands.cast(bias, F32) for bias in biases]
        new = replace(new, operands=(*factors, *biases, *zero_points))
        wide = builder.add(new, f"f32_{result.name}", replace(stored_type(result.type), element=F32))
        builder.keep(replace(new, name="tosa.cast", operands=(wide,), attributes={"input_unsigned": False}))

    def _sides_to_quantize(self, factors: list[Value], weights: Weights) -> list[int]:
        """Return the positions of the factors to quantise, or raise a Problem if there are none."""
        sides = [side for side, factor in enumerate(factors) if _element(factor) in _FLOATS]
        if self._recipe.weights_only:
            sides = [side for side in sides if factors[side] in weights]
        if sides:
            return sides
        if any(isinstance(_element(factor), BlockFormat) for factor in factors):
            raise cannot_convert(_ALREADY_BLOCK_SCALED)
        if _element(factors[1]) not in _FLOATS:
            raise cannot_convert(f"it multiplies {_element(factors[1])}, not f32, f16 or bf16")
        raise cannot_convert("neither operand is a weight, and --weights-only leaves activations in float")


def _require_suitable(layer: Operation) -> None:
    if layer.name in _DEPRECATED:
        raise cannot_convert(_ALREADY_BLOCK_SCALED)
    if layer.name == "tosa.depthwise_conv2d":
        raise cannot_convert("TOSA has no block-scaled depthwise convolution")
    for value in (*layer.operands, *layer.results):
        if fault := type_fault(value.type):  # the checker applies no rule to such an operation
            raise cannot_convert(fault.message)


def _require_whole_blocks(layer: Operation, block: BlockFormat) -> None:
    left, right = (stored_type(factor.type).shape for factor in layer.operands[:2])
    if not left or not right:
        raise cannot_convert("the rank of an operand is not known")
    length = left[-1] or right[-2 if layer.name == "tosa.matmul" else -1]
    what = "number of input channels" if layer.name in _CONVOLUTIONS else "inner dimension"
    if length is None:
        raise cannot_convert(f"its {what} is not known, so may not be a multiple of {block.size}")
    if not block.holds((length,)):
        raise cannot_convert(f"its {what}, {length}, is not a multiple of {block.size}")


def _row(name: str, factors: list[Element], result: Element) -> TypeRow:
    """Return the row of types for the factors that sums in f32, and gives `result` if it can, or else f32."""
    rows = {
        types["out_t"]: row
        for row in operator(name).rows
        if list(row.types[:2]) == factors and (types := _types_of(name, row)).get("acc_t", F32) is F32
    }
    if row := rows.get(result) or rows.get(F32):
        return row
    raise cannot_convert(f"{name} has no row of types for {factors[0]} times {factors[1]}")


def _types_of(name: str, row: TypeRow) -> dict[str, Element | str]:
    return dict(zip(operator(name).type_variables, row.types, strict=True))


def _is_embedding(operation: Operation, weights: Weights) -> bool:
    if operation.name not in _LOOKUPS or len(operation.operands) < 2 or not operation.results:
        return False
    table, indices, *_ = operation.operands
    return element_of(table) in _FLOATS and table in weights and indices not in weights


def _element(value: Value) -> Element:
    return stored_type(value.type).element


def _with_target(model: Model, needs: set[str]) -> Model:
    """Return the model with its version and target updated to allow the new operations."""
    if not needs:
        return model
    annotations = {key: value for key, value in model.annotations.items() if key != VERSION_ANNOTATION}
    if isinstance(target := annotations.get(TARGET_ENVIRONMENT), TargetEnvironment):
        annotations[TARGET_ENVIRONMENT] = replace(
            target,
            spec_version=VERSIONS[-1],
            profiles=tuple(dict.fromkeys([*target.profiles, "pro_fp"])),
            extensions=tuple(dict.fromkeys([*target.extensions, *sorted(needs.difference(PROFILES))])),
        )
    return replace(model, annotations=annotations)
