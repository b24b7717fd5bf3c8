"""Fixes the `?` sizes of a model's inputs, and works out every size that follows from them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tosa_mx.checker import inferred
from tosa_mx.formats import INDEX
from tosa_mx.ir import (
    CONSTANTS,
    Constant,
    Dimensions,
    FreshNames,
    Function,
    Model,
    Operation,
    Region,
    ShapeType,
    TensorType,
    Type,
    Value,
    called_names,
    entry_function,
    input_names,
)
from tosa_mx.rewrites.inline import without_calls
from tosa_mx.rewrites.walk import RegionBuilder, Rewrite
from tosa_mx.spec import find_operator
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import Problem, UsageError


def with_input_shapes(model: Model, shapes: Iterable[tuple[str, Dimensions]]) -> Model:
    """Return the model with the given shapes for the named inputs, and its entry function's calls inlined.

    The model must have been checked. An operation that the new sizes make invalid is left as it is, for the
    checker to report.
    """
    entry = entry_function(model)
    return _Sizing(model, entry, _input_shapes(entry, shapes)).module(model)


def _input_shapes(entry: Function, shapes: Iterable[tuple[str, Dimensions]]) -> list[Dimensions | None]:
    """Return the shape of each input, with the given sizes filled in. Raise if one of those does not fit."""
    names, types = input_names(entry), [port.type for port in entry.inputs]
    for name, shape in shapes:
        position = next((at for at, own in enumerate(names) if name in own), None)
        if position is None:
            listed = clip(", ".join(own[0] for own in names), 200) or "none"
            raise UsageError(f"--shape names {quoted(name)}, which is not an input; the inputs are: {listed}")
        declared = types[position]
        if not isinstance(declared, TensorType) or not _fits(shape, declared.shape):
            given = "x".join("?" if size is None else str(size) for size in shape)
            raise UsageError(
                f"--shape {clip(name)}={given} does not fit the input's type, {clip(str(declared))}; "
                "give every size, and change only those that are ?"
            )
        types[position] = _refined(declared, shape)
    return list(map(_shape_of, types))


def _fits(shape: Dimensions, declared: Dimensions | None) -> bool:
    if declared is None:
        return True
    return len(shape) == len(declared) and all(
        old in (None, new) for new, old in zip(shape, declared, strict=True)
    )


def _refined(type_: Type, shape: Dimensions | None) -> Type:
    """Return a type with each unknown size filled in from `shape`."""
    if not isinstance(type_, TensorType) or shape is None:
        return type_
    if type_.shape is not None:
        shape = tuple(new if old is None else old for old, new in zip(type_.shape, shape, strict=False))
    return TensorType(shape, type_.element)


def _retyped(values: Iterable[Value], shapes: Iterable[Dimensions | None]) -> tuple[Value, ...]:
    pairs = zip(values, shapes, strict=True)
    return tuple(Value(value.name, _refined(value.type, shape)) for value, shape in pairs)


def _shape_of(type_: Type) -> Dimensions | None:
    return type_.shape if isinstance(type_, TensorType) else None


def _common(first: Dimensions | None, second: Dimensions | None) -> Dimensions | None:
    """Return the sizes on which two shapes agree."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(one if one == other else None for one, other in zip(first, second, strict=True))


class _Sizing(Rewrite):
    def __init__(self, model: Model, entry: Function, input_shapes: Sequence[Dimensions | None]) -> None:
        super().__init__(model.source)
        self._entry, self._input_shapes = entry, input_shapes
        # The entries of each shape value, by name. Those that are still unknown are the checker's `?`.
        self._entries: dict[str, Sequence[Any] | None] = {}
        self._substitutes: dict[str, Value] = {}

    def module(self, model: Model) -> Model:
        model = replace(model, modules=tuple(map(self.module, model.modules)))
        if self._entry not in model.functions:
            return model
        # A call must match its function's signature exactly, so sizes cannot pass through it.
        entry = self.function(without_calls(self._entry, model))
        sized = replace(model, functions=tuple(entry if f is self._entry else f for f in model.functions))
        inlined = called_names(model) - called_names(sized)
        return replace(
            sized, functions=tuple(f for f in sized.functions if not (f.private and f.name in inlined))
        )

    def function(self, function: Function) -> Function:
        assert function.body is not None
        body = self._with_arguments(function.body, self._input_shapes, depth=0)
        ends = (function.inputs, body.arguments), (function.outputs, body.operations[-1].operands)
        inputs, outputs = (
            tuple(replace(port, type=value.type) for port, value in zip(ports, values, strict=True))
            for ports, values in ends
        )
        return replace(function, inputs=inputs, outputs=outputs, body=body)

    def enters(self, operation: Operation) -> bool:
        return False  # `_with_sized_regions` enters them, once it knows the sizes of the operands.

    def operation(self, operation: Operation, builder: RegionBuilder) -> None:
        operator = find_operator(operation.name)
        if operator is None:
            builder.keep(operation)
            return
        if operation.regions:
            operation = self._with_sized_regions(operation, builder.depth + 1)
        try:
            shapes, entries = inferred(operation, lambda at: self._values(operation.operands[at], builder))
        except Problem:
            builder.keep(operation)
            return
        if operator.group == "shape":
            self._entries |= {result.name: entries for result in operation.results}
            if operation.operands and self._is_settled(operation):
                self._fold(operation, builder)
                return
        operation = replace(operation, results=_retyped(operation.results, shapes))
        builder.keep(operation)
        builder.replace_results(operation.results)

    def _values(self, value: Value, builder: RegionBuilder) -> Sequence[Any] | None:
        """Return what a rule may read of an operand: the entries of a shape, or a constant of one element."""
        if isinstance(value.type, ShapeType):
            return self._entries.get(value.name)
        constant = builder.constant(value)
        return constant.values if constant and constant.type.size == 1 and not constant.unavailable else None

    def _is_settled(self, shape_operation: Operation) -> bool:
        """Return whether every entry of the result is known, or of the operands if this is an assertion."""
        shapes = (
            self._entries.get(each.name) for each in shape_operation.results or shape_operation.operands
        )
        return all(shape is not None and all(isinstance(entry, int) for entry in shape) for shape in shapes)

    def _fold(self, operation: Operation, builder: RegionBuilder) -> None:
        """Replace a settled shape operator with a constant. An assertion has no result, and is dropped."""
        for result in operation.results:
            entries = self._entries[result.name] or ()
            values = Constant.from_numbers(TensorType((len(entries),), INDEX), entries)
            builder.keep(
                replace(operation, name="tosa.const_shape", operands=(), attributes={"values": values})
            )
        writers = (builder.writers.get(each.name) for each in operation.operands)
        builder.expendable.update(each for each in writers if each and each.name in CONSTANTS)

    def _with_sized_regions(self, operation: Operation, depth: int) -> Operation:
        """Return a conditional or a loop with the sizes that its operands give to its regions and results."""
        is_conditional = operation.name == "tosa.cond_if"
        shapes = [_shape_of(each.type) for each in operation.operands[1 if is_conditional else 0 :]]
        regions = tuple(self._with_arguments(each, shapes, depth) for each in operation.regions)
        if is_conditional:  # A loop must keep the shapes of its operands.
            shapes = list(map(_common, *map(_yielded_shapes, regions)))
        return replace(operation, regions=regions, results=_retyped(operation.results, shapes))

    def _with_arguments(self, region: Region, shapes: Sequence[Dimensions | None], depth: int) -> Region:
        arguments = _retyped(region.arguments, shapes)
        self._substitutes |= {value.name: value for value in arguments}
        sized = self.region(Region((), region.operations), FreshNames(), self._substitutes, depth)
        return Region(arguments, sized.operations)


def _yielded_shapes(region: Region) -> list[Dimensions | None]:
    return [_shape_of(each.type) for each in region.operations[-1].operands]
