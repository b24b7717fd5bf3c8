"""Graphs, and devices with known faults, for the tests of `compare --device`."""

from dataclasses import replace

import numpy as np

import tosa_mx


def chain(operators, element="f32", size="8"):
    """A model in which `v0`, `v1` and so on each apply one unary operator to the value before."""
    type_ = f"tensor<{size}x{element}>"
    lines = [
        f"%v{at} = tosa.{name} {f'%v{at - 1}' if at else '%x'} : ({type_}) -> {type_}"
        for at, name in enumerate(operators)
    ]
    body = "\n".join([*lines, f"return %v{len(lines) - 1} : {type_}"])
    return tosa_mx.parse(f"func.func @main(%x: {type_}) -> {type_} {{\n{body}\n}}")


def operators_in(model):
    operations = model.functions[0].body.operations[:-1]
    return [each.name.removeprefix("tosa.") for each in operations if "const" not in each.name]


class Miscompiler:
    """Runs each model after replacing some of its operators, as a faulty compiler would.

    `replacement` gets an operator's name, the name of the one that computes its operand, and whether that
    operand is an output. It returns another name, or None.
    """

    def __init__(self, replacement=lambda name, before, is_exposed: None):
        self.replacement, self.models = replacement, []

    def __call__(self, model, arrays):
        self.models.append(model)
        main, *others = model.functions
        returned = {value.name for value in main.body.operations[-1].operands}
        writers, operations = {}, []
        for operation in main.body.operations:
            name = operation.name.removeprefix("tosa.")
            operand = operation.operands[0].name if operation.operands else None
            other = self.replacement(name, writers.get(operand), operand in returned)
            operations.append(replace(operation, name=f"tosa.{other}") if other else operation)
            writers |= {value.name: name for value in operation.results}
        main = replace(main, body=replace(main.body, operations=tuple(operations)))
        return list(tosa_mx.run(replace(model, functions=(main, *others)), arrays).values())


X = np.linspace(0.3, 2.7, 8, dtype=np.float32)
