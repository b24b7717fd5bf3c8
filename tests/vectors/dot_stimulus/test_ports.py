"""The cases of a dot product follow the unit's length, its addend and its lack of scales."""

import numpy as np
import pytest

from tosa_mx.designs.accumulator import EXACT, all_results, dot_products
from tosa_mx.numerics import decode
from tosa_mx.vectors.dot_stimulus import dot_stimuli


def operands_of(product, case):
    return next(each for each in dot_stimuli(product) if each.name == case).operands(product, 0)


def check_ports(name, length, addend):
    product = dot_products()[name].with_ports(length, addend, False)
    for case in dot_stimuli(product):
        operands = case.operands(product, 0).cut(length)
        a, b, c = operands
        assert (a.element, b.element) == product.elements and min(operands.result_shape) > 0, case.name
        assert a.shape[2] == b.shape[2] == (length or a.shape[2]), case.name
        for factor in (a, b) if product.has_scales else ():
            assert factor.scales.shape == (*factor.shape[:2], -(-factor.shape[2] // 32)), case.name
        assert (c and (c.element, c.shape)) == ((product.result, operands.result_shape) if addend else None)


@pytest.mark.parametrize(("length", "addend"), [(1, False), (3, True), (33, False), (None, True)])
@pytest.mark.parametrize("name", ["dot-mxint8-mxf8E5M2-to-bf16", "dot-f8E4M3FN-f4E2M1FN-to-f16"])
def test_every_case_has_the_ports_of_the_unit(name, length, addend):
    check_ports(name, length, addend)


@pytest.mark.slow
@pytest.mark.parametrize("addend", [False, True])
@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 8, 31, 32, 48, 64, 65, 200])
def test_every_case_has_the_ports_of_the_unit_at_other_lengths(length, addend):
    for name in ("dot-mxf4E2M1FN-mxf8E5M2-to-f16", "dot-f8E5M2-f6E2M3FN-to-f32"):
        check_ports(name, length, addend)


@pytest.mark.parametrize("case", ["overflow", "distance-blocks"])
def test_what_the_first_block_gave_the_total_is_in_the_addend(case):
    """In these cases the first block has one small term or two, so an f32 holds it unless it overflows."""
    plain = dot_products()["dot-mxf8E4M3FN-mxf6E3M2FN-to-f32"]
    product = plain.with_ports(None, True, False)
    before, after = operands_of(plain, case), operands_of(product, case)
    addends = decode(after.c.data, product.result).reshape(-1)
    is_finite = np.isfinite(addends)
    assert after.length == before.length - 32 and np.count_nonzero(addends[is_finite]) > 100
    assert np.array_equal(
        all_results(EXACT, plain, before)[is_finite], all_results(EXACT, product, after)[is_finite]
    )


@pytest.mark.slow
def test_the_directed_and_random_cases_stay_small_enough_for_rtl():
    """The limits are twice the products that these suites had before there was a coverage model."""
    for types, limit in (("f4E2M1FN", 4.1e6), ("f8E4M3FN", 8.8e6), ("f8E5M2", 9.1e6)):
        product = dot_products()[f"dot-mx{types}-mx{types}-to-f32"]
        cases = list(dot_stimuli(product))
        last = max(index for index, case in enumerate(cases) if case.test_set is not None)
        operands = [case.operands(product, 0) for case in cases[: last + 1]]
        assert sum(np.prod(each.result_shape) * each.length for each in operands) < limit
