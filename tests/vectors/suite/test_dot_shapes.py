"""The cases that test where a kernel reads."""

import math

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from tosa_mx.designs.accumulator import dot_products
from tosa_mx.numerics import Tensor, to_user
from tosa_mx.vectors.grading.grade import Results
from tosa_mx.vectors.grading.judges import judge
from tosa_mx.vectors.suite import cases_of, entry_of

FP4 = "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32"
RELEASED_PRODUCTS = 2_055_744  # in the smallest of the suites that had no shapes


def shape_cases(name, length=None, addend=False):
    """Yield each case's name, its operands as a function gets them, and its expected values."""
    for case in cases_of(dot_products()[name].with_ports(length, addend, True), tosa_mx.Design()):
        if case.stimulus.name.startswith(("shape-", "large-", "batch-")):
            operands, expected = case.tensors(0)
            yield case.stimulus.name, [*map(to_user, operands)], to_user(expected).astype(float)


def parts(operand):
    """The elements, and a scale for each block."""
    elements = operand.values.view(ml_dtypes.float4_e2m1fn).astype(float)
    return elements, 2.0 ** (operand.scales.view(np.uint8) - 127.0)


def product(a, a_scales, b, b_scales):
    return (a * a_scales.repeat(32, -1)) @ (b * b_scales.repeat(32, -1)).swapaxes(1, 2)


def values(operand):
    is_scaled = isinstance(operand, tosa_mx.BlockScaled)
    return (tosa_mx.from_block_scaled(operand) if is_scaled else operand).astype(float)


@pytest.fixture(scope="module")
def fp4_cases():
    return [(name, (*parts(a), *parts(b)), expected) for name, (a, b), expected in shape_cases(FP4)]


@pytest.mark.parametrize("length", [None, 1, 32, 4096, 16384])
def test_the_cases_are_few_enough_for_rtl(length):
    stimuli = [
        case.stimulus
        for case in cases_of(dot_products()[FP4].with_ports(length, False, True), tosa_mx.Design())
    ]
    shaped = [each.name for each in stimuli if each.name.startswith(("shape-", "large-", "batch-"))]
    sizes = [[*map(int, name.rpartition("-")[2].split("x"))] for name in shaped]
    assert sum(map(math.prod, sizes)) <= 1.35 * RELEASED_PRODUCTS
    assert any(len(each) == 4 for each in sizes) and len(set(shaped)) == len(shaped)


@pytest.mark.parametrize(
    "name",
    [FP4, "dot-mxint8-mxf6E2M3FN-to-f16", "dot-f8E4M3FN-f4E2M1FN-to-f32", "dot-mxf8E5M2-mxint8-to-f32"],
)
def test_the_total_after_each_block_is_exact_even_in_f16(name):
    for case, (a, b, c), expected in shape_cases(name, addend=True):
        terms = values(a)[:, :, None] * values(b)[:, None]
        assert terms.all() or "tail" in case, case
        totals = values(c)[..., None] + terms.cumsum(-1)
        assert np.array_equal(totals[..., 31::32], totals[..., 31::32].astype(np.float16)), case
        assert np.array_equal(totals[..., -1], expected), case


def test_bf16_has_nearly_every_sum():
    is_exact = [
        values(a) @ values(b).swapaxes(1, 2) == expected
        for _, (a, b), expected in shape_cases("dot-mxf4E2M1FN-mxf4E2M1FN-to-bf16")
    ]
    assert np.concatenate([each.ravel() for each in is_exact]).mean() > 0.999


def swapped_nibbles(elements):
    return elements.reshape(-1, 2)[:, ::-1].reshape(elements.shape)


FAULTS = {
    "swapped nibbles": (0, 1, lambda a, sa, b, sb: (swapped_nibbles(a), sa, b, sb)),
    "no scales": (0, 1, lambda a, sa, b, sb: (a, sa**0, b, sb**0)),
    "the last element lost": (0, 1, lambda a, sa, b, sb: (a * (np.arange(a.shape[2])[::-1] > 0), sa, b, sb)),
    "the next block's scale": (2, 64, lambda a, sa, b, sb: (a, sa, b, np.roll(sb, 1, 2))),
    "both scales of the next block": (
        2,
        64,
        lambda a, sa, b, sb: (a, np.roll(sa, 1, 2), b, np.roll(sb, 1, 2)),
    ),
    "the next row's scale": (1, 2, lambda a, sa, b, sb: (a, np.roll(sa, 1, 1), b, sb)),
    "the next batch's scale": (0, 2, lambda a, sa, b, sb: (a, np.roll(sa, 1, 0), b, sb)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_misplaced_value_shows_in_every_case_that_has_room_for_it(fp4_cases, fault):
    axis, least, misread = FAULTS[fault]
    for name, operands, expected in fp4_cases:
        assert np.array_equal(product(*operands), expected)
        if operands[0].shape[axis] >= least:
            assert not np.array_equal(product(*misread(*operands)), expected), name


@pytest.mark.parametrize(("most", "lost"), [(1056, 4), (16384, 2)])
def test_a_lost_tail_is_beyond_the_tolerance(most, lost):
    design = tosa_mx.Design()
    case = next(case for case in cases_of(dot_products()[FP4], design) if "tail-2x2x16416" in case.name)
    operands, expected = case.tensors(0)
    a, b = (values(to_user(each))[..., :most] for each in operands)
    actual = Tensor(expected.format, (a @ b.swapaxes(1, 2)).astype(np.float32))
    grade = judge(entry_of(case, operands, expected), Results(operands, expected, actual), design)
    assert not grade.exact and f"{lost} beyond the tolerance" in grade.reason


@pytest.mark.parametrize(
    ("name", "released"), [(FP4, RELEASED_PRODUCTS), ("dot-mxf8E5M2-mxf4E2M1FN-to-f32", 2_314_304)]
)
def test_a_default_suite_has_at_most_four_times_the_released_products(name, released):
    tensors = [case.tensors(0) for case in cases_of(dot_products()[name], tosa_mx.Design())]
    assert sum(expected.data.size * a.shape[2] for (a, _), expected in tensors) <= 4 * released
