"""Converts an operator's attributes from any generation's syntax to the forms in ir/attributes.py."""

from functools import cache

from tosa_mx.formats import BOOL, I32, IntFormat
from tosa_mx.ir import Attribute, Attributes, Constant, DenseArray, Scalar, Symbol
from tosa_mx.spec import Argument, find_operator
from tosa_mx.text.attribute_rules import EnumCase
from tosa_mx.text.problems import TextCode, problem_at

_MAX_SHAPE_ENTRIES = 1000
_SPECIFICATION_NAMES = {("tosa.variable", "sym_name"): "name"}
_CALLEE = Argument("callee", "string")

# The number of operands that each operator had before TOSA 1.0, when the others were attributes.
_OLD_OPERAND_COUNTS = {
    **dict.fromkeys(("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"), 3),
    **dict.fromkeys(("matmul", "mul", "pad", "transpose"), 2),
    **dict.fromkeys(("avg_pool2d", "negate", "rescale", "reshape", "resize", "slice", "tile"), 1),
}
_OLD_ATTRIBUTES = {
    "const": ("value", "values"),
    "const_shape": ("value", "values"),
    "clamp": ("min_fp", "min_val"),
}
_OLD_OPERATORS = {
    "fully_connected": "conv2d",
    "div": "intdiv",
    "int_div": "intdiv",
    "reduce_prod": "reduce_product",
}


def sort_attributes(name: str, written: Attributes) -> tuple[Attributes, Attributes]:
    """Return the attributes that the operator's signature declares, and the others as annotations."""
    arguments, defaults = _signature(name)
    attributes, annotations = dict(defaults), {}
    for key, value in written.items():
        if argument := arguments.get(_SPECIFICATION_NAMES.get((name, key), key)):
            attributes[argument.name] = _canonical(argument, value)
        else:
            annotations[key] = value
    return attributes, annotations


def refuse_old_syntax(name: str, operand_count: int, written: Attributes, offset: int) -> None:
    dialect, _, short = name.partition(".")
    if dialect != "tosa":
        return
    if short in _OLD_OPERATORS:
        change = f"it is now tosa.{_OLD_OPERATORS[short]}"
    elif short in _OLD_ATTRIBUTES and _OLD_ATTRIBUTES[short][0] in written:
        old, new = _OLD_ATTRIBUTES[short]
        if new in written:
            return
        change = f"the attribute {old} is now {new}"
    elif _OLD_OPERAND_COUNTS.get(short) == operand_count and (operator := find_operator(name)):
        change = f"its operands are now {', '.join(argument.name for argument in operator.inputs)}"
    else:
        return
    message = f"{name} is in pre-1.0 syntax (LLVM 20 or older); {change}"
    remedy = "export the model again with tools built on LLVM 21 or later"
    raise problem_at(offset, TextCode.OLD_SYNTAX, message, remedy)


@cache
def _signature(name: str) -> tuple[dict[str, Argument], Attributes]:
    operator = find_operator(name)
    arguments = operator.attributes if operator else (_CALLEE,) if name == "func.call" else ()
    declared = {argument.name: argument for argument in arguments if argument.kind != "region"}
    return declared, operator.defaults if operator else {}


def _canonical(argument: Argument, value: Attribute) -> Attribute:
    match argument.kind, value:
        case "int", Scalar(format) if format is I32:
            return int(value.value)
        case "bool", Scalar(format, code) if format is BOOL:
            return bool(code)
        case "ints", DenseArray(IntFormat(), values):
            return tuple(int(scalar.value) for scalar in values)
        case "ints", Constant(type=type_, unavailable=None) if (type_.size or 0) <= _MAX_SHAPE_ENTRIES:
            return tuple(map(int, value.values)) if isinstance(value.format, IntFormat) else value
        case "enum", EnumCase(case=case):
            return case
        case "string", Symbol(name):
            return name
    return value
