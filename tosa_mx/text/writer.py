"""Writes a model as MLIR text, in the keyword syntax of tosa-tools 2026.11 or in the generic form."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from tosa_mx.ir import (
    TARGET_ENVIRONMENT,
    Attributes,
    Constant,
    FreshNames,
    Function,
    Model,
    Operation,
    Port,
    Region,
    TargetEnvironment,
    Value,
    carries_scale_rule,
    defined_names,
    locate,
    location_literal,
    marked_location,
    modules,
    recorded_scale_rule,
    spell,
    string_literal,
    variable_type,
)
from tosa_mx.spec import find_operator
from tosa_mx.support.diagnostics import Diagnostic
from tosa_mx.support.errors import Problem, UnsupportedError
from tosa_mx.text.attribute_writer import Piece, attribute, constant_pieces, dictionary, encoded, joined, word
from tosa_mx.text.property_writer import properties

# This matches a legal value name, or a member of a result group such as `x#1`.
_SSA_NAME = re.compile(r"(?:[0-9]+|[A-Za-z_$.-][A-Za-z0-9_$.-]*)(?:#[1-9][0-9]*)?")
_LONGEST_NEW_NAME = 200
_INDENT = "  "


def write_text(model: Model, generic: bool = False) -> str:
    """Return the model's text."""
    return joined(_pieces(model, generic))


def write_in_chunks(model: Model, generic: bool) -> Iterator[bytes]:
    """Return the model's text as chunks of UTF-8. Any error is raised now, before the first chunk is made."""
    return encoded(_pieces(model, generic))


def _pieces(model: Model, generic: bool) -> list[Piece]:
    """Return the pieces of the text. With `generic`, TOSA's operators are in the form that does not change.

    Modules, functions, calls and returns keep their own syntax, which every release of MLIR reads.
    """
    printer = _Printer(recorded_scale_rule(model), generic)
    try:
        printer.module(model, "")
    except Problem as problem:
        raise UnsupportedError([locate(problem, model.source, printer.current)]) from None
    return printer.pieces


def generic_omissions(model: Model) -> Iterator[Diagnostic]:
    """Yield a warning if the generic form leaves something out."""
    if any(map(_has_unportable_target, modules(model))):
        message = f"{TARGET_ENVIRONMENT} is left out, because older tools cannot read an empty list in it"
        yield Problem("omitted", message, severity="warning").diagnostic(model.source)


def _has_unportable_target(module: Model) -> bool:
    target = module.annotations.get(TARGET_ENVIRONMENT)
    return isinstance(target, TargetEnvironment) and not (target.profiles and target.extensions)


class _Printer:
    def __init__(self, scale_rule: str | None, generic: bool) -> None:
        self._is_generic = generic
        self._scale_rule = scale_rule
        self.pieces: list[Piece] = []
        self.current: Operation | None = None
        self._renamed: dict[str, str] = {}

    def module(self, model: Model, indent: str) -> None:
        name = "" if model.name is None else f" @{word(model.name)}"
        annotations = dict(model.annotations)
        if self._is_generic and _has_unportable_target(model):
            del annotations[TARGET_ENVIRONMENT]
        self.pieces.append(f"{indent}module{name}{_annotations(annotations, ' attributes')} {{\n")
        self._renamed = _legal_names(Region((), model.operations))
        for operation in model.operations:
            self._operation(operation, indent + _INDENT)
        for function in model.functions:
            self._function(function, indent + _INDENT)
        for inner in model.modules:
            self.module(inner, indent + _INDENT)
        self.pieces.append(f"{indent}}}\n")

    def _function(self, function: Function, indent: str) -> None:
        inputs = list(map(_port, function.inputs))
        if function.body is not None:
            self._renamed = _legal_names(function.body)
            names = map(self._name, function.body.arguments)
            inputs = [f"{name}: {port}" for name, port in zip(names, inputs, strict=True)]
        keyword = "func.func private" if function.private else "func.func"
        head = f"{keyword} @{word(function.name)}({', '.join(inputs)})"
        if function.outputs:
            outputs = ", ".join(map(_port, function.outputs))
            is_plain = len(function.outputs) == 1 and not function.outputs[0].annotations
            head += f" -> {outputs}" if is_plain else f" -> ({outputs})"
        head += _annotations(function.annotations, " attributes")
        if function.body is None:
            self.pieces.append(f"{indent}{head}\n")
            return
        self.pieces.append(f"{indent}{head} {{\n")
        for operation in function.body.operations:
            self._operation(operation, indent + _INDENT)
        self.pieces.append(f"{indent}}}\n")

    def _operation(self, operation: Operation, indent: str) -> None:
        self.current = operation
        self.pieces.append(indent + self._results(operation.results))
        if _is_plain_constant(operation):
            self._constant(operation)
        else:
            own_syntax = None
            if not (self._is_generic and operation.name.startswith("tosa.")):
                own_syntax = self._control_flow(operation) or self._plain(operation)
            head, *after_regions = own_syntax or self._generic(operation)
            self.pieces.append(head)
            for index, region in enumerate(operation.regions):
                self.pieces.append("\n")
                if region.arguments and (index or not head.startswith("tosa.while_loop")):
                    arguments = (f"{self._name(value)}: {spell(value.type)}" for value in region.arguments)
                    self.pieces.append(f"{indent}^bb0({', '.join(arguments)}):\n")
                for inner in region.operations:
                    self._operation(inner, indent + _INDENT)
                self.pieces.append(indent + after_regions[index])
        if self._scale_rule and carries_scale_rule(operation):
            self.pieces.append(f" {marked_location(operation.location, self._scale_rule)}")
        elif operation.location is not None:
            self.pieces.append(f" {location_literal(operation.location)}")
        self.pieces.append("\n")
        self.current = None

    def _constant(self, const: Operation) -> None:
        """Print a `tosa.const` in pieces, since its data may be large."""
        before, after = (
            ('"tosa.const"() <{values = ', "}>") if self._is_generic else ("tosa.const values(", ")")
        )
        values = constant_pieces(cast(Constant, const.attributes["values"]))
        signature = f" : () -> {_result_types(const.results)}"
        self.pieces += [before, *values, after + _annotations(const.annotations) + signature]

    # Each of the next three methods prints one syntax. It returns the text before the first region, followed
    # by the text after each region, or None if the operation cannot be written in that syntax.

    def _control_flow(self, operation: Operation) -> list[str] | None:
        regions, operands = operation.regions, operation.operands
        if len(regions) != 2 or not (operands and operation.results and all(r.operations for r in regions)):
            return None
        arguments, results = regions[0].arguments, _result_types(operation.results)
        carried = operands[1:] if operation.name == "tosa.cond_if" else operands
        if [value.type for value in arguments] != [value.type for value in carried]:
            return None
        pairs = zip(map(self._name, arguments), map(self._name, carried), strict=True)
        bindings = f" ({', '.join(map(' = '.join, pairs))})" if carried else ""
        if operation.name == "tosa.while_loop":
            head = f"tosa.while_loop{bindings} : ({_types(carried)}) -> {results} {{"
            return [head, "} do {", "}" + _annotations(operation.annotations, " attributes")]
        if operation.name == "tosa.cond_if":
            types = spell(operands[0].type) + (f" ({_types(carried)})" if carried else "")
            head = f"tosa.cond_if {self._name(operands[0])}{bindings} : {types} -> {results} {{"
            return [head, "} else {", "}" + _annotations(operation.annotations)]
        return None

    def _plain(self, operation: Operation) -> list[str] | None:
        name, attributes = operation.name, operation.attributes
        operands, types = ", ".join(map(self._name, operation.operands)), _types(operation.operands)
        extra = _annotations(operation.annotations)
        signature = f"({types}) -> {_result_types(operation.results)}"
        symbol = word(str(attributes.get("name", attributes.get("callee"))))
        match name, len(operation.operands), len(operation.results):
            case _ if operation.regions:
                return None
            case "func.return", count, 0 if not extra:
                return [f"return {operands} : {types}" if count else "return"]
            case "tosa.yield", count, 0 if count and not extra:  # MLIR cannot read an empty one in this form
                return [f"tosa.yield {operands} : {types}"]
            case "func.call", _, _:
                return [f"func.call @{symbol}({operands}){extra} : {signature}"]
            case "tosa.variable", 0, 0:
                value = attributes.get("initial_value")
                tail = (
                    f": {variable_type(operation.attributes)}" if value is None else f"= {attribute(value)}"
                )
                return [f"tosa.variable @{symbol}{extra} {tail}"]
            case "tosa.variable_read", 0, 1:
                return [f"{name} @{symbol}{extra} : {_types(operation.results)}"]
            case "tosa.variable_write", 1, 0 if not extra:
                return [f"{name} @{symbol}, {operands} : {types}"]
        if name.startswith(("tosa.yield", "tosa.variable")) or not find_operator(name):
            return None
        return [" ".join(filter(None, [name, operands, *_clauses(operation)])) + f"{extra} : {signature}"]

    def _generic(self, operation: Operation) -> list[str]:
        head = f"{string_literal(operation.name)}({', '.join(map(self._name, operation.operands))})"
        head += properties(operation)
        tail = _annotations(operation.annotations)
        tail += f" : ({_types(operation.operands)}) -> {_result_types(operation.results)}"
        if not operation.regions:
            return [head + tail]
        return [head + " ({", *["}, {"] * (len(operation.regions) - 1), "})" + tail]

    def _name(self, value: Value) -> str:
        return "%" + self._renamed.get(value.name, value.name)

    def _results(self, results: Sequence[Value]) -> str:
        groups: list[str] = []
        for name in map(self._name, results):
            group, _, index = name.partition("#")
            if index:
                groups[-1] = f"{group}:{int(index) + 1}"
            else:
                groups.append(name)
        return f"{', '.join(groups)} = " if groups else ""


def _is_plain_constant(operation: Operation) -> bool:
    has_data = isinstance(operation.attributes.get("values"), Constant)
    return operation.name == "tosa.const" and has_data and not (operation.operands or operation.regions)


def _legal_names(region: Region) -> dict[str, str]:
    """Return a new name for each value whose name MLIR would reject. A flatbuffer allows any string."""
    in_groups = set()
    for operation in region.walk():
        group, index = "", 0
        for name, _ in operation.results:
            index += 1
            if "#" not in name:
                group, index = name, 0
            elif name == f"{group}#{index}" and _SSA_NAME.fullmatch(name):
                in_groups.add(name)
            else:
                group = ""
    names = dict.fromkeys(defined_names(region))
    illegal = [
        name for name in names if name not in in_groups and ("#" in name or not _SSA_NAME.fullmatch(name))
    ]
    taken = FreshNames(names)
    legal = (re.sub(r"^(?=[0-9]|$)|[^A-Za-z0-9_$.-]", "_", name[:_LONGEST_NEW_NAME]) for name in illegal)
    return dict(zip(illegal, map(taken.fresh, legal), strict=True))


def _clauses(operation: Operation) -> Iterable[str]:
    operator = find_operator(operation.name)
    for argument in operator.attributes if operator else ():
        value = operation.attributes.get(argument.name)
        if value is None or value == argument.default:
            continue
        if argument.kind == "enum" and isinstance(value, str):
            yield f"{argument.name}<{word(value)}>"
        else:
            yield f"{argument.name}({attribute(value)})"


def _annotations(annotations: Attributes, keyword: str = "") -> str:
    return f"{keyword} {dictionary(annotations)}" if annotations else ""


def _port(port: Port) -> str:
    return spell(port.type) + _annotations(port.annotations)


def _types(values: Iterable[Value]) -> str:
    return ", ".join(spell(value.type) for value in values)


def _result_types(results: Sequence[Value]) -> str:
    return _types(results) if len(results) == 1 else f"({_types(results)})"
