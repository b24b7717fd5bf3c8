"""The grammar's rules for operations. Each syntax is reduced to the generic form, and that to the IR."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lark import Token

from tosa_mx.formats import BOOL, F64, I64, INDEX
from tosa_mx.ir import (
    Attribute,
    Attributes,
    Constant,
    Function,
    FunctionType,
    Model,
    OpaqueType,
    Operation,
    TensorType,
    Type,
    Value,
)
from tosa_mx.spec import find_operator
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.text.attribute_rules import AttributeRules, EnumCase, NamedAttribute
from tosa_mx.text.location_rules import LocationRules
from tosa_mx.text.module_rules import ModuleRules, WrittenRegion, value_name
from tosa_mx.text.problems import TextCode, problem_at
from tosa_mx.text.signatures import refuse_old_syntax, sort_attributes
from tosa_mx.text.tokens import size, start, unquote

_NO_TYPES = FunctionType((), ())
_UNKNOWN_SIZE = -1


class Generic(NamedTuple):
    name: str
    offset: int
    uses: Sequence[Token] | None
    type: FunctionType
    attributes: Attributes
    blocks: Sequence[WrittenRegion] = ()


class OperationRules(ModuleRules, AttributeRules, LocationRules):
    def operation(self, children: list[Any]) -> Operation | Function | Model:
        names, generic, place = children
        name, offset, uses, type_, written, blocks = generic
        if name == "func.func":
            return self.generic_function(written, blocks, offset)
        if name == "builtin.module":
            return self.generic_module(written, blocks, offset)
        operands = _operands(uses or (), type_.inputs, offset)
        refuse_old_syntax(name, len(operands), written, offset)
        attributes, annotations = sort_attributes(name, written)
        results = _results(names, type_.results, offset)
        regions = tuple(map(WrittenRegion.as_region, blocks))
        operation = Operation(name, operands, results, attributes, regions, annotations, offset)
        if place is not None:
            self.locate(operation, place)
        return operation

    def results(self, children: list[Any]) -> list[Any]:
        return children

    uses = regions = clauses = bindings = binding = results

    def generic(self, children: list[Any]) -> Generic:
        name, uses, properties, blocks, dictionary, type_ = children
        attributes = _merged(properties or {}, dictionary, name)
        return Generic(unquote(name), start(name), uses, type_, attributes, blocks or ())

    def custom(self, children: list[Any]) -> Generic:
        name, uses, clauses, dictionary, type_ = children
        attributes = self.dictionary(clauses) if clauses else {}
        if clauses and (operator := find_operator(name.value)):
            known = [argument.name for argument in operator.attributes]
            for (key, offset), _ in clauses:
                if key not in known:
                    remedy = f"it has {', '.join(known) or 'none'}"
                    message = f"{name} has no attribute {quoted(key)}"
                    raise problem_at(offset, TextCode.SYNTAX, message, remedy)
        return Generic(name.value, start(name), uses, type_, _merged(attributes, dictionary, name))

    def clause(self, children: list[Any]) -> NamedAttribute:
        return self.key(children), children[1]

    def enum_clause(self, children: list[Any]) -> NamedAttribute:
        case, _ = children[1]
        return self.key(children), EnumCase(case, case)

    def call(self, children: list[Any]) -> Generic:
        keyword, callee, uses, dictionary, type_ = children
        attributes = _merged({"callee": unquote(callee, skip=1)}, dictionary, keyword)
        return Generic("func.call", start(keyword), uses, type_, attributes)

    def cond_if(self, children: list[Any]) -> Generic:
        keyword, condition, bindings, type_, *branches, dictionary = children
        blocks = [_complete_region(block, bindings, type_.inputs[1:], keyword) for block in branches if block]
        uses = [condition, *(use for _, use in bindings or ())]
        return Generic(keyword.value, start(keyword), uses, type_, dictionary or {}, blocks)

    def cond_if_type(self, children: list[Any]) -> FunctionType:
        condition, inputs, results = children
        # LLVM 21 leaves the condition's type out.
        return FunctionType((condition or TensorType((), BOOL), *(inputs or ())), results or ())

    def while_loop(self, children: list[Any]) -> Generic:
        keyword, bindings, type_, condition, body, dictionary = children
        blocks = [
            _complete_region(condition, bindings, type_.inputs, keyword),
            _complete_region(body, None, (), keyword),
        ]
        uses = [use for _, use in bindings or ()]
        return Generic(keyword.value, start(keyword), uses, type_, dictionary or {}, blocks)

    def variable(self, children: list[Any]) -> Generic:
        keyword, symbol, dictionary, type_ = children
        attributes: dict[str, Attribute] = {}
        if isinstance(type_, Constant):
            attributes["initial_value"], type_ = type_, type_.type
        if not isinstance(type_, TensorType) or type_.shape is None:
            message = f"a variable needs a ranked tensor, not {clip(str(type_))}"
            raise problem_at(start(keyword), TextCode.BAD_TYPE, message)
        attributes["type"] = type_.element
        attributes["var_shape"] = tuple(_UNKNOWN_SIZE if size is None else size for size in type_.shape)
        return _on_variable(keyword, symbol, _merged(attributes, dictionary, keyword), (), _NO_TYPES)

    def variable_read(self, children: list[Any]) -> Generic:
        keyword, symbol, dictionary, type_ = children
        return _on_variable(keyword, symbol, dictionary, (), FunctionType((), (type_,)))

    def variable_write(self, children: list[Any]) -> Generic:
        keyword, symbol, dictionary, use, type_ = children
        return _on_variable(keyword, symbol, dictionary, (use,), FunctionType((type_,), ()))

    def arith_constant(self, children: list[Any]) -> Generic:
        keyword, dictionary, value, *written = children
        if isinstance(value, Constant):
            element = value.type.element
            is_vector = isinstance(element, OpaqueType) and element.text.startswith("vector")
            type_ = element if is_vector else value.type
        elif written:
            type_ = written[0] or (F64 if "." in value else I64)
            value = self.number([value, type_])
        else:
            value, type_ = value == "true", BOOL
        attributes = _merged({"value": value}, dictionary, keyword)
        return Generic(keyword.value, start(keyword), (), FunctionType((), (type_,)), attributes)

    def tensor_cast(self, children: list[Any]) -> Generic:
        keyword, use, dictionary, old, new = children
        return Generic(keyword.value, start(keyword), (use,), FunctionType((old,), (new,)), dictionary or {})

    def tensor_empty(self, children: list[Any]) -> Generic:
        keyword, sizes, dictionary, type_ = children
        signature = FunctionType((INDEX,) * len(sizes or ()), (type_,))
        return Generic(keyword.value, start(keyword), sizes, signature, dictionary or {})

    def func_return(self, children: list[Any], name: str = "func.return") -> Operation | Function | Model:
        keyword, dictionary, uses, types, place = children
        generic = Generic(name, start(keyword), uses, FunctionType(types or (), ()), dictionary or {})
        return self.operation([None, generic, place])

    def tosa_yield(self, children: list[Any]) -> Operation | Function | Model:
        keyword, uses, dictionary, *end = children
        return self.func_return([keyword, dictionary, uses, *end], "tosa.yield")


def _on_variable(
    keyword: Token, symbol: Token, attributes: Attributes | None, uses: Sequence[Token], type_: FunctionType
) -> Generic:
    named = _merged({"name": unquote(symbol, skip=1)}, attributes, keyword)
    return Generic(keyword.value, start(keyword), uses, type_, named)


def _merged(first: Attributes, second: Attributes | None, name: Token) -> Attributes:
    if not second:
        return first
    if twice := first.keys() & second.keys():
        raise problem_at(start(name), TextCode.SYNTAX, f"the attribute {quoted(min(twice))} is given twice")
    return {**first, **second}


def _operands(uses: Sequence[Token], types: tuple[Type, ...], offset: int) -> tuple[Value, ...]:
    if len(uses) != len(types):
        message = f"there are {len(uses)} operands, but {len(types)} operand types"
        raise problem_at(offset, TextCode.SYNTAX, message)
    return tuple(map(Value, map(value_name, uses), types))


def _results(groups: list[Any] | None, types: tuple[Type, ...], offset: int) -> tuple[Value, ...]:
    """Return an operation's results. `groups` alternates each name with its count, which may be None."""
    if groups is None:  # MLIR lets results go unnamed
        return tuple(Value(f"unnamed@{offset}#{index}", type_) for index, type_ in enumerate(types))
    names: list[str] = []
    named = 0
    for token, written in zip(groups[::2], groups[1::2], strict=True):
        name, count = value_name(token), 1 if written is None else size(written, start(written))
        named += count
        if named <= len(types):
            names += [name] if count == 1 else [f"{name}#{n}".removesuffix("#0") for n in range(count)]
    if named != len(types):
        message = f"{named} results are named, but there are {len(types)} result types"
        raise problem_at(offset, TextCode.SYNTAX, message)
    return tuple(map(Value, names, types))


def _complete_region(
    block: WrittenRegion, bindings: list[list[Token]] | None, types: tuple[Type, ...], keyword: Token
) -> WrittenRegion:
    """Return a control-flow region with the arguments and empty yield that its short form may omit."""
    if block.arguments is None and bindings:
        block = block._replace(arguments=_operands([name for name, _ in bindings], types, start(keyword)))
    if not any(isinstance(last, Operation) and last.name == "tosa.yield" for last in block.items[-1:]):
        block = block._replace(items=[*block.items, Operation("tosa.yield", (), (), offset=start(keyword))])
    return block
