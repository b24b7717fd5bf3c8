"""Models of a single operator."""

import re

import numpy as np

import tosa_mx


def mx(value_type):
    return f"!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:{value_type}>"


def typed(array, element):
    """An operand, from an array or a BlockScaled."""
    return "x".join([*map(str, array.shape), element]), array


def model_text(operator, operands, result_types, attributes=""):
    """An operand is a type and elements: `2x3xf32` is an input, `const 1xi32` and `shape` are constants."""
    arguments, lines, types = [], [], []
    for index, (type_, data) in enumerate(operands):
        if type_ == "shape":
            types.append(f"!tosa.shape<{len(data)}>")
            values = f"dense<{list(map(int, data)) or ''}> : tensor<{len(data)}xindex>"
            lines.append(f"%x{index} = tosa.const_shape values({values}) : () -> {types[-1]}")
        elif type_.startswith("const "):
            types.append(f"tensor<{type_.removeprefix('const ')}>")
            lines.append(f"%x{index} = tosa.const values(dense<{data}> : {types[-1]}) : () -> {types[-1]}")
        else:
            types.append(f"tensor<{type_}>")
            arguments.append(f"%x{index}: {types[-1]}")
    results = ", ".join(f"%y{index}" for index in range(len(result_types)))
    outputs = ", ".join(f"tensor<{type_}>" for type_ in result_types)
    uses = ", ".join(f"%x{index}" for index in range(len(operands)))
    signature = f"({', '.join(types)}) -> ({outputs})"
    lines.append(f'{results} = "tosa.{operator}"({uses}) {{{attributes}}} : {signature}')
    lines.append(f"return {results} : {outputs}")
    return "\n".join([f"func.func @main({', '.join(arguments)}) -> ({outputs}) {{", *lines, "}"])


def run_operator(operator, operands, result_types, attributes="", **options):
    """The results, in a list. Flat lists of elements take the shape of their type."""
    inputs = {
        f"x{index}": np.reshape(data, shape_of(type_)) if isinstance(data, list) else data
        for index, (type_, data) in enumerate(operands)
        if not type_.startswith(("shape", "const"))
    }
    model = tosa_mx.parse(model_text(operator, operands, result_types, attributes))
    return list(tosa_mx.run(model, inputs, **options).values())


def shape_of(type_):
    return tuple(map(int, re.findall(r"\d+", re.match(r"(\d+x)*", type_).group())))
