"""Checks the attributes and regions that an operator's signature requires."""

from collections.abc import Iterator
from difflib import get_close_matches

from tosa_mx.checker.codes import Code
from tosa_mx.formats import I4, BlockFormat, Format
from tosa_mx.ir import Attribute, Constant, OpaqueType, Operation, Scalar
from tosa_mx.spec import Argument, Operator
from tosa_mx.support.diagnostics import clip, counted, quoted
from tosa_mx.support.errors import Problem

_KINDS: dict[str, tuple[str, type | tuple[type, ...]]] = {
    "int": ("an integer", int),
    "ints": ("a list of integers", tuple),
    "bool": ("true or false", bool),
    "string": ("a string", str),
    "type": ("an element type, such as f32", (Format, BlockFormat, OpaqueType)),
    "scalar": ("a typed number, such as 0.0 : f32", Scalar),
    "constant": ("a dense constant", Constant),
}

_I4_MINUS_8 = 0x8
# This is low enough to match `unsigned` to `input_unsigned`, but not `name` to `nan_mode`.
_MISSPELLING_SIMILARITY = 0.7


def attribute_faults(operation: Operation, operator: Operator) -> Iterator[Problem]:
    regions = 0
    for argument in operator.attributes:
        name = argument.name
        if argument.kind == "region":
            regions += 1
        elif name in operation.attributes:
            if not _fits(argument, operation.attributes[name]):
                yield Problem(Code.ATTRIBUTE_KIND, f"{name} must be {_description(argument)}")
        elif not argument.optional:
            typos = get_close_matches(name, list(map(clip, operation.annotations)), 1)
            remedy = f"is {typos[0]!r} meant to be {name}?" if typos else None
            yield Problem(Code.MISSING_ATTRIBUTE, f"{name} is missing ({_description(argument)})", remedy)
    if len(operation.regions) != regions:
        message = f"expected {counted(regions, 'region')}, found {len(operation.regions)}"
        yield Problem(Code.REGION_COUNT, message)


def unknown_attribute(name: str, operator: Operator) -> Problem:
    """Return the problem for an attribute that is not in the operator's signature.

    MLIR accepts any attribute, but one without a dialect's prefix is often a misspelling.

    A misspelling of a required attribute leaves that one missing, which is an error. A misspelling of one
    that may be left out would change the result unnoticed, so it gets no verdict.
    """
    optional = [each.name for each in operator.attributes if each.optional or each.default is not None]
    if meant := get_close_matches(clip(name).lower(), optional, 1, _MISSPELLING_SIMILARITY):
        message = f"{quoted(name)} is not one of its attributes, but looks like a misspelling of {meant[0]}"
        remedy = f"write {meant[0]}, or give your own attributes a prefix, as in my.note"
        return Problem(Code.UNKNOWN_ATTRIBUTE, message, remedy, severity="unsupported")
    meant = get_close_matches(clip(name), [argument.name for argument in operator.attributes], 1)
    remedy = f"did you mean {meant[0]}?" if meant else "give your own attributes a prefix, as in my.note"
    message = f"{quoted(name)} is not one of its attributes, and is ignored"
    return Problem(Code.UNKNOWN_ATTRIBUTE, message, remedy, severity="warning")


def _fits(argument: Argument, value: Attribute) -> bool:
    if argument.kind == "enum":
        return isinstance(value, str) and value in argument.cases
    if argument.kind == "int":
        return _is_integer(value)
    if argument.kind == "ints":
        return isinstance(value, tuple) and all(map(_is_integer, value))
    return isinstance(value, _KINDS[argument.kind][1])


def _is_integer(value: Attribute) -> bool:
    return type(value) is int and value.bit_length() <= 64


def _description(argument: Argument) -> str:
    return f"one of {', '.join(argument.cases)}" if argument.kind == "enum" else _KINDS[argument.kind][0]


def range_warning(const: Operation) -> Problem | None:
    """Return a warning if an i4 constant holds -8. No other type has a code that TOSA excludes."""
    values = const.attributes["values"]
    assert isinstance(values, Constant)
    if values.type.element is not I4 or values.unavailable or _I4_MINUS_8 not in values.decode():
        return None
    message = "this holds -8, but the specification's range for i4 is -7 to 7"
    note = "Arm's serializer drops such data, and its model then computes with zeros"
    return Problem(Code.VALUE_RANGE, message, "quantise to that range", (note,), severity="warning")
