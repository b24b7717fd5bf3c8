"""What is said of the results that the closest accumulator does not give."""

import re
from functools import cache

import numpy as np
import pytest

import tosa_mx
from support.dot_units import elements, scales
from support.misreading_units import with_parts
from tosa_mx.designs import accumulators_of
from tosa_mx.designs.accumulator import DotOperands, dot_products
from tosa_mx.diagnosis.addressing import unequal, values_in
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.diagnosis.dot_products.symptoms import symptoms_of
from tosa_mx.numerics import Tensor, to_user
from tosa_mx.vectors.suite import cases_of

slow = pytest.mark.slow
PRODUCT = dot_products()["dot-mxf8E5M2-mxf8E5M2-to-f32"]
BLOCKS = tosa_mx.Design(accumulator={"sum": "blocks"})


@cache
def vectors():
    return [
        case.tensors(0) for case in cases_of(PRODUCT, BLOCKS) if not case.stimulus.name.startswith("large")
    ]


def described(unit, fit=BLOCKS):
    """Return the words and remarks for a unit that takes the right results and the two operands."""
    with np.errstate(all="ignore"):
        cases = [
            DotEvidence(
                DotOperands(*operands),
                right,
                Tensor(right.format, np.float32(unit(right.data, *map(to_user, operands)))),
            )
            for operands, right in vectors()
        ]
        predicted, actual = (
            values_in(case.expected for case in cases),
            values_in(case.actual for case in cases),
        )
    found = symptoms_of(
        PRODUCT, accumulators_of(fit).of(PRODUCT), cases, predicted, np.ones(len(actual), bool)
    )
    assert not found.words or found.confined[unequal(predicted, actual)].all()
    return "\n".join([found.words, *found.remarks])


def multiplies(a, in_a, b, in_b):
    """Return a mask of the results with a product of these two classes, either way round."""
    x, y = elements(a), elements(b)
    return (in_a(x) * 1.0 @ in_b(y).T + in_b(x) * 1.0 @ in_a(y).T)[None] > 0


def is_subnormal(values):
    return (values != 0) & (abs(values) < 2.0**-14)


def wrong_specials(right, a, b):
    results = np.where(multiplies(a, np.isinf, b, is_subnormal), np.nan, right)
    return np.where(multiplies(a, np.isinf, b, np.isnan), np.inf, results)


def constant_for_zero(right, a, b):
    return np.where(right == 0, 2.0**-125, right)


def fixed_grid(right, a, b):
    x, y = elements(a) * scales(a), elements(b) * scales(b)
    sums = np.array([np.trunc(row * y * 2**16).sum(axis=1) / 2**16 for row in x])
    return np.where(np.isfinite(right), sums, right)


def flushing(lanes):
    def unit(right, a, b):
        is_flushed = is_subnormal(elements(a)) & np.isin(np.arange(a.shape[2]) % 32, lanes)
        return BLOCKS.matmul_t(with_parts(a, values=np.where(is_flushed, a.values & 0x80, a.values)), b)

    return unit


def stuck_bit(right, a, b):
    return np.where(np.isfinite(right), (right.view(np.uint32) | 512).view(np.float32), right + np.nan)


def by_steps(step):
    """Return the unit that changes its total with `step(total, block's sum)` before each block joins it."""

    def unit(right, a, b):
        x, y, total = elements(a) * scales(a), elements(b) * scales(b), np.zeros_like(right)
        for block in range(a.scales.shape[2]):
            lanes = slice(32 * block, 32 * block + 32)
            total = np.float32(step(total, (x[:, lanes] @ y[:, lanes].T)[None]))
            parts = (
                with_parts(mx, values=mx.values[..., lanes], scales=mx.scales[..., block, None])
                for mx in (a, b)
            )
            total = BLOCKS.matmul_t(*parts, total)
        return total

    return unit


def binades_below(total, group):
    is_step = np.isfinite(total + group) & (total != 0) & (group != 0)
    return np.where(is_step, np.frexp(group)[1] - np.frexp(total)[1], 0)


no_sticky_bit = by_steps(lambda total, group: np.where(binades_below(total, group) > 32, 0, total))
wrapping_distance = by_steps(
    lambda total, group: np.where(binades_below(total, group) <= -256, total + np.ldexp(group, 256), total)
)


@pytest.mark.parametrize(
    ("unit", "phrases"),
    [
        (
            wrong_specials,
            [
                "multiply an infinity by a subnormal; each is NaN",
                "multiply a NaN by an infinity; each is Inf",
            ],
        ),
        (
            constant_for_zero,
            ["should be zero", "each unexplained result is 2^-125", "with 0 nonzero products"],
        ),
        (no_sticky_bit, ["rounding tie", "33 or more binades below it", "a sticky bit is lost"]),
        pytest.param(wrapping_distance, ["a total that is 256 to 2", "binades above it"], marks=slow),
        pytest.param(fixed_grid, ["is a multiple of 2^-16"], marks=slow),
        pytest.param(stuck_bit, ["has 1 in bit 9"], marks=slow),
        pytest.param(flushing(range(32)), ["have a subnormal in arg0"], marks=slow),
    ],
)
def test_a_fault_is_described_and_no_lane_is_blamed(unit, phrases):
    text = described(unit)
    assert all(phrase in text for phrase in phrases), text
    assert "lane" not in text


@slow
def test_the_steps_of_a_fit_with_two_levels_are_those_of_its_total():
    same_in_two_levels = tosa_mx.Design(accumulator={"sum": "sequence", "terms": {"length": 32}})
    words = described(no_sticky_bit, same_in_two_levels).splitlines()[0]
    assert words.startswith("add a block") and words.endswith("a total that is 33 or more binades below it")


@slow
def test_a_lane_is_named_if_the_same_product_is_right_in_others():
    assert "have a product in lane 5 (" in described(flushing([5]))


def test_the_smallest_failure_is_written_out_with_the_right_and_the_wrong_result():
    def halves_one_product(right, a, b):
        return np.where(multiplies(a, lambda x: x == 1.5, b, lambda x: x == 2.0**-16), right / 2, right)

    line = described(halves_one_product).splitlines()[-1]
    term = r"\[\d+\] (.*) x (.*) x scales 2\^(-?\d+) x 2\^(-?\d+)"
    found = re.search(
        rf"1 nonzero product of \d+: {term}\. .* \(0x(\w+)\), and the unit .* \(0x(\w+)\)", line
    )
    assert {found[1], found[2]} == {"1.5 (0x3e)", "2^-16 (0x01)"}
    right = np.float32(np.ldexp(1.5, int(found[3]) + int(found[4]) - 16))
    assert [int(code, 16) for code in found.groups()[4:]] == np.float32([right, right / 2]).view(
        np.uint32
    ).tolist()


@slow
def test_a_lost_sticky_bit_is_fitted_exactly_and_not_mimicked_by_a_narrow_adder():
    def unit(a, b):
        with np.errstate(all="ignore"):
            return no_sticky_bit(BLOCKS.matmul_t(a, b), a, b)

    text = str(tosa_mx.verify(unit, PRODUCT.name))
    assert "drops a total that is over 32 binades below" in text and "gives every result" in text


@slow
def test_the_symptoms_are_those_of_the_fit_that_is_reported():
    """A design that drops every far total explains as many results, and is fitted before the plain adder."""
    faulty = by_steps(
        lambda total, group: np.where((binades_below(total, group) > 32) & (total < 0), 0, total)
    )

    def unit(a, b):
        with np.errstate(all="ignore"):
            return faulty(BLOCKS.matmul_t(a, b), a, b)

    text = str(tosa_mx.verify(unit, PRODUCT.name))
    assert "33 or more binades below it" in text and "as when a sticky bit is lost" in text
    assert "drops a total" not in text


@slow
def test_errors_at_random_are_of_no_kind():
    random = np.random.default_rng(0)
    text = described(lambda right, a, b: np.where(random.random(right.shape) < 0.001, right * 3 + 1, right))
    assert text.startswith("\n") and "among the" not in text


@slow
def test_one_wrong_result_is_of_no_kind():
    def unit(right, a, b):
        is_first_tiny = (right != 0) & (abs(right) < 2.0**-140) & (next(calls) == case)
        return np.where(is_first_tiny & (is_first_tiny.cumsum().reshape(right.shape) == 1), 1, right)

    calls = iter(range(len(vectors())))
    case = next(n for n, (_, x) in enumerate(vectors()) if ((x.data != 0) & (abs(x.data) < 2.0**-140)).any())
    assert described(unit).startswith("\nsmallest failing dot product")
