"""Cuts a piece out of a graph, as a model that stands alone. The model must have been checked."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tosa_mx.ir import (
    TENSOR_NAME,
    FreshNames,
    Function,
    Model,
    Operation,
    Port,
    Region,
    Value,
    all_operations,
    defined_names,
    module_of,
)
from tosa_mx.rewrites.inline import without_calls
from tosa_mx.rewrites.walk import RegionBuilder, Rewrite

_MAIN = "main"
_EFFECTS = ("tosa.variable", "tosa.variable_write")


class Piece(NamedTuple):
    model: Model  # Its entry is `main`, whose arguments are `arg0`, `arg1` and so on.
    inputs: Sequence[Value]  # the values of the original function that those arguments stand for


def cut_graph(model: Model, function: Function, outputs: Sequence[Value], at: Container[str]) -> Piece:
    """Return the piece of one of the model's functions that computes `outputs`.

    The piece reaches back as far as the values named in `at` and the function's arguments. Those of them that
    it uses become its inputs. Operations that write a variable are always kept.
    """
    assert function.body is not None
    needed, kept = {value.name for value in outputs}, []
    for operation in reversed(function.body.operations[:-1]):
        is_needed = any(value.name in needed and value.name not in at for value in operation.results)
        if is_needed or any(each.name in _EFFECTS for each in Region((), (operation,)).walk()):
            kept.append(operation)
            needed.update(value.name for value in operation.operands)
    operations = [*reversed(kept), Operation("func.return", tuple(outputs), ())]
    defined = {value.name for operation in operations for value in operation.results}
    used = (value for operation in operations for value in operation.operands)
    inputs = tuple({value.name: value for value in used if value.name not in defined}.values())
    # An input gets a new name, because a region that came before its definition may have used the old one.
    names = FreshNames(defined_names(function.body))
    arguments = {value.name: Value(names.fresh("input"), value.type) for value in inputs}
    for index, operation in enumerate(operations):
        operands = tuple(arguments.get(value.name, value) for value in operation.operands)
        operations[index] = replace(operation, operands=operands)
    takes, gives = (tuple(Port(value.type) for value in values) for values in (inputs, outputs))
    body = Region(tuple(arguments.values()), tuple(operations))
    return Piece(_alone(model, function, Function(function.name, takes, gives, body)), inputs)


def whole_graph(model: Model, function: Function) -> Model:
    """Return a model of the whole function, with the names that a piece has and no other change."""
    takes, gives = (tuple(map(_unnamed, ports)) for ports in (function.inputs, function.outputs))
    return _alone(model, function, replace(function, inputs=takes, outputs=gives, private=False))


def inlined_graph(model: Model, function: Function) -> tuple[Model, Function]:
    """Return a model of the function with its calls inlined, so that it can be cut within them too."""
    module = _module_of(model, function)
    inlined = without_calls(function, module)
    return replace(module, functions=(inlined,), modules=()), inlined


def uses_variables(model: Model) -> bool:
    return any(operation.name.startswith("tosa.variable") for operation in all_operations(model))


def _unnamed(port: Port) -> Port:
    return Port(port.type, {key: value for key, value in port.annotations.items() if key != TENSOR_NAME})


def _module_of(model: Model, function: Function) -> Model:
    """Return the module that holds the function, with the attributes that it inherits."""
    module = module_of(model, function)
    return replace(module, source=model.source, annotations={**model.annotations, **module.annotations})


def _alone(model: Model, original: Function, entry: Function) -> Model:
    """Return a model of `entry` and what it needs from the module that holds `original`."""
    module = _module_of(model, original)
    functions = (entry, *_callees(module, entry))
    renamed = tuple(_Renamer(model, entry, each).renamed() for each in functions)
    alone = Model(model.source, renamed, annotations=module.annotations)
    return replace(alone, operations=module.operations) if uses_variables(alone) else alone


def _callees(module: Model, entry: Function) -> Iterator[Function]:
    """Yield the functions that `entry` calls, directly or through others, each made private."""
    unseen: dict[str | None, Function] = {
        each.name: each for each in module.functions if each.name != entry.name
    }
    pending = [entry]
    while pending:
        body = pending.pop().body
        for operation in body.walk() if body else ():
            if callee := unseen.pop(operation.callee, None):
                pending.append(callee)
                yield replace(callee, private=True)


class _Renamer(Rewrite):
    """Names the entry `main`, and its arguments by position. Whatever had those names gets others."""

    def __init__(self, model: Model, entry: Function, function: Function) -> None:
        super().__init__(model.source)
        arguments = entry.body.arguments if entry.body and function is entry else ()
        self._function = function
        self._arguments = {value.name: f"arg{index}" for index, value in enumerate(arguments)}
        self._reserved = set(self._arguments.values())
        self._symbols: dict[str | None, str] = {entry.name: _MAIN, _MAIN: entry.name}

    def renamed(self) -> Function:
        name = self._function.name
        return replace(self.function(self._function), name=self._symbols.get(name, name))

    def definition(self, value: Value, names: FreshNames) -> Value:
        if value.name in self._arguments:
            return Value(self._arguments.pop(value.name), value.type)
        return Value(names.fresh(value.name), value.type) if value.name in self._reserved else value

    def operation(self, operation: Operation, builder: RegionBuilder) -> None:
        if callee := self._symbols.get(operation.callee):
            operation = replace(operation, attributes={**operation.attributes, "callee": callee})
        builder.keep(operation)
