"""Narrow numbers, tables and quick reductions give the bits and the failures of the specification's rules."""

from fractions import Fraction

import numpy as np
import pytest

import tosa_mx
from support.one_operator import model_text, run_operator, typed
from support.seeded_cases import DTYPES
from tosa_mx.interpreter import step

FLOATS = ["f32", "f16", "bf16"]
IGNORE = "nan_mode = #tosa.nan_mode<IGNORE>"


def patterns(type_, count, seed):
    """Random bit patterns, many of which are zeros of either sign, or tiny."""
    random, size = np.random.default_rng(seed), np.dtype(DTYPES[type_]).itemsize
    codes = np.frombuffer(random.bytes(count * size), f"u{size}")
    sign = 1 << 8 * size - 1
    masks = np.array([sign, sign | (sign >> 6) - 1, 2 * sign - 1, 2 * sign - 1], codes.dtype)
    return (codes & random.choice(masks, count)).view(DTYPES[type_])


@pytest.mark.parametrize("count", [50, 70_000])
@pytest.mark.parametrize("type_", FLOATS)
@pytest.mark.parametrize(
    ("operator", "arity"),
    [("add", 2), ("sub", 2), ("mul", 2), ("reciprocal", 1), ("ceil", 1), ("floor", 1), ("abs", 1)],
)
def test_narrow_floats_give_the_bits_of_float64(operator, arity, type_, count, monkeypatch):
    operands = [typed(patterns(type_, count, seed), type_) for seed in range(arity)]
    operands += [("1xi8", [0])] * (operator == "mul")
    (found,) = run_operator(operator, operands, [f"{count}x{type_}"])
    monkeypatch.setattr(step, "keeps_subnormals", lambda: False)
    monkeypatch.setattr(step, "narrow_values", step.decode)
    monkeypatch.setenv("TOSA_MX_KERNEL", "numpy")
    (expected,) = run_operator(operator, operands, [f"{count}x{type_}"])
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("type_", FLOATS)
@pytest.mark.parametrize(
    ("operator", "attributes", "a", "b", "expected"),
    [
        ("maximum", "", [0.0, -0.0, 1], [-0.0, 0.0, 2], [0.0, -0.0, 2]),
        ("minimum", "", [0.0, -0.0, 1], [-0.0, 0.0, 2], [-0.0, 0.0, 1]),
        ("maximum", "", [-np.nan, 1], [1, -np.nan], [np.nan, np.nan]),
        ("minimum", IGNORE, [-np.nan, 1, -np.nan], [2, np.nan, -np.nan], [2, 1, np.nan]),
    ],
)
def test_zeros_and_nans_follow_the_specification(operator, attributes, a, b, expected, type_):
    a, b, expected = (np.array(each, DTYPES[type_]) for each in (a, b, expected))
    (found,) = run_operator(operator, [typed(a, type_), typed(b, type_)], [f"?x{type_}"], attributes)
    assert found.tobytes() == expected.tobytes()
    lines, attributes = np.stack([a, b]), ", ".join(filter(None, ["axis = 0 : i32", attributes]))
    (found,) = run_operator(f"reduce_{operator[:3]}", [typed(lines, type_)], [f"1x?x{type_}"], attributes)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("low", "high", "x", "expected"),
    [
        (0.0, 6.0, [-1, 7, -np.nan], [0.0, 6, np.nan]),
        (0.0, 6.0, [-0.0, 0.0], [-0.0, 0.0]),
        (-6.0, -0.0, [0.0, 1], [-0.0, -0.0]),
        (-0.0, 0.0, [-1, 1], [0.0, 0.0]),
    ],
)
def test_clamp_gives_the_zero_of_apply_max_and_apply_min(low, high, x, expected):
    bounds = f"min_val = {low} : f32, max_val = {high} : f32"
    (found,) = run_operator("clamp", [typed(np.float32(x), "f32")], ["?xf32"], bounds)
    assert found.tobytes() == np.float32(expected).tobytes()


@pytest.mark.parametrize("type_", ["f16", "bf16"])
def test_a_large_operand_is_looked_up_with_the_same_result(type_):
    every = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[type_])
    (once,) = run_operator("tanh", [typed(every, type_)], [f"?x{type_}"])
    (looked_up,) = run_operator("tanh", [typed(np.tile(every, (4, 1)).T, type_)], [f"?x?x{type_}"])
    assert looked_up.T.tobytes() == once.tobytes() * 4


@pytest.mark.parametrize("rows", [2, 40_000])
def test_a_failure_has_its_index_in_the_broadcast_shape(rows):
    a, b = np.ones((rows, 3), np.int32), np.int32([[1, 0, 1]])
    with pytest.raises(tosa_mx.Error, match=r"index \[0, 1\]: 1 is divided by zero"):
        run_operator("intdiv", [typed(a, "i32"), typed(b, "i32")], ["?x?xi32"])
    a[-1, 2] = -(2**31)
    with pytest.raises(tosa_mx.Error, match=rf"index \[{rows - 1}, 2\]: -2147483648 - 1 overflows i32"):
        run_operator("sub", [typed(a, "i32"), typed(b, "i32")], ["?x?xi32"])


def test_a_partial_sum_may_not_overflow_though_the_total_fits():
    x = np.int32([2**30, 2**30, -(2**30)])
    with pytest.raises(tosa_mx.Error, match="overflows i32"):
        run_operator("reduce_sum", [typed(x, "i32")], ["1xi32"], "axis = 0 : i32")


def test_an_elementwise_result_is_in_c_order_so_that_a_later_sum_keeps_its_order():
    x = np.asfortranarray(np.ones((3, 4), np.float32))
    model = tosa_mx.parse(model_text("add", [typed(x, "f32")] * 2, ["3x4xf32"], ""))
    tensors = [tosa_mx.numerics.Tensor(tosa_mx.formats.F32, x)] * 2
    (result,) = tosa_mx.interpreter.execute(model, model.functions[0], tensors).values()
    assert result.data.flags.c_contiguous


@pytest.mark.parametrize("zero_out", [-128, -1, 0, 3, 127])
@pytest.mark.parametrize("zero_in", [-128, -100, 0, 1, 127])
def test_negate_saturates_as_it_would_in_wide_integers(zero_in, zero_out):
    every = list(range(-128, 128))
    operands = [typed(np.int8(every), "i8"), ("const 1xi8", zero_in), ("const 1xi8", zero_out)]
    (found,) = run_operator("negate", operands, ["256xi8"])
    assert found.tolist() == [min(max(zero_out - (x - zero_in), -128), 127) for x in every]


def test_intdiv_truncates_quotients_that_are_next_to_whole_numbers():
    divisors = [sign * size for size in (2, 3, 7, 46341, 2**30 + 1, 2**31 - 2) for sign in (1, -1)]
    pairs = [
        (sign * ((2**31 - 2) // abs(b) * abs(b) + beside), b)
        for b in divisors
        for sign in (1, -1)
        for beside in (-1, 0, 1)
    ]
    (found,) = run_operator("intdiv", [typed(each, "i32") for each in np.int32(pairs).T], ["?xi32"])
    assert found.tolist() == [int(Fraction(a, b)) for a, b in pairs]


@pytest.mark.parametrize("type_", ["f16", "bf16"])
def test_abs_clears_the_sign_of_every_number(type_):
    every = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[type_])
    with np.errstate(invalid="ignore"):
        numbers = every[~np.isnan(every)]
    (found,) = run_operator("abs", [typed(numbers, type_)], [f"?x{type_}"])
    assert found.astype(np.float64).tobytes() == np.abs(numbers.astype(np.float64)).tobytes()
