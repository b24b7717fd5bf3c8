"""Where kernels that read the wrong operands are said to go wrong, and what they are said to read."""

from functools import cache

import numpy as np
import pytest

import tosa_mx
from support import misreading_units as units
from support.dot_units import elements, scales
from tosa_mx.designs import accumulators_of
from tosa_mx.designs.accumulator import DotOperands, dot_products
from tosa_mx.diagnosis.addressing import locate, unequal, values_in
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.numerics import Tensor, to_user
from tosa_mx.vectors.suite import cases_of

FP4, MIXED = "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32", "dot-mxf8E4M3FN-mxf4E2M1FN-to-f32"
EXACT = tosa_mx.Design()
SEQUENCE = tosa_mx.Design(accumulator={"sum": "sequence"})
TENSOR_CORE = tosa_mx.Design(
    accumulator={"sum": "aligned", "bits": 13, "type": "e8m13", "rounding": "toward-zero"}
)
ALL_FAULTS = units.FAULTS | units.BATCH_FAULTS | units.ADDEND_FAULTS
FROM_REPORTS = (
    "odd-last-block",
    "past-33",
    "late-rows-scrambled",
    "nibbles",
    "no-scales",
    "vector-main-loop",
    "batch-stride",
)


@cache
def vectors(product, design):
    return [case.tensors(0) for case in cases_of(product, design)]


def located(unit, name=FP4, design=EXACT, addend=False, batch=False):
    """Return the location of a unit's faults, and a mask of its results that are not the design's."""
    product = dot_products()[name].with_ports(None, addend, batch)
    cases = [
        DotEvidence(DotOperands(*operands), expected, Tensor(expected.format, unit(*map(to_user, operands))))
        for operands, expected in vectors(product, design)
    ]
    mismatched = unequal(values_in(case.expected for case in cases), values_in(case.actual for case in cases))
    return locate(product, accumulators_of(design).of(product), cases), mismatched


def of_fault(fault, arithmetic, name=FP4, design=EXACT):
    ports = {"addend": fault in units.ADDEND_FAULTS, "batch": fault in units.BATCH_FAULTS}
    with np.errstate(all="ignore"):
        return located(ALL_FAULTS[fault][0](arithmetic.matmul_t), name, design, **ports)


def assert_described(fault, text):
    assert all(words in text for words in ALL_FAULTS[fault][1:]), text
    assert "lane" not in text or "lanes" in fault or fault in ("nibbles", "two-faults")


@pytest.mark.parametrize(
    "fault",
    [each if each in FROM_REPORTS[:2] else pytest.param(each, marks=pytest.mark.slow) for each in ALL_FAULTS],
)
def test_a_misread_is_described_and_kept_from_the_fit(fault):
    location, mismatched = of_fault(fault, EXACT)
    assert_described(fault, location.text)
    assert not (mismatched & location.usable).any()


@pytest.mark.slow
@pytest.mark.parametrize("fault", FROM_REPORTS)
@pytest.mark.parametrize(("arithmetic", "design"), [(TENSOR_CORE, EXACT), (SEQUENCE, TENSOR_CORE)])
def test_arithmetic_that_the_design_does_not_declare_hides_no_misread(fault, arithmetic, design):
    location, _ = of_fault(fault, arithmetic, MIXED, design)
    assert_described(fault, location.text)
    assert not location.is_complete


@pytest.mark.parametrize(
    "accumulator",
    [
        {"sum": "aligned", "bits": 13, "type": "e8m13", "rounding": "toward-zero"},
        pytest.param({"subnormal_elements": "flushed"}, marks=pytest.mark.slow),
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in (
                {"sum": "blocks", "type": "bf16"},
                {"sum": "blocks", "type": "f16"},
                {"sum": "blocks", "type": "q24.16"},
                {"sum": "aligned", "bits": 6},
                {"lanes_left_out": [7]},
                {"scale_offset": 1},
                {"scale_sum": "wraps"},
            )
        ),
    ],
    ids=str,
)
def test_what_a_design_can_state_is_left_to_the_fit(accumulator):
    location, mismatched = located(tosa_mx.Design(accumulator=accumulator).matmul_t)
    assert mismatched.any() and location.usable.all() and not location.findings


@pytest.mark.slow
def test_a_narrow_multiplier_is_not_blamed_on_the_shapes_of_the_cases_that_show_it():
    def keeps_four_bits(a, b):
        fractions, exponents = np.frexp((elements(a) * scales(a))[:, None] * (elements(b) * scales(b)))
        return np.ldexp(np.trunc(fractions * 16) / 16, exponents).sum(axis=2)[None].astype(np.float32)

    with np.errstate(all="ignore"):
        location, mismatched = located(keeps_four_bits, "dot-mxf8E5M2-mxf8E5M2-to-f32")
    assert mismatched.any() and not location.text


@pytest.mark.slow
def test_a_misread_is_a_fault_of_the_report_only_if_it_explains_every_bit():
    def also_flushes(a, b):
        results = units.FAULTS["past-33"][0](EXACT.matmul_t)(a, b)
        return np.where(abs(results) < 2.0**-126, 0, results)

    assert of_fault("past-33", EXACT)[0].added_to(None).faults == (("only-33-blocks",),)
    diagnosis = located(also_flushes)[0].added_to(None)
    assert diagnosis.findings == (("only-33-blocks",),) and not diagnosis.faults


@pytest.mark.slow
def test_the_arithmetic_is_fitted_around_a_misread():
    report = tosa_mx.verify(units.FAULTS["past-33"][0](TENSOR_CORE.matmul_t), MIXED)
    assert not report and "only the first 33 blocks" in str(report) and "13 bits" in str(report)


@pytest.mark.slow
def test_a_misread_is_described_against_a_reference_that_no_design_gives():
    def reference(a, b):
        return (EXACT.matmul_t(a, b).view(np.uint32) ^ 1).view(np.float32)

    report = tosa_mx.verify(units.FAULTS["odd-last-block"][0](reference), FP4, reference=reference)
    assert not report and "against the reference: in the results that have an odd number" in str(report)
