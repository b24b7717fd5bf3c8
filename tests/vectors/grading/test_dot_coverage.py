"""The coverage of dot products is measured from operands, and the vectors fill it."""

import itertools
import json
from functools import reduce
from operator import or_

import numpy as np
import pytest

from support import dot_checks, dot_oracle
from support.suites import perfect_results
from tosa_mx.designs import tensor_of
from tosa_mx.designs.accumulator import DotOperands, dot_products
from tosa_mx.formats import F16, MX
from tosa_mx.numerics import Tensor, encode
from tosa_mx.vectors.dot_stimulus import dot_stimuli
from tosa_mx.vectors.grading.dot_coverage import dot_coverage_of
from tosa_mx.vectors.grading.dot_coverage.reach import Reach

E5M2 = "dot-mxf8E5M2-mxf8E5M2-to-f32"
BASIC = [name for name, product in dot_products().items() if product.is_basic]
SIZES = {"f4E2M1FN": 16, "f6E2M3FN": 64, "mxint8": 256}
PLUS_PLUS, PLUS_MINUS = "positive total, positive group", "positive total, negative group"


def product_of(name, length=None, addend=False):
    return dot_products()[name].with_ports(length, addend, False)


def bins(listed):
    """Return the bins of a list of names, or of runs of numbers by kind, as a set."""
    if isinstance(listed, list):
        return set(listed)
    return {
        (kind, n) for kind, runs in listed.items() for first, last in runs for n in range(first, last + 1)
    }


def contradictions(coverage):
    found = {name: bins(each["covered"]) & bins(each["impossible"]) for name, each in coverage.items()}
    return {name: each for name, each in found.items() if each}


def gaps(coverage):
    return {name: each["not_covered"] for name, each in coverage.items() if each["not_covered"]}


def directed_coverage(product):
    """Only the directed cases count, so that no bin depends on the seed."""
    cases = itertools.takewhile(lambda case: not case.seeded, dot_stimuli(product))
    return dot_coverage_of(product, (case.operands(product, 0) for case in cases))


def covered_by(addend, a, b, a_scale=127):
    """Return the bins that one instruction covers, given the values of its E5M2 elements."""
    product = product_of(E5M2, len(a), addend=True)
    left, right = (
        Tensor(MX[product.a], encode([[values]], product.a), np.full((1, 1, 1), scale, np.uint8))
        for values, scale in ((a, a_scale), (b, 127))
    )
    operands = DotOperands(left, right, Tensor(product.result, np.float32([[[addend]]])))
    return {name: bins(each["covered"]) for name, each in dot_coverage_of(product, [operands]).items()}


def test_a_far_total_that_decides_a_tie():
    found = covered_by(2.0**-30, [256.0, 2.0**-4], [256.0, 2.0**-4])
    assert found["distances"] == found["sticky_totals"] == {(PLUS_PLUS, -46)}
    assert found["roundings"] == {"positive, normal, above a tie"} and found["carries"] == {("positive", 0)}
    assert found["element_pairs"] == {("+normal times +normal", 0), ("+normal times +normal", 1)}
    assert found["addends"] == {"+normal plus a positive sum"}
    assert found["addend_exponents"] == {("positive", -30)}
    assert not (found["ties"] or found["cancellation"] or found["scaled_elements"])


def test_a_far_total_that_decides_nothing_is_not_sticky():
    found = covered_by(-(2.0**-30), [256.0, 2.0**-4], [256.0, 2.0**-4])
    assert found["distances"] == {("negative total, positive group", -46)} and not found["sticky_totals"]


def test_a_tie_whose_carry_leaves_the_significand():
    found = covered_by(2.0, [-(2.0**-12)], [2.0**-12])
    assert found["roundings"] == {"positive, normal, a tie beyond an odd code"}
    assert found["carries"] == {("positive", 23)} and found["cancellation"] == {("positive total", 1)}
    assert covered_by(1.5, [-(2.0**-12)], [2.0**-12])["ties"] == {
        (f"{PLUS_MINUS}, a tie beyond an odd code", 24)
    }


def test_bits_that_float64_would_lose_are_counted():
    large, small = [2.0**15, 2.0**-16], [2.0**15, 2.0**-16]
    assert covered_by(-(2.0**30), large, small)["cancellation"] == {("negative total", 62)}
    assert covered_by(2.0**54, large, small)["group_sticky_bits"] == {(f"{PLUS_PLUS}, above a tie", 62)}
    assert covered_by(2.0**-24 + 2.0**-29, [1.0], [1.0])["total_sticky_bits"] == {
        (f"{PLUS_PLUS}, above a tie", 5)
    }


def test_a_lone_element_counts_with_its_scale():
    found = covered_by(0, [0, 4.0], [0, 1.0], a_scale=140)
    assert found["scaled_elements"] == {("arg0", 15), ("arg1", 0)} and found["scale_sums"] == {
        ("exponent", 13)
    }
    assert found["scale_bytes"] == {("arg0", 140), ("arg1", 127)}


def test_a_pair_that_a_nan_hides_is_not_counted():
    found = covered_by(1, [np.inf, 1], [2.0**-16, 1])
    assert found["element_pairs"] == {("+inf times +subnormal", 0)} and not found["distances"]
    assert found["addends"] == {"+normal plus +inf"}
    assert not covered_by(1, [np.inf, np.nan], [2.0**-16, 1])["element_pairs"]
    assert not covered_by(1, [np.inf, 1], [2.0**-16, 1], a_scale=255)["element_pairs"]


def test_the_report_counts_only_the_cases_that_were_judged(cli, suite, tmp_path):
    name = "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32"
    folder = suite(f"--select={name}-step-above")
    coverage = json.loads(cli("verify", folder, perfect_results(folder, tmp_path), "--format=json").out)[
        "coverage"
    ]
    assert coverage[name]["cases"] == 1
    distances = {key: runs[PLUS_PLUS] for key, runs in coverage[name]["distances"].items()}
    # The total's exponent is -149 to 127. The group's is from -2 - 254, up to 10 + 254 for 32 times 36.
    assert distances == {
        "covered": [[0, 276]],
        "not_covered": [[-413, -1], [277, 383]],
        "impossible": [[-450, -414], [384, 450]],
    }


@pytest.mark.parametrize("addend", [False, True])
def test_the_vectors_cover_every_possible_bin(addend):
    coverage = directed_coverage(product_of("dot-mxf4E2M1FN-mxf8E4M3FN-to-f32", addend=addend))
    assert gaps(coverage) == contradictions(coverage) == {}


@pytest.mark.slow
def test_the_vectors_cover_every_possible_bin_of_every_basic_dot_product():
    for name, addend in itertools.product(BASIC, (False, True)):
        coverage = directed_coverage(product_of(name, addend=addend))
        assert gaps(coverage) == contradictions(coverage) == {}, (name, addend)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dot-mxint8-mxint8-to-bf16", "dot-mxf4E2M1FN-mxf6E3M2FN-to-f16", E5M2])
def test_other_data_reaches_no_impossible_bin(name):
    product = product_of(name)
    assert contradictions(dot_coverage_of(product, dot_checks.other_data(product))) == {}


@pytest.mark.slow
def test_trying_every_instruction_reaches_no_impossible_bin():
    """The unit adds one product of E2M1 elements, without scales, to any f16."""
    product = product_of("dot-f4E2M1FN-f4E2M1FN-to-f16", 1, addend=True)
    values = np.array([product.a.value_of(code) for code in range(16)])
    _, firsts = np.unique(
        np.outer(values, values), return_index=True
    )  # One pair of codes gives each product.
    addends = tensor_of(np.arange(1 << 16).reshape(1, -1, 1), F16)

    def with_every_addend(first):
        a, b = divmod(first, 16)
        left, right = np.full(addends.shape, a), np.full((1, 1, 1), b)
        return DotOperands(tensor_of(left, product.a), tensor_of(right, product.b), addends)

    coverage = dot_coverage_of(product, map(with_every_addend, firsts))
    assert contradictions(coverage) == {}
    assert not gaps(coverage).keys() & {
        "distances",
        "sticky_totals",
        "carries",
        "addends",
        "addend_exponents",
    }


@pytest.mark.parametrize("length", [1, 2, 4, 32])
@pytest.mark.parametrize(
    "types", [("f4E2M1FN", "f4E2M1FN"), ("f6E2M3FN", "f4E2M1FN"), ("mxint8", "f4E2M1FN")]
)
def test_the_bounds_on_a_group_hold_for_every_sum_of_products(types, length):
    a, b = ({dot_oracle.whole(x, code) // dot_oracle.whole(x, 1) for code in range(SIZES[x])} for x in types)
    products = {x * y for x in a for y in b}
    zero = -min(products) * length
    sums = 1 << zero  # Bit `zero + n` is set if some products add up to n.
    for _ in range(length):
        sums = reduce(or_, (sums << -min(products) + each for each in products)) >> -min(products)
    groups = [n - zero for n, bit in enumerate(bin(sums)[:1:-1]) if bit == "1" and n != zero]
    name = "dot-{}-{}-to-f32".format(*(each if each == "mxint8" else f"mx{each}" for each in types))
    reach = Reach(product_of(name, length))
    widest = max(abs(n) // (n & -n) for n in groups)
    assert widest <= reach.widest_group and widest.bit_length() == reach.group_bits
    highest = [abs(n).bit_length() - 1 + reach.lowest_group + 4 * 127 for n in (groups[-1], groups[0])]
    assert highest == reach.highest_groups.tolist()
