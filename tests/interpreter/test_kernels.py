"""Kernels against plain Python, and block-scaled operators against their decoded values."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tosa_mx
from support.one_operator import mx, run_operator, typed
from tosa_mx.interpreter.kernels import KERNELS
from tosa_mx.spec.operators import operator_names

ZERO = ("1xf32", [0])


def test_every_operator_but_custom_has_a_kernel():
    assert set(KERNELS) == set(operator_names()) - {"tosa.custom", "tosa.yield"} | {"func.call"}


def wrap(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


# Each gives the exact result, or None where a REQUIRE fails.
INTEGER_OPERATORS = {
    "add": lambda a, b, bits: a + b,
    "sub": lambda a, b, bits: a - b,
    "maximum": lambda a, b, bits: max(a, b),
    "bitwise_xor": lambda a, b, bits: a ^ b,
    "intdiv": lambda a, b, bits: abs(a) // abs(b) * (-1 if a * b < 0 else 1) if b else None,
    "logical_left_shift": lambda a, b, bits: wrap(a << b, bits) if 0 <= b < bits else None,
    "logical_right_shift": lambda a, b, bits: wrap(a % 2**bits >> b, bits) if 0 <= b < bits else None,
    "arithmetic_right_shift": lambda a, b, bits: (2 * a + 2**b) >> b + 1 if 0 <= b < bits else None,
}


@pytest.mark.parametrize("operator", INTEGER_OPERATORS)
@given(bits=st.sampled_from([32, 64]), data=st.data())
def test_integer_operators_are_exact_or_refuse(operator, bits, data):
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    numbers = st.integers(low, high) | st.integers(-1, bits) | st.sampled_from([low, high, -1])
    a, b = data.draw(numbers), data.draw(numbers)
    expected = INTEGER_OPERATORS[operator](a, b, bits)
    type_ = f"i{bits}"
    call = (operator, [(type_, [a]), (type_, [b])], [type_], "round = true" * ("arithmetic" in operator))
    if expected is not None and low <= expected <= high:
        assert run_operator(*call)[0].item() == expected
    else:
        with pytest.raises(tosa_mx.Error, match="REQUIRE failed"):
            run_operator(*call)


@pytest.mark.parametrize("bits", [32, 64])
def test_clz_around_every_power_of_two(bits):
    numbers = [2**power + step for power in range(bits) for step in (-1, 0)]
    type_ = f"{len(numbers)}xi{bits}"
    (result,) = run_operator("clz", [(type_, [wrap(number, bits) for number in numbers])], [type_])
    assert result.tolist() == [bits - number.bit_length() for number in numbers]


def test_erf_is_the_c_library_rounded():
    x = np.concatenate([np.linspace(-7, 7, 20001), np.geomspace(1e-44, 1, 2000)]).astype(np.float32)
    (result,) = run_operator("erf", [typed(x, "f32")], ["?xf32"])
    np.testing.assert_array_equal(result, np.float32([math.erf(value) for value in x.tolist()]))


def test_require_gives_the_index_in_a_tensor_of_many_chunks():
    divisors = np.ones((300, 301), np.int32)
    divisors[250, 7] = divisors[290, 1] = 0
    with pytest.raises(tosa_mx.Error, match=r"index \[250, 7\]"):
        run_operator("intdiv", [("1x1xi32", [1]), typed(np.asfortranarray(divisors), "i32")], ["?x?xi32"])


def test_integer_dot_product_is_exact_when_partial_sums_pass_53_bits():
    half = 2**23 + 2**20
    a, b = np.full((2, 2 * half + 1), 32767, np.int16)
    b[half:] = -32767
    operands = [typed(a.reshape(1, 1, -1), "i16"), typed(b.reshape(1, -1, 1), "i16"), *[("1xi16", [0])] * 2]
    assert run_operator("matmul", operands, ["1x1x1xi48"])[0].item() == -(32767**2)


def test_integer_dot_product_must_fit_its_accumulator():
    a = np.full((1, 1, 40000), 127, np.int8)
    operands = [typed(a, "i8"), typed(a, "i8"), *[("1xi8", [-128])] * 2]
    with pytest.raises(tosa_mx.Error, match="the sum 2601000000 overflows i32"):
        run_operator("matmul_t", operands, ["1x1x1xi32"])


@pytest.mark.parametrize(
    ("operator", "function"), [("add", np.add), ("sub", np.subtract), ("mul", np.multiply)]
)
def test_f32_arithmetic_is_float64_arithmetic_rounded(operator, function):
    a, b = np.random.default_rng(0).integers(0, 2**32, (2, 50000), np.uint32)
    b[:25000] = a[:25000] ^ (b[:25000] & 0x8FFFFFFF)  # of a like size
    a, b = a.view(np.float32), b.view(np.float32)
    operands = [typed(a, "f32"), typed(b, "f32"), *[("const 1xi8", 0)] * (operator == "mul")]
    (found,) = run_operator(operator, operands, ["?xf32"])
    with np.errstate(all="ignore"):
        expected = function(a, b, dtype=np.float64).astype(np.float32)
    expected[np.isnan(expected)] = np.nan
    np.testing.assert_array_equal(found.view(np.uint32), expected.view(np.uint32))


def test_computed_nan_is_positive_on_any_processor():
    (result,) = run_operator("sub", [("1xf32", [math.inf])] * 2, ["1xf32"])
    assert result.view(np.uint32).tolist() == [0x7FC00000]


def test_moved_nan_keeps_its_bits():
    x = np.uint32([0xFF800001, 0x7FC12345]).view(np.float32)
    (result,) = run_operator("reverse", [typed(x, "f32")], ["2xf32"], "axis = 0 : i32")
    assert result.view(np.uint32).tolist() == [0x7FC12345, 0xFF800001]


def test_an_allowed_cast_of_nan_to_an_integer_warns():
    with pytest.warns(tosa_mx.RoundingWarning, match=r"NaN at index \[1\]"):
        (result,) = run_operator("cast", [("2xf32", [2.5, math.nan])], ["2xi8"], allow_overflow=True)
    assert result[0] == 2


def random_blocks(*shape, scales=(0, 256)):
    """Codes that no cast would give, so that requantising would show."""
    random = np.random.default_rng(sum(shape))
    codes = random.integers(0, 16, shape, np.uint8)
    return tosa_mx.BlockScaled(codes, random.integers(*scales, codes[..., ::32].shape, np.uint8), "f4E2M1FN")


def pairs(blocks):
    """Each code with its scale beside it, as one number."""
    return blocks.values + 16 * np.repeat(blocks.scales, 32, axis=-1).astype(int)


def decoded(blocks):
    scales = np.where(blocks.scales == 255, np.nan, 2.0 ** (blocks.scales - 127.0))
    return blocks.values.view(ml_dtypes.float4_e2m1fn).astype(np.float64) * np.repeat(scales, 32, axis=-1)


@pytest.mark.parametrize(
    ("operator", "others", "attributes", "moved"),
    [
        ("identity", [], "", lambda x: x),
        ("reverse", [], "axis = 2 : i32", lambda x: x[..., ::-1]),
        ("reshape", [("shape", [9, 2, 32])], "", lambda x: x.reshape(9, 2, 32)),
        ("slice", [("shape", [1, 0, 32]), ("shape", [1, 2, 64])], "", lambda x: x[1:, :2, 32:]),
        ("tile", [("shape", [2, 1, 2])], "", lambda x: np.block([[[x, x]], [[x, x]]])),
        ("transpose", [], "perms = array<i32: 1, 0, 2>", lambda x: x.swapaxes(0, 1)),
        (
            "concat",
            [typed(random_blocks(2, 3, 96), mx("f4E2M1FN"))],
            "axis = 2 : i32",
            lambda x: np.dstack([x, x]),
        ),
        (
            "row_gather",
            [("2x1xi32", [1, 0]), ("const 1xi32", [2])],
            "",
            lambda x: np.stack([x[0, 1:], x[1, :2]]),
        ),
    ],
)
def test_data_movement_copies_codes_and_scales(operator, others, attributes, moved):
    blocks, element = random_blocks(2, 3, 96), mx("f4E2M1FN")
    (result,) = run_operator(operator, [typed(blocks, element), *others], [f"?x?x?x{element}"], attributes)
    np.testing.assert_array_equal(pairs(result), moved(pairs(blocks)))


def test_both_forms_of_block_scaled_matmul_sum_exactly_and_spread_a_nan_scale():
    a, b = random_blocks(2, 3, 64, scales=(120, 135)), random_blocks(1, 5, 64, scales=(120, 135))
    a.scales[1, 2, 0] = 255
    expected = (decoded(a)[:, :, None] * decoded(b)[:, None]).sum(-1).astype(np.float32)
    assert np.isnan(expected).sum() == 5
    typed_form = [typed(a, mx("f4E2M1FN")), typed(b, mx("f4E2M1FN")), ZERO, ZERO]
    np.testing.assert_array_equal(run_operator("matmul_t", typed_form, ["2x3x5xf32"])[0], expected)
    planes = [plane for x in (a, b) for plane in (typed(x.values, "f4E2M1FN"), typed(x.scales, "f8E8M0FNU"))]
    size = "block_size = #tosa.block_size<BLOCK_SIZE_32>"
    np.testing.assert_array_equal(
        run_operator("matmul_t_block_scaled", planes, ["2x3x5xf32"], size)[0], expected
    )


def test_scales_beyond_f32_cancel_in_a_product():
    ones = np.full((1, 1, 32), 7, np.uint8)  # 6.0
    a, b = (tosa_mx.BlockScaled(ones, np.uint8([[[scale]]]), "f4E2M1FN") for scale in (254, 0))
    operands = [typed(a, mx("f4E2M1FN")), typed(b, mx("f4E2M1FN")), ZERO, ZERO]
    assert run_operator("matmul_t", operands, ["1x1x1xf32"])[0].item() == 32 * 36
