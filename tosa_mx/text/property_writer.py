"""Writes an operator's own attributes for the generic form, each with the type that MLIR declares."""

from tosa_mx.ir import Attribute, Operation
from tosa_mx.spec import Argument, find_operator
from tosa_mx.text.attribute_writer import attribute, word

_MLIR_NAMES = {("tosa.variable", "name"): "sym_name"}
_MLIR_ENUMS = {"nan_propagation_mode_t": "nan_mode"}  # The others only lack the specification's `_t`.


def properties(operation: Operation) -> str:
    """Return ` <{...}>`, or nothing if the operation has no attribute that differs from its default.

    Defaults are left out so that a tool that is older than an attribute can still read the operator.
    """
    operator = find_operator(operation.name)
    arguments = {argument.name: argument for argument in operator.attributes} if operator else {}
    entries = [
        f"{word(_MLIR_NAMES.get((operation.name, name), name))} = {_typed(arguments.get(name), value)}"
        for name, value in operation.attributes.items()
        if name not in arguments or value != arguments[name].default
    ]
    return f" <{{{', '.join(entries)}}}>" if entries else ""


def _typed(argument: Argument | None, value: Attribute) -> str:
    match argument, value:
        case Argument(kind="int"), int():
            return f"{value} : i32"
        case Argument(kind="enum", enum=str(enum)), str():
            return f"#tosa.{_MLIR_ENUMS.get(enum, enum.removesuffix('_t'))}<{word(value)}>"
        case Argument(name="var_shape"), tuple():
            return f"dense<{attribute(value) if value else ''}> : tensor<{len(value)}xindex>"
        case Argument(kind="ints", name=name), tuple():
            numbers = f": {', '.join(map(attribute, value))}" if value else ""
            return f"array<{'i32' if name == 'perms' else 'i64'}{numbers}>"
    return attribute(value)
