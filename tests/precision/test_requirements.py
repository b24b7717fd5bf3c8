"""Each operator's bound, at the last value inside it and the first outside. The bounds here are worked out
from the specification's text, one number at a time; tests/comparing/test_arm.py asks `tosa_verify`."""

import math
from functools import partial
from itertools import product

import numpy as np
import pytest

import tosa_mx
from tosa_mx.formats import F4E2M1FN, F32, MX
from tosa_mx.interpreter import unrounded
from tosa_mx.numerics import Tensor
from tosa_mx.precision import allowances, is_determined

E32, E16 = 2.0**-23, 2.0**-10


def model(operator, operands, result, attributes=""):
    elements = {"float32": "f32", "float16": "f16", "int8": "i8", "int32": "i32", "bool": "i1"}
    *types, out = (
        f"tensor<{''.join(f'{size}x' for size in each.shape)}{elements[each.dtype.name]}>"
        for each in (*operands, result)
    )
    names = [f"%a{index}" for index in range(len(types))]
    arguments = ", ".join(map(": ".join, zip(names, types, strict=True)))
    return tosa_mx.parse(f"""func.func @main({arguments}) -> {out} {{
      %r = "tosa.{operator}"({", ".join(names)}) {{{attributes}}} : ({", ".join(types)}) -> {out}
      return %r : {out} }}""")


def conforms(operator, operands, result, attributes=""):
    report = tosa_mx.compare(model(operator, operands, result, attributes), {"out0": result}, operands)
    return report.values[0].conforms


def pow_bound(x, y):
    exponent = y * math.log(x)
    mul_error = E32 * max(5.5 * abs(exponent), 0.55 * abs(y))
    return x**y * (math.expm1(mul_error) + E32 * (3 + 2 * abs(exponent + mul_error)))


def f32(*arrays):
    return [np.float32(each) for each in arrays]


def f16(*arrays):
    return [np.float16(each) for each in arrays]


AXIS = "axis = 0 : i32"
CONV = "pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>, acc_type = f32"
IMAGE = f32([[[[1, -2], [0, 0], [64, 0]]]], [[[[3, 4], [1, 1], [0, 0]]]], [0.5], [0], [0])
POOL = "kernel = array<i64: 1, 2>, stride = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, acc_type = f32"
BOUNDS = [
    ("add", f32([1], [2**-24]), "", 1 + 2**-24, E32 / 2),
    ("sub", f16([3], [2**-11]), "", 3 - 2**-11, E16),
    ("reciprocal", f32([3]), "", 1 / 3, E32 / 4),
    ("rsqrt", f32([2]), "", 2**-0.5, 2 * E32 / 2),
    ("erf", f32([1]), "", math.erf(1), 5 * E32 / 2),
    ("exp", f32([10]), "", math.exp(10), 23 * E32 * math.exp(10)),
    ("exp", f16([-2]), "", math.exp(-2), 5 * E16 * math.exp(-2)),
    ("log", f32([100]), "", math.log(100), 5 * E32 * math.log(100)),
    ("log", f32([1.03125]), "", math.log(1.03125), E32 / 2),
    ("sin", f32([3]), "", math.sin(3), 6 * 2**-11.5),
    ("cos", f16([2]), "", math.cos(2), 3 * 2**-5),
    ("sigmoid", f32([-4]), "", 1 / (1 + math.exp(4)), 10 * E32 / (1 + math.exp(4))),
    ("tanh", f32([1]), "", math.tanh(1), 20 * E32 * math.tanh(1)),
    ("tanh", f32([2**-10]), "", math.tanh(2**-10), E32 / 2),
    ("pow", f32([3], [2.5]), "", 3**2.5, pow_bound(3, 2.5)),
    ("reduce_product", f16([1.5] * 9), AXIS, 1.5**9, 1.5**9 * ((1 + E16 / 2) ** 9 - 1)),
    ("reduce_sum", f32([5, -4, 2]), AXIS, 3, 6 * 3 * 11 * E32 / 2),
    ("reduce_sum", f16([5, -4, 2]), AXIS, 3, 2 * 3 * 11 * E16 / 2),
    ("matmul", f32([[[1, -2]]], [[[3], [4]]], [0], [0]), "", -5, 6 * 2 * 11 * E32 / 2),
    ("conv2d", IMAGE, CONV + ", local_bound = true", -4.5, 6 * 7 * 11.5 * E32 / 2),
    ("conv2d", IMAGE, CONV, -4.5, 6 * 7 * (64 * 9 + 0.5) * E32 / 2),
    ("avg_pool2d", f32([[[[5], [-4]]]], [0], [0]), POOL, 0.5, 6 * 2 * 4.5 * E32 / 2),
    ("abs", f32([-3]), "", 3, 0),
]


@pytest.mark.parametrize("way", [-1, 1])
@pytest.mark.parametrize(("operator", "operands", "attributes", "reference", "bound"), BOUNDS)
def test_each_end_of_a_bound(operator, operands, attributes, reference, bound, way):
    dtype, end = operands[0].dtype.type, reference + way * bound
    inside = dtype(end)
    if (float(inside) - end) * way > 0:
        inside = np.nextafter(inside, dtype(-way * np.inf))
    outside = np.nextafter(inside, dtype(way * np.inf))
    results = (np.full([1] * operands[0].ndim, each) for each in (inside, outside))
    assert [conforms(operator, operands, each, attributes) for each in results] == [True, False]


TINY = 2.0**-127


@pytest.mark.parametrize(
    ("operator", "operands", "result", "verdict"),
    [
        ("reciprocal", [[TINY, TINY]], [np.inf, np.inf], True),
        ("reciprocal", [[TINY, TINY]], [np.inf, 1 / TINY], False),  # all are flushed, or none
        ("ceil", [[TINY]], [0], True),
        ("sub", [[3 * TINY], [2 * TINY]], [0], True),
        ("add", [[np.inf], [-np.inf]], [0], False),
        ("add", [[1], [1]], [np.nan], False),
        ("exp", [[100]], [np.inf], True),
        ("exp", [[100]], [3e38], False),
        ("exp", [[0]], [1 + E32], False),
        ("log", [[-1]], [-np.inf], False),
        ("reciprocal", [[-np.inf]], [0.0], False),
        ("maximum", [[0.0], [-0.0]], [-0.0], True),
        ("pow", [[0], [2]], [2.0**-100], False),
        ("pow", [[TINY], [-0.5]], [1], False),
    ],
)
def test_special_values(operator, operands, result, verdict):
    assert conforms(operator, f32(*operands), np.float32(result)) is verdict


def test_a_comparison_may_flush_its_operands():
    assert conforms("greater", f32([TINY], [0]), np.array([False]))
    assert not conforms("greater", f32([2 * TINY], [0]), np.array([False]))


@pytest.mark.parametrize(
    ("operator", "allowed"),
    [
        ("equal", [(1, 1, 1), (0, 0, 1)]),
        ("greater", [(0, 0, 0), (1, 0, 0)]),
        ("greater_equal", [(1, 1, 1), (1, 0, 1)]),
    ],
)
def test_a_comparison_may_put_negative_zero_below_zero(operator, allowed):
    operands = f32([0.0, -0.0, -0.0], [-0.0, 0.0, -0.0])
    passing = {each for each in product((0, 1), repeat=3) if conforms(operator, operands, np.bool_(each))}
    assert passing == set(allowed)


@pytest.mark.parametrize(
    ("operator", "values", "allowed"),
    [
        ("argmax", [-1, -0.0, 0.0, 0.0], [1, 2]),
        ("argmax", [-1, 0.0, -0.0, 0.0], [1]),
        ("argmin", [1, 0.0, -0.0, -0.0], [1, 2]),
        ("argmin", [1, 0.0, -0.0, -1], [3]),
    ],
)
def test_a_search_may_put_negative_zero_below_zero(operator, values, allowed):
    operands = f16([values])
    assert [n for n in range(4) if conforms(operator, operands, np.int32([n]), "axis = 1 : i32")] == allowed


@pytest.mark.parametrize(
    ("operator", "operands", "result", "determined"),
    [
        ("greater", [[0.0, 1], [-0.0, 2]], np.bool_([0, 0]), False),
        ("greater", [[TINY, 1], [0.0, 2]], np.bool_([1, 0]), False),
        ("greater", [[0.0, -0.0, TINY], [0.0, 2, 1]], np.bool_([0, 0, 0]), True),
        ("argmax", [[[-0.0, 0.0, -1]]], np.int32([0]), False),
        ("argmax", [[[-0.0, 0.0, 1]]], np.int32([2]), True),
        ("identity", [[TINY]], np.float32([TINY]), True),
    ],
)
def test_a_result_is_determined_unless_it_turns_on_how_zeros_are_read(operator, operands, result, determined):
    attributes = "axis = 1 : i32" if operator == "argmax" else ""
    operation = model(operator, f32(*operands), result, attributes).functions[0].body.operations[0]
    tensors = [Tensor(F32, each) for each in f32(*operands)]
    assert (
        is_determined(operation, tensors, [Tensor(operation.results[0].type.element, result)]) is determined
    )


@pytest.mark.parametrize("flushable", [True, False])
def test_a_block_cast_may_see_zeros_only_if_its_operand_may_have_been_flushed(flushable):
    operand, block = Tensor(F32, np.full(32, TINY, np.float32)), MX[F4E2M1FN]
    zeros, twos = (Tensor(block, np.full(32, code, np.uint8), np.uint8([0])) for code in (0, 4))
    operation = model("cast", [operand.data], operand.data).functions[0].body.operations[0]
    flushed, doubled = (
        allowances(operation, [operand], [], [each], None, flushable=[flushable])[0] for each in (zeros, twos)
    )
    assert flushed.violations.any() != flushable
    assert doubled.violations.all()


@pytest.mark.parametrize(
    ("operator", "given", "result", "is_free"),
    [
        ("tanh", 1e7, 0, True),  # the bound is 9.5
        ("tanh", 1e7, 1 - E32, False),
        ("cos", 3e9, 5, True),
        ("sin", math.pi, 1e-4, False),
        ("exp", 1000, 0, True),
        ("log", -1, np.nan, False),
    ],
)
def test_a_result_that_its_bound_cannot_vouch_for_is_not_accurate(operator, given, result, is_free):
    operand, actual = (Tensor(F32, np.float32([each])) for each in (given, result))
    operation = model(operator, [operand.data], actual.data).functions[0].body.operations[0]
    (allowance,) = allowances(operation, [operand], [], [actual], partial(unrounded, like=[actual]))
    assert not allowance.violations.any()
    assert (allowance.inaccuracy is not None) is is_free


def test_a_correct_long_sum_passes_although_it_breaks_the_limit_on_variance():
    terms = np.full(4096, 0.1, np.float32)
    assert conforms("reduce_sum", [terms], np.cumsum(terms)[-1:], AXIS)


@pytest.mark.parametrize(("mode", "allowed"), [("SINGLE_ROUND", [3]), ("INEXACT_ROUND", [2, 3])])
def test_only_an_inexact_rescale_may_round_a_tie_down(mode, allowed):
    operands = [np.int32([5]), np.int32([1 << 30]), np.int8([31]), np.int32([0]), np.int8([0])]
    flags = "scale32 = true, per_channel = false, input_unsigned = false, output_unsigned = false"
    attributes = f"{flags}, rounding_mode = #tosa.rounding_mode<{mode}>"
    assert [n for n in range(6) if conforms("rescale", operands, np.int8([n]), attributes)] == allowed


@pytest.mark.parametrize(("share", "verdict"), [(0.99, True), (1.01, False)])
def test_a_fourier_transform_is_bounded_term_by_term(share, verdict):
    x = np.random.default_rng(0).normal(size=(1, 8, 16)).astype(np.float32)
    result = "tensor<1x8x9xf32>"
    fft = tosa_mx.parse(f"""func.func @main(%x: tensor<1x8x16xf32>) -> ({result}, {result}) {{
      %r:2 = "tosa.rfft2d"(%x) {{local_bound = true}} : (tensor<1x8x16xf32>) -> ({result}, {result})
      return %r#0, %r#1 : {result}, {result} }}""")
    angles = 2 * np.pi * (3 * np.arange(8)[:, None] / 8 + 5 * np.arange(16) / 16)
    imaginary = np.fft.rfft2(x.astype(float)).imag
    imaginary[0, 3, 5] += share * 6 * x.size * np.abs(x * np.sin(angles)).sum() * E32 / 2
    assert tosa_mx.compare(fft, {"out1": imaginary.astype(np.float32)}, [x]).values[0].conforms is verdict
