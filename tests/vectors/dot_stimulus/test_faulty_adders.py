"""The dot-product vectors fail units that have one arithmetic fault."""

import itertools
from functools import cache

import numpy as np
import pytest

from support import faulty_adders as adders
from tosa_mx.designs.accumulator import EXACT, all_results, dot_products
from tosa_mx.numerics import decode
from tosa_mx.vectors.dot_stimulus import dot_stimuli

E5M2, E4M3, E2M1 = (f"dot-mx{name}-mx{name}-to-f32" for name in ("f8E5M2", "f8E4M3FN", "f4E2M1FN"))

# Each fault has the sizes that are tried, and the case that must show it.
ANY_TYPES = [
    (adders.DifferenceWraps, (5, 6, 7, 8), "step-above"),
    (adders.DifferenceWrapsForTotal, (5, 6, 7, 8), "step-below"),
    (adders.ShifterIsWrongAtOneDistance, (0, 1, 2, 9, 16, 21, 24), "step-rounding"),
    (adders.GroupDroppedTooSoon, (0,), "step-rounding"),
    (adders.StickyMissesOneBit, (1, 2, 8, 15, 22), "step-sticky-bits"),
    (adders.NormaliserIsShort, (1, 7, 16, 24), "step-cancelling"),
    (adders.RoundingCarryStops, (1, 8, 16, 22, 24), "step-rounding"),
    (adders.NegativeTiesGoAway, (-20, -1, 0, 1, 13, 24), "step-rounding"),
    (adders.SubnormalTotalHasHiddenBit, (0,), "step-underflowing"),
    (adders.ZeroGroupShiftsTheTotal, (26, 100), "step-below"),
    (adders.GroupOverflowsEarly, (0,), "step-overflowing"),
    (adders.NegationOmitsOne, (0, 2, 8, 24), "step-below"),
]
# These need a group that has more bits than an f32.
WIDE_TYPES = [
    (adders.FarTotalLeavesNoSticky, (25, 32, 64, 128, 255), "step-sticky-total"),
    (adders.FarTotalLosesItsSign, (25, 32, 200), "step-sticky-total"),
    (adders.StickyMissesOneBit, (24, 32), "step-sticky-bits"),
    (adders.NormaliserIsShort, (25, 32), "step-cancelling"),
]
SPECIALS = [
    (adders.InfinityTimesSubnormalIsNan, (0, 3), "class-pairs"),
    (adders.NanTimesInfinityIsInfinity, (0, 3), "class-pairs"),
]


def product_of(name, length=None, addend=False):
    return dot_products()[name].with_ports(length, addend, False)


@cache
def operands_of(product, case):
    return next(each for each in dot_stimuli(product) if each.name == case).operands(product, 0)


@cache
def dots_of(product, case):
    """Return the two rows and the addend of each result."""
    a, b, c = operands_of(product, case)
    addends = np.zeros(a.shape[1] * b.shape[1]) if c is None else decode(c.data, c.format).reshape(-1)
    rows = itertools.product(adders.rows_of(a), adders.rows_of(b))
    return [(*pair, adders.whole_addend(each)) for pair, each in zip(rows, addends.tolist(), strict=True)]


@cache
def right_result(product, case, group, index):
    return adders.Unit(group).dot(*dots_of(product, case)[index], adders.PRECISIONS[product.result.name])


def fails(unit, product, case):
    """Neighbouring results are alike, so they are tried in a shuffled order, which finds a fault sooner."""
    dots, precision = dots_of(product, case), adders.PRECISIONS[product.result.name]
    return any(
        adders.differ(unit.dot(*dots[index], precision), right_result(product, case, unit.group, index))
        for index in np.random.default_rng(0).permutation(len(dots)).tolist()
    )


def survivors(faults, product, group):
    units = [(fault(group, size), case) for fault, sizes, case in faults for size in sizes]
    return [unit for unit, case in units if not fails(unit, product, case)]


def test_the_unit_without_a_fault_passes():
    product = product_of(E5M2, 8, True)
    design = EXACT.changed({"sum": "blocks", "group": 4})
    for case in ("step-rounding", "step-overflowing", "infinities"):
        wanted = map(adders.whole_addend, all_results(design, product, operands_of(product, case)).tolist())
        found = [adders.Unit(4).dot(*dot, 24) for dot in dots_of(product, case)]
        assert not any(map(adders.differ, found, wanted))


def test_the_faults_of_real_units_give_the_wrong_results_that_are_known():
    def one(exponent):
        return 1 << adders.POINT + exponent

    assert adders.NegationOmitsOne(4, 24).add(one(-34), -one(-32), one(-32)) == -3 * one(-34) + one(-56)
    assert adders.FarTotalLeavesNoSticky(4, 32).add(one(-30), one(16) + one(-8), one(-32)) == one(16)
    assert adders.DifferenceWraps(4, 8).add(one(120), one(-136), one(-136)) == one(121)


def test_four_products_show_a_sticky_bit_as_deep_as_they_can_reach():
    """Three E5M2 products can add up to 2^33, and the smallest is 2^-32."""
    assert fails(adders.StickyMissesOneBit(4, 65), product_of(E5M2), "step-widest")


def test_an_instruction_with_an_addend_fails_for_each_fault():
    assert survivors(ANY_TYPES + WIDE_TYPES + SPECIALS, product_of(E5M2, 4, True), 4) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "faults", "group", "addend"),
    [
        (E5M2, ANY_TYPES + WIDE_TYPES, 4, False),
        (E5M2, ANY_TYPES + WIDE_TYPES, 32, True),
        (E4M3, ANY_TYPES + WIDE_TYPES, 16, False),
        (E2M1, ANY_TYPES, 8, False),
        (E2M1, ANY_TYPES, 32, True),
        ("dot-mxf6E2M3FN-mxf8E5M2-to-f32", ANY_TYPES + WIDE_TYPES, 32, False),
        ("dot-mxint8-mxf6E3M2FN-to-f32", ANY_TYPES, 4, False),
    ],
)
def test_each_fault_fails(name, faults, group, addend):
    assert survivors(faults, product_of(name, addend=addend), group) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [E5M2, "dot-mxf8E5M2-mxf8E4M3FN-to-bf16"])
def test_a_fault_in_one_lane_for_one_pair_of_classes_fails(name):
    assert survivors([(fault, (0, 17, 31), case) for fault, _, case in SPECIALS], product_of(name), 32) == []


@pytest.mark.slow
@pytest.mark.parametrize("addend", [False, True])
def test_a_fault_in_an_f32_total_shows_in_a_bf16_result(addend):
    faults = [
        (adders.FarTotalLeavesNoSticky, (32, 128), "step-sticky-total"),
        (adders.DifferenceWraps, (7, 8), "step-above"),
        (adders.NegationOmitsOne, (8, 24), "step-below"),
    ]
    assert survivors(faults, product_of("dot-mxf8E5M2-mxf8E5M2-to-bf16", addend=addend), 4) == []


def tells_apart(name, case, one, other):
    product = product_of(name)
    results = [all_results(EXACT.changed(each), product, operands_of(product, case)) for each in (one, other)]
    return not np.array_equal(*results, equal_nan=True)


@pytest.mark.parametrize("length", [2, 4, 8, 16, 32])
def test_the_length_of_partial_sums_shows_even_if_they_never_round(length):
    shorter, longer = ({"terms": {"length": each, "type": "f32"}} for each in (length, 2 * length))
    assert tells_apart(E2M1, "partial-overflow", shorter, longer)


@pytest.mark.parametrize("type_", ["bf16", "e8m10", "e8m14"])
def test_a_lost_sticky_bit_shows_in_a_partial_sum_that_is_subnormal(type_):
    pairs = {"length": 2, "type": type_, "rounding": "ties-away"}
    aligned = pairs | {"sum": "aligned", "group": 2, "bits": 22, "cut": "downward"}
    assert tells_apart("dot-mxf6E2M3FN-mxf8E5M2-to-f32", "tiny-terms", {"terms": pairs}, {"terms": aligned})
