"""The grammar's rules for modules, functions and regions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lark import Token

from tosa_mx.ir import (
    Attributes,
    Function,
    FunctionType,
    Model,
    Operation,
    Port,
    Region,
    Type,
    Value,
    with_marked_rules,
)
from tosa_mx.text.context import Context
from tosa_mx.text.problems import TextCode, problem_at
from tosa_mx.text.tokens import start, unquote

Item = Operation | Function | Model
NamedPort = tuple[Token | None, Port]


class WrittenRegion(NamedTuple):
    """The contents of a pair of braces, before it is known whether they belong to a module or a region."""

    arguments: tuple[Value, ...] | None  # None if there is no block label
    items: Sequence[Item]

    def as_region(self) -> Region:
        for item in self.items:
            if not isinstance(item, Operation):
                message = "a function or module can appear only in a module"
                raise problem_at(item.offset, TextCode.SYNTAX, message)
        return Region(self.arguments or (), tuple(item for item in self.items if isinstance(item, Operation)))


def value_name(token: Token) -> str:
    return token[1:].removesuffix("#0")


class ModuleRules(Context):
    def file(self, children: list[Item | None]) -> Model:
        for finish in self.deferred:
            finish()
        items = [item for item in children if item is not None]
        model = (
            items[0] if len(items) == 1 and isinstance(items[0], Model) else self._module(items, {}, None, 0)
        )
        return replace(with_marked_rules(model, self.marked_rules), warnings=tuple(self.warnings))

    def module(self, children: list[Any]) -> Model:
        keyword, symbol, annotations, block, _place = children
        name = symbol and unquote(symbol, skip=1)
        return self._module(block.items, annotations or {}, name, start(keyword))

    def generic_module(self, written: Attributes, blocks: Sequence[WrittenRegion], offset: int) -> Model:
        annotations = dict(written)
        name = annotations.pop("sym_name", None)
        if len(blocks) != 1 or not isinstance(name, str | None):
            message = "builtin.module takes one region, and a string for sym_name"
            raise problem_at(offset, TextCode.SYNTAX, message)
        return self._module(blocks[0].items, annotations, name, offset)

    def function(self, children: list[Any]) -> Function:
        keyword, visibility, symbol, inputs, outputs, annotations, block, _place = children
        offset = start(keyword)
        if block is not None and block.arguments is None:
            if any(name is None for name, _ in inputs):
                raise problem_at(offset, TextCode.SYNTAX, "a function with a body must name its arguments")
            block = block._replace(
                arguments=tuple(Value(value_name(name), port.type) for name, port in inputs)
            )
        inputs, outputs = (tuple(port for _, port in side or ()) for side in (inputs, outputs))
        name = unquote(symbol, skip=1)
        return _function(name, inputs, outputs, block, visibility, annotations or {}, offset)

    def generic_function(self, written: Attributes, blocks: Sequence[WrittenRegion], offset: int) -> Function:
        annotations = dict(written)
        name, type_ = annotations.pop("sym_name", None), annotations.pop("function_type", None)
        if not isinstance(name, str) or not isinstance(type_, FunctionType) or len(blocks) != 1:
            message = "func.func takes sym_name, function_type and one region"
            raise problem_at(offset, TextCode.SYNTAX, message)
        inputs = _ports(type_.inputs, annotations.pop("arg_attrs", None), offset)
        outputs = _ports(type_.results, annotations.pop("res_attrs", None), offset)
        visibility = annotations.pop("sym_visibility", None)
        block = blocks[0] if blocks[0].items or blocks[0].arguments is not None else None
        return _function(name, inputs, outputs, block, visibility, annotations, offset)

    def ports(self, children: list[NamedPort]) -> list[NamedPort]:
        return children

    def one_port(self, children: list[Type]) -> list[NamedPort]:
        return [(None, Port(children[0]))]

    def port(self, children: list[Any]) -> NamedPort:
        name, type_, annotations, _place = children
        return name, Port(type_, annotations or {})

    def region(self, children: list[Any]) -> WrittenRegion:
        arguments, *items = children
        return WrittenRegion(arguments, [item for item in items if item is not None])

    def label(self, children: list[Value]) -> tuple[Value, ...]:
        return tuple(children)

    def argument(self, children: list[Any]) -> Value:
        name, type_, _place = children
        return Value(value_name(name), type_)

    def _module(self, items: Sequence[Item], annotations: Attributes, name: str | None, offset: int) -> Model:
        return Model(
            self.source,
            functions=tuple(item for item in items if isinstance(item, Function)),
            operations=tuple(item for item in items if isinstance(item, Operation)),
            modules=tuple(item for item in items if isinstance(item, Model)),
            annotations=annotations,
            name=name,
            offset=offset,
        )


def _function(
    name: str,
    inputs: tuple[Port, ...],
    outputs: tuple[Port, ...],
    block: WrittenRegion | None,
    visibility: object,
    annotations: Attributes,
    offset: int,
) -> Function:
    body = None if block is None else block.as_region()
    if body is not None and [value.type for value in body.arguments] != [port.type for port in inputs]:
        message = "the arguments of the body differ from the function's signature"
        raise problem_at(offset, TextCode.SYNTAX, message)
    return Function(name, inputs, outputs, body, visibility in ("private", "nested"), annotations, offset)


def _ports(types: tuple[Type, ...], annotations: Any, offset: int) -> tuple[Port, ...]:
    if annotations is None:
        return tuple(map(Port, types))
    if not (
        isinstance(annotations, tuple)
        and len(annotations) == len(types)
        and all(isinstance(one, Mapping) for one in annotations)
    ):
        raise problem_at(offset, TextCode.SYNTAX, "arg_attrs and res_attrs need a dictionary for each type")
    return tuple(map(Port, types, annotations))
