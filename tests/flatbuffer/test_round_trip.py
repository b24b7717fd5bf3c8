"""Writing and then reading keeps the IR, for random models of every operator. They need not be valid."""

import math
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from support.models import outline
from tosa_mx import formats
from tosa_mx.flatbuffer import read_flatbuffer, write_flatbuffer
from tosa_mx.flatbuffer.schema import FORMAT_OF_DTYPE, VERSION_ANNOTATION
from tosa_mx.ir.attributes import Constant, DenseArray, OpaqueAttribute, Scalar, Symbol, TargetEnvironment
from tosa_mx.ir.graph import TENSOR_NAME, Function, Operation, Port, Region, Value
from tosa_mx.ir.model import Model
from tosa_mx.ir.types import ShapeType, TensorType
from tosa_mx.model_files import parse
from tosa_mx.spec.operators import operator, operator_names
from tosa_mx.support.diagnostics import Source
from tosa_mx.text import write_text

OPERATORS = [name for name in operator_names() if "variable" not in name and operator(name).group != "mlir"]
OFTEN = ["tosa.const"] * 40 + ["tosa.cond_if", "tosa.while_loop", "tosa.clamp", "tosa.custom"] * 5

number_formats = st.sampled_from(list(FORMAT_OF_DTYPE.values()))
elements = number_formats | st.sampled_from(list(formats.MX.values()))
shapes = st.none() | st.lists(st.none() | st.integers(0, 2**31 - 1), max_size=3).map(tuple)
tensor_types = st.builds(TensorType, shapes, elements)
int32 = st.integers(-(2**31), 2**31 - 1)
strings = st.text(max_size=6) | st.binary(max_size=4).map(lambda data: data.decode(errors="surrogateescape"))
odd_names = strings | st.sampled_from(["0", "0a", "a", "a#1", "a b", "a_b", "_", "-", "out0"])


def scalars(format):
    return st.integers(0, 2**format.bits - 1).map(lambda code: Scalar(format, code))


@st.composite
def constants(draw, element=None, shape=None):
    element = element or draw(elements)
    format = getattr(element, "value", element)
    shape = shape or tuple(draw(st.lists(st.sampled_from([0, 1, 2, 3, 3, 9]), max_size=2)))
    shape += () if format is element else (32,)
    random, count = draw(st.randoms(use_true_random=True)), math.prod(shape)
    # Setting every bit of an exponent makes NaNs and infinities common.
    exponent = (1 << getattr(format, "exponent_bits", 0)) - 1 << format.fraction_bits
    codes = [random.getrandbits(format.bits) | random.choice([0, 0, exponent]) for _ in range(count)]
    data = b"".join(
        code.to_bytes(format.code_bytes, "little") for code in codes[: random.choice([1, count, count])]
    )
    scales = bytes(random.choice([0, 254, 255, random.randrange(256)]) for _ in range(count // 32))
    return Constant(TensorType(shape, element), lambda: data, None if format is element else scales)


def annotations():
    words = st.lists(st.sampled_from(["pro_fp", "bf16"])).map(tuple)
    leaves = st.one_of(
        st.booleans(),
        st.integers(-(2**63), 2**63 - 1),
        strings,
        st.sampled_from([formats.F64, formats.F32, formats.BF16, formats.I8, formats.UI8]).flatmap(scalars),
        st.lists(scalars(formats.F32), max_size=2).map(lambda items: DenseArray(formats.F32, tuple(items))),
        st.builds(Symbol, strings.filter(bool)),
        st.sampled_from(["unit", '#my.thing<"a", [1]>']).map(OpaqueAttribute),
        st.builds(TargetEnvironment, st.just("1.0"), st.sampled_from(["8k", "none"]), words, words),
        tensor_types,
        constants(),
    )
    keys = strings.map("my.".__add__)
    nested = leaves | st.lists(leaves, max_size=2).map(tuple) | st.dictionaries(keys, leaves, max_size=2)
    return st.dictionaries(keys, nested, max_size=2)


class Drawer:
    def __init__(self, draw, annotations):
        self.draw, self.annotations, self.names = draw, annotations, set()

    def value(self, type_):
        name = self.draw(odd_names)
        while name in self.names:
            name += "'"
        self.names.add(name)
        return Value(name, type_)

    def region(self, types, terminator, depth):
        arguments = tuple(map(self.value, types))
        values, operations = list(arguments), []
        for _ in range(self.draw(st.integers(0, 4 - depth * 2)) if values else 0):
            operations.append(self.operation(values, depth))
            values += operations[-1].results
        results = self.draw(st.lists(st.sampled_from(values), max_size=2, unique=True)) if values else ()
        return Region(arguments, (*operations, Operation(terminator, tuple(results), ())))

    def operation(self, values, depth):
        draw, signature = self.draw, operator(self.draw(st.sampled_from(OFTEN + OPERATORS)))
        operands = [draw(st.sampled_from(values)) for _ in range(self.count(signature.inputs))]
        types = [draw(tensor_types) for _ in range(self.count(signature.outputs))]
        attributes, regions = {}, []
        for argument in signature.attributes:
            if argument.kind == "region":
                carried = [value.type for value in operands[signature.name == "tosa.cond_if" :]]
                regions.append(self.region(carried, "tosa.yield", depth + 1))
            elif argument.kind == "scalar":
                format = getattr(operands[0].type, "element", None)
                if format not in FORMAT_OF_DTYPE.values() or format in (formats.BOOL, formats.MXINT8):
                    return Operation("tosa.identity", tuple(operands), tuple(map(self.value, types)))
                attributes[argument.name] = draw(scalars(format))
            else:
                attributes[argument.name] = draw(self.attribute(signature.name, argument))
        if constant := attributes.get("values"):
            types = [ShapeType(constant.type.size) if "shape" in signature.name else constant.type]
        results = tuple(map(self.value, types))
        location = draw(st.sampled_from([None, "a.py:3:4", "layer 1", '{"é": 1}', "fc at a.py:1:2"]))
        extra = draw(self.annotations)
        return Operation(
            signature.name, tuple(operands), results, attributes, tuple(regions), extra, None, location
        )

    def count(self, arguments):
        return sum(self.draw(st.integers(0, 2)) if each.kind.endswith("s") else 1 for each in arguments)

    @staticmethod
    def attribute(name, argument):
        if argument.kind == "enum":
            return st.sampled_from(list(argument.cases))
        return {
            "int": int32,
            "ints": st.lists(int32, max_size=4).map(tuple),
            "bool": st.booleans(),
            "string": strings,
            "type": number_formats,
            "constant": constants(formats.INDEX, (3,)) if name == "tosa.const_shape" else constants(),
        }[argument.kind]


@st.composite
def models(draw, annotations):
    types = draw(st.lists(tensor_types, min_size=1, max_size=2))
    body = Drawer(draw, annotations).region(types, "func.return", 0)

    def ports(values):
        return tuple(Port(each.type, {TENSOR_NAME: f"<{each.name}>", **draw(annotations)}) for each in values)

    function = Function("main", ports(body.arguments), ports(body.operations[-1].operands), body)
    return Model(Source("drawn"), (function,), annotations=draw(annotations))


@settings(max_examples=100)
@given(models(st.just({}) | annotations()), strings.filter(bool))
def test_printing_then_parsing_keeps_the_ir(model, name):
    model = replace(model, name=name, functions=(replace(model.functions[0], name=name, private=True),))
    text = write_text(model)
    assert outline(parse(text)) == outline(model)
    assert write_text(parse(text)) == text


@settings(max_examples=100)
@given(models(st.just({})))
def test_a_flatbuffer_keeps_the_ir(model):
    data = write_flatbuffer(model)
    again = read_flatbuffer(data, "drawn.tosa")
    assert outline(again, ignore=[VERSION_ANNOTATION]) == outline(model)
    assert write_flatbuffer(again) == data
