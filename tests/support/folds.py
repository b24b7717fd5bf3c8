"""Pairs of models that a careless compiler might take to be the same.

Each body is a list of steps, `name = operator operands {attributes} : element`, separated by semicolons.
The last step is the result. A step without an element has that of the first input. Before an element, `#x`
stands for the shape under test, and `REDUCEDx` for that shape with its last axis reduced.
"""

import re

from support.one_operator import mx

FP8, FP4 = mx("f8E4M3FN"), mx("f4E2M1FN")
IGNORE = "nan_mode = #tosa.nan_mode<IGNORE>"


def clamp(low, high):
    return f"{{min_val = {low} : f32, max_val = {high} : f32}}"


def casts(*elements):
    return "; ".join(f"c{at + 1} = cast {f'c{at}' if at else 'x'} : {to}" for at, to in enumerate(elements))


SAME = "r = identity x"
MUL = "s = const 0 : 1xi8"

# For each fold: the elements of the inputs x and y, the model before it, and the model after it.
WRONG = {
    "x + 0": ("f32", "k = const 0.0; r = add x k", SAME),
    "x * 0": ("f32", f"{MUL}; k = const 0.0; r = mul x k s", "r = const 0.0 : #xf32"),
    "x - x": ("f32", "r = sub x x", "r = const 0.0 : #xf32"),
    "x == x": ("f16", "r = equal x x : i1", "r = const true : #xi1"),
    "0 - x": ("f32", "k = const 0.0; r = sub k x", "z = const 0.0 : 1xf32; r = negate x z z"),
    "x + y - y": ("f32 f32", "a = add x y; r = sub a y", SAME),
    "x * 2 / 2": ("f32", f"{MUL}; k = const 2.0; h = const 0.5; a = mul x k s; r = mul a h s", SAME),
    "x / 2 * 2": ("bf16", f"{MUL}; k = const 2.0; h = const 0.5; a = mul x h s; r = mul a k s", SAME),
    "max with -Inf, ignoring NaN": ("f32", f"k = const 0xFF800000; r = maximum x k {{{IGNORE}}}", SAME),
    "max with the lowest": ("f16", "k = const -65504.0; r = maximum x k", SAME),
    "select as max": ("f32 f32", "c = greater x y : i1; r = select c x y", "r = maximum x y"),
    "the NaN mode of min": ("f32 f32", f"r = minimum x y {{{IGNORE}}}", "r = minimum x y"),
    "not greater": ("f32 f32", "c = greater x y : i1; r = logical_not c : i1", "r = greater_equal y x : i1"),
    "greater or equal": ("f32 f32", "r = greater x y : i1", "r = greater_equal x y : i1"),
    "select of equals": ("f32 f32", "c = equal x y : i1; r = select c y x", SAME),
    "a threshold": (
        "f32",
        "k = const 0.3; r = greater x k : i1",
        "k = const 0.3; r = greater_equal x k : i1",
    ),
    "a splat threshold": ("f32", "k = const 0.3 : #xf32; r = equal x k : i1", "r = const false : #xi1"),
    "one token": ("i32", "k = const 50256; r = equal x k : i1", "r = const false : #xi1"),
    "merged clamps": (
        "f32",
        f"a = clamp x {clamp(-50.0, 60.0)}; r = clamp a {clamp(-70.0, 80.0)}",
        f"r = clamp x {clamp(-50.0, 80.0)}",
    ),
    "a clamp to the finite": ("f32", f"r = clamp x {clamp('0xFF7FFFFF', '0x7F7FFFFF')}", SAME),
    "f16 through bf16's range": ("bf16", casts("f32", "f16", "f32", "bf16"), SAME),
    "rounding twice": ("f32", casts("f16", "f8E5M2"), casts("f8E5M2")),
    "i32 through i16": ("i32", casts("i16", "i32"), SAME),
    "i32 through f32": ("i32", casts("f32", "i32"), SAME),
    "saturating in two steps": ("f32", casts("i32", "i8"), casts("i8")),
    "rounding half up": ("f32", casts("i16"), "k = const 0.5; a = add x k; f = floor a; r = cast f : i16"),
    "rounding twice to an integer": ("f32", casts("f16", "i8", "i1"), casts("i8", "i1")),
    "a mask": ("i32", casts("f32"), casts("i1", "i32", "f32")),
    "shifting there and back": (
        "i32",
        "k = const 4; a = logical_left_shift x k; r = arithmetic_right_shift a k {round = false}",
        SAME,
    ),
    "a rounding shift": (
        "i32",
        "k = const 12; r = arithmetic_right_shift x k {round = true}",
        "k = const 12; a = arithmetic_right_shift x k {round = false}; h = const 2048; b = greater x h : i1; "
        "n = const -2048; c = greater n x : i1; d = logical_or b c : i1; z = const 0; r = select d a z",
    ),
    "intdiv as a shift": (
        "i32",
        "k = const 4; r = intdiv x k",
        "k = const 2; r = arithmetic_right_shift x k {round = false}",
    ),
    "a positive divisor": ("i32 i32", "r = intdiv x y", "k = const 1; a = maximum y k; r = intdiv x a"),
    "reciprocal twice": ("f32", "a = reciprocal x; r = reciprocal a", SAME),
    "a limit on exp": ("f32", "a = exp x; k = const 1.0e9; r = minimum a k", "r = exp x"),
    "a dropped epsilon": (
        "f32",
        "a = abs x; k = const 1.0e-12; b = add a k; r = rsqrt b",
        "a = abs x; r = rsqrt a",
    ),
    "sum as max after log": (
        "f32",
        "a = log x; r = reduce_sum a {axis = LAST : i32} : REDUCEDxf32",
        "a = log x; r = reduce_max a {axis = LAST : i32} : REDUCEDxf32",
    ),
    "a max that starts at zero": (
        "f32",
        "r = reduce_max x {axis = LAST : i32} : REDUCEDxf32",
        "k = const 0.0; a = maximum x k; r = reduce_max a {axis = LAST : i32} : REDUCEDxf32",
    ),
    "a max that starts at the lowest": (
        "f32",
        "r = reduce_max x {axis = LAST : i32} : REDUCEDxf32",
        "k = const 0xFF7FFFFF; a = maximum x k; r = reduce_max a {axis = LAST : i32} : REDUCEDxf32",
    ),
    "all is false": (
        "i1",
        "r = reduce_all x {axis = LAST : i32} : REDUCEDxi1",
        "r = const false : REDUCEDxi1",
    ),
    "any is true": ("i1", "r = reduce_any x {axis = LAST : i32} : REDUCEDxi1", "r = const true : REDUCEDxi1"),
    "fp8 blocks through bf16": (FP8, casts("bf16", FP8), SAME),
    "fp4 blocks through f32": (FP4, casts("f32", FP4), SAME),
    "blocks through f16": (FP4, casts("f16", "f32"), casts("f32")),
}


def model_text(inputs, body, shape):
    """Return the model that has these inputs and steps, on tensors of this shape."""
    elements = inputs.split()

    def tensor(sizes, element):
        return f"tensor<{'x'.join([*map(str, sizes), element])}>"

    types = {name: tensor(shape, element) for name, element in zip("xy", elements, strict=False)}
    arguments = ", ".join(f"%{name}: {type_}" for name, type_ in types.items())
    lines = []
    for step in body.replace("LAST", str(len(shape) - 1)).split("; "):
        name, operator, operands, attributes, element = re.fullmatch(
            r"(\w+) = (\w+) ([^{:]*?) ?(\{.*\})?(?: : (\S+))?", step
        ).groups("")
        prefix, element = re.fullmatch(r"(#x|1x|REDUCEDx|)(.*)", element or elements[0]).groups()
        plain = [1] * len(shape) if operator == "const" else shape
        sizes = {"#x": shape, "1x": [1], "REDUCEDx": [*shape[:-1], 1], "": plain}[prefix]
        types[name] = tensor(sizes, element)
        if operator == "const":
            operands, attributes = "", f"{{values = dense<{operands}> : {types[name]}}}"
        uses = ", ".join(f"%{each}" for each in operands.split())
        signature = f"({', '.join(types[each] for each in operands.split())}) -> {types[name]}"
        lines.append(f'%{name} = "tosa.{operator}"({uses}) {attributes} : {signature}')
    return "\n".join(
        [f"func.func @main({arguments}) -> {types[name]} {{", *lines, f"return %{name} : {types[name]}", "}"]
    )
