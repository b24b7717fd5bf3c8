"""A model that passes `check` either runs or stops with one of our errors.

Each model is one operator, built from its signature with every dimension left open. So `check` has little to
refuse, and operands that are nearly right get as far as they can.
"""

import warnings
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tosa_mx
from support.operator_models import every_row
from tosa_mx.formats import BOOL, F8E8M0FNU, FORMATS, I16, I32, INDEX, MX, BlockFormat
from tosa_mx.interpreter import Settings, execute
from tosa_mx.ir.attributes import Constant, Scalar
from tosa_mx.ir.graph import Function, Operation, Port, Region, Value
from tosa_mx.ir.model import Model, entry_function
from tosa_mx.ir.types import ShapeType, TensorType
from tosa_mx.numerics.tensor import Tensor
from tosa_mx.spec.operators import operator, operator_names
from tosa_mx.support.diagnostics import Source

WITHOUT_PLAIN_OPERANDS = ("custom", "yield", "cond_if", "while_loop", "variable", "const")
OPERATORS = [name for name in operator_names() if not name[5:].startswith(WITHOUT_PLAIN_OPERANDS)]
EXTREMES = (-(2**63), -(2**31), -2, -1, 0, 31, 33, 2**31 - 1, 2**62, 2**63 - 1)
USUALLY_ZERO = ("pad", "padding", "axis", "start", "offset", "border", "zp", "indices", "shift")
# What the signatures leave to prose.
SHAPES = {"A": "[N,C,C]", "B": "[N,C,C]", "values": "[N,K,C]", "multiplier": "[1]", "shift": "[1]"}


class Builder:
    def __init__(self, name, random):
        self.operator, self.random = operator(name), random
        row = random.choice(self.operator.rows).types if self.operator.rows else ()
        self.elements = dict(zip(self.operator.type_variables, row, strict=True))
        self.in_blocks = F8E8M0FNU in row or any(isinstance(each, BlockFormat) for each in row)
        self.rank = random.choice([0, 1, 1, 2, 2, 3])
        self.sizes = {"TABLE_SIZE": int(self.elements.get("TABLE_SIZE", 0)), "BC": 1}
        self.attributes = {each.name: self.attribute(each) for each in self.operator.attributes}
        self.elements["mul_t"] = I32 if self.attributes.get("scale32") else I16
        self.prelude, self.inputs, self.operands = [], {}, []
        for argument in self.operator.inputs:
            for element in self.elements_of(argument):
                (self.add_shape if argument.kind.startswith("shape") else self.add_tensor)(argument, element)

    def slips(self):
        return self.random.random() < 0.03

    def integer(self, name):
        if self.slips():
            return self.random.choice(EXTREMES)
        if name == "shift" and self.operator.name != "tosa.mul":
            return 40
        return int(not name.endswith(USUALLY_ZERO)) + (self.random.random() < 0.2)

    def integers(self, argument):
        length = (argument.shape or "")[1:-1]
        length = int(length) if length.isdigit() else self.rank * (1 + (argument.name == "padding"))
        return [self.integer(argument.name) for _ in range(length)]

    def attribute(self, argument):
        match argument.kind:
            case "int":
                return self.integer(argument.name)
            case "ints" if argument.name == "perms":
                return tuple(self.random.sample(range(self.rank), self.rank))
            case "ints":
                return tuple(self.integers(argument))
            case "bool":
                return self.random.random() < 0.3
            case "enum":
                return self.random.choice(list(argument.cases))
            case "type":
                return self.elements["acc_t"]
        element = self.elements["in_out_t"]
        return Scalar(element, self.random.getrandbits(element.bits))

    def elements_of(self, argument):
        """One for each value that the argument stands for."""
        element = self.elements.get(argument.element) or FORMATS.get(argument.element, I32)
        if argument.kind == "tensors" and "scale_t" in self.elements:
            return [element, F8E8M0FNU] if self.in_blocks else [element]
        return [element] * (self.random.randint(1, 2) if argument.kind in ("tensors", "shapes") else 1)

    def shape(self, argument):
        written = SHAPES.get(argument.name, argument.shape or "")
        if written.startswith("["):
            names = written[1:-1].replace("/block_size", "").split(",")
        else:
            names = [f"axis{at}" for at in range(self.rank + self.slips())]
        for name in names:
            usual = self.random.randint(1, 3) * (32 if self.in_blocks and name is names[-1] else 1)
            self.sizes.setdefault(name, int(name) if name.isdigit() else usual)
        return tuple(self.random.randrange(4) if self.slips() else self.sizes[name] for name in names)

    def add_operand(self, type_):
        self.operands.append(Value(f"x{len(self.operands)}", type_))
        return self.operands[-1]

    def add_constant(self, name, type_, data, format_):
        values = Constant(TensorType(data.shape, format_), data.tobytes)
        self.prelude.append(Operation(name, (), (self.add_operand(type_),), {"values": values}))

    def add_shape(self, argument, _):
        entries = self.integers(argument)
        if argument.name.endswith("shape") and entries:
            entries[-1] = int(
                next(iter(self.inputs.values())).data.size // max(1, np.prod(entries[:-1], dtype=float))
            )
        if argument.name == "size" and self.in_blocks and entries:
            entries[-1] = 32
        self.add_constant("tosa.const_shape", ShapeType(len(entries)), np.array(entries, "<i8"), INDEX)

    def add_tensor(self, argument, element):
        format_, shape = getattr(element, "value", element), self.shape(argument)
        in_blocks = (*shape[:-1], shape[-1] // 32) if shape else ()
        data = self.noise(
            format_, in_blocks if element is F8E8M0FNU and self.operator.name != "tosa.dim" else shape
        )
        if argument.shape == "[1]" or argument.name in ("indices", "shift"):
            data = np.full(shape, self.integer(argument.name), np.int64).astype(format_.storage)
        if argument.constant_under and not argument.variable_under:
            return self.add_constant("tosa.const", TensorType(shape, element), data, format_)
        scales = None if element is format_ else self.noise(F8E8M0FNU, in_blocks)
        declared = shape if argument.shape == "[1]" else (None,) * len(shape)
        value = Value(f"input{len(self.inputs)}", TensorType(declared, element))
        self.inputs[value] = Tensor(format_ if scales is None else MX[format_], data, scales)
        if self.random.random() < 0.85:
            return self.operands.append(value)
        unranked = self.add_operand(TensorType(None, element))
        return self.prelude.append(Operation("tosa.identity", (value,), (unranked,)))

    def noise(self, format_, shape):
        dtype = np.dtype(np.uint8 if format_ is BOOL else format_.storage)
        bits = np.frombuffer(self.random.randbytes(int(np.prod(shape)) * dtype.itemsize), dtype)
        if dtype.kind != "f":  # small numbers half the time, so that not every sum overflows
            bits = bits >> 8 * dtype.itemsize - format_.bits & self.random.choice([3, ~dtype.type(0)])
        return bits.view(format_.storage).reshape(shape)

    def result_type(self, argument, element):
        if argument.kind == "shape":
            return ShapeType(self.random.choice([1, self.rank]))
        return TensorType((None,) * self.rank if self.random.random() < 0.2 else None, element)

    def model(self):
        types = [
            self.result_type(each, element)
            for each in self.operator.outputs
            for element in self.elements_of(each)
        ]
        results = tuple(Value(f"y{index}", type_) for index, type_ in enumerate(types))
        operation = Operation(self.operator.name, tuple(self.operands), results, self.attributes)
        body = Region(tuple(self.inputs), (*self.prelude, operation, Operation("func.return", (), ())))
        ports = tuple(Port(value.type) for value in self.inputs)
        return Model(Source("random"), (Function("main", ports, (), body),))


def runs(name, seed):
    with np.errstate(over="ignore"):
        builder = Builder(name, Random(seed))
    model = builder.model()
    if not tosa_mx.check(model).ok:
        return False
    try:
        with warnings.catch_warnings(category=tosa_mx.RoundingWarning, action="ignore"):
            results = execute(
                model,
                model.functions[0],
                list(builder.inputs.values()),
                Settings(max_tensor_bytes=10**6),
                keep_intermediates=True,
            )
    except tosa_mx.Error:
        return False
    for result in results.values():
        assert isinstance(result.data, np.ndarray) and result.data.dtype == result.format.storage
        assert result.data.size or result.format is INDEX
        assert result.scales is None or result.scales.shape == result.data[..., ::32].shape
    return True


@pytest.mark.parametrize("name", OPERATORS)
def test_random_models_reach_the_kernel(name):
    assert any(runs(name, seed) for seed in range(300))


@settings(max_examples=1000)
@given(st.sampled_from(OPERATORS), st.integers(0, 2**32))
def test_checked_model_never_crashes(name, seed):
    runs(name, seed)


@pytest.mark.slow
def test_every_type_row_runs():
    for text in map(str, every_row()):
        model = tosa_mx.parse(text)
        function = entry_function(model)
        try:
            results = execute(model, function, [ones(port.type) for port in function.inputs])
        except tosa_mx.Error as error:
            assert [each.code for each in error.diagnostics] == ["require"], text
        else:
            assert [each.type for each in results.values()] == [port.type for port in function.outputs], text


def ones(type_):
    format_ = getattr(type_.element, "value", type_.element)
    data = np.ones(type_.shape, format_.storage)
    return Tensor(type_.element, data, None if format_ is type_.element else data[..., ::32])
