"""What `verify` makes of units that share no code with it."""

from functools import partial

import numpy as np
import pytest

import tosa_mx
from support import dot_checks
from support.dot_units import IntegerUnit, elements, pseudocode, scales
from tosa_mx.designs.accumulator import EXACT, DotOperands, dot_products
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.diagnosis.dot_products.moves import Moves
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.dot_products.simplifying import simplifications
from tosa_mx.diagnosis.search import AsGoodAs, minimise
from tosa_mx.numerics import Tensor, to_user
from tosa_mx.vectors.grading import Verifier

slow = pytest.mark.slow
SMALL = "dot-mxf4E2M1FN-mxf6E2M3FN-to-f32"


def graded(unit, name=SMALL, stimuli=("products", "lanes", "gaussian-1", "gaussian-2"), verifier=None):
    """The diagnosis and its remarks, from a few cases."""
    diagnosis = dot_checks.diagnosis(unit, name, stimuli, verifier=verifier)
    return diagnosis and (diagnosis, diagnosis.symptoms)


@slow
def test_an_exact_function_passes():
    report = tosa_mx.verify(IntegerUnit(), "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32")
    assert report and report.design == tosa_mx.Design()
    assert report.as_dict()["coverage"]["dot-mxf4E2M1FN-mxf4E2M1FN-to-f32"]["cases"] == len(
        dot_checks.cases("dot-mxf4E2M1FN-mxf4E2M1FN-to-f32")
    )


@slow
@pytest.mark.parametrize(
    ("unit", "name", "words"),
    [
        (IntegerUnit(kept=13, group=32), "dot-mxf8E4M3FN-mxf4E2M1FN-to-f32", "keeps 12 bits"),
        (IntegerUnit(kept=30, group=8, cut="floor"), "dot-mxf4E2M1FN-mxint8-to-f32", "keeps 29 bits"),
        (
            IntegerUnit(kept=21, group=64, rounding="zero", with_total=False, result_precision=8),
            "dot-mxf6E3M2FN-mxf4E2M1FN-to-bf16",
            "keeps 20 bits",
        ),
        (
            IntegerUnit(kept=26, group=16, cut="floor", rounding="floor", result_precision=8),
            "dot-mxf8E4M3FN-mxf6E2M3FN-to-bf16",
            "keeps 25 bits",
        ),
        (
            IntegerUnit(kept=14, group=4, cut="away", with_total=False, result_precision=8),
            "dot-mxf6E3M2FN-mxf6E2M3FN-to-bf16",
            "aligns the products",
        ),
        (pseudocode(np.float32), SMALL, "in sequence"),
    ],
)
def test_the_fitted_design_reproduces_a_unit_on_new_data(unit, name, words):
    report = tosa_mx.verify(unit, name)
    assert not report and words in str(report)
    if "not settled" in str(report):
        report = tosa_mx.verify(unit, name, report.design)
    assert dot_checks.reproduces(report.design, unit, name)


@pytest.mark.parametrize(
    ("unit", "stimuli", "fault"),
    [
        (IntegerUnit(flush_elements=True), ["products"], "subnormal_elements=flushed"),
        (IntegerUnit(flush_results=True), ["underflow"], "subnormal_sums=result-flushed"),
        (IntegerUnit(wrap=True), ["scales"], "scale_sum=wraps"),
        (IntegerUnit(nan_scale=2.0**128), ["nan-scales"], "nan_scale=number"),
        (IntegerUnit(nan_element=0), ["nan-elements"], "nan_element=zero"),
        (IntegerUnit(rounding="away"), ["ties"], "rounding=ties-away"),
    ],
)
def test_a_listed_fault_is_named(unit, stimuli, fault):
    diagnosis, _ = graded(unit, "dot-mxf8E4M3FN-mxf4E2M1FN-to-f32", stimuli)
    assert fault in diagnosis.faults[0]
    assert all("scale_sum" in others[0] for others in diagnosis.faults[1:])  # the ends of its range


def negated_lane(products, a, b):
    products[..., 5::32] *= -1


def crossed_lanes(products, a, b):
    order = np.arange(products.shape[-1])
    order[2::32], order[3::32] = order[2::32] + 1, order[3::32] - 1
    products[...] = (elements(a) * scales(a))[:, None] * elements(b)[:, order] * scales(b)


def narrow_multiplier(products, a, b):
    fractions, exponents = np.frexp(products)
    products[...] = np.ldexp(np.trunc(fractions * 16) / 16, exponents)


def one_wrong_product(products, a, b):
    products[(a.values[0][:, None] == 7) & (b.values[0] == 3)] *= 1.5


def stuck_bit(a, b):
    return (IntegerUnit()(a, b).view(np.uint32) | 512).view(np.float32)


def never_cleared(a, b):
    return np.cumsum(IntegerUnit()(a, b)).reshape(1, a.shape[1], b.shape[1])


def transposed(a, b):
    return IntegerUnit()(b, a).reshape(1, a.shape[1], b.shape[1])


@pytest.mark.parametrize(
    ("unit", "words"),
    [
        (IntegerUnit(quirk=one_wrong_product), "multiply code 0x07 by 0x03"),
        pytest.param(stuck_bit, "has 1 in bit 9", marks=slow),
        pytest.param(never_cleared, "is the total cleared", marks=slow),
        (transposed, "the results are transposed"),
    ],
)
def test_an_unlisted_fault_is_measured_and_never_named_as_another(unit, words):
    verifier = Verifier(tosa_mx.Design(), fits=True)
    diagnosis, remarks = graded(unit, verifier=verifier)
    assert words in " ".join([diagnosis.text, *remarks]) and not diagnosis.faults
    design, left_open = verifier.fitted_design()
    assert design == tosa_mx.Design() and words in " ".join(left_open)


@slow
@pytest.mark.parametrize(
    ("quirk", "words"), [(negated_lane, "sign of each product in lane 5"), (crossed_lanes, "2 by 3, 3 by 2")]
)
def test_a_fault_in_a_lane_is_not_put_down_to_the_arithmetic(quirk, words):
    verifier = Verifier(tosa_mx.Design(), fits=True)
    diagnosis, _ = graded(IntegerUnit(quirk=quirk), verifier=verifier)
    assert words in diagnosis.text and verifier.fitted_design()[0] == tosa_mx.Design()


@slow
def test_a_narrow_multiplier_is_an_inner_level():
    diagnosis, _ = graded(IntegerUnit(quirk=narrow_multiplier))
    assert "each product: rounds to e8m3 (3 fraction bits), toward zero" in diagnosis.text


def test_a_change_that_only_makes_up_for_another_goes_with_it():
    """Every sum here is exact or overflows, so nothing shows the rounding."""
    product = dot_products()[SMALL]
    (case,) = (each for each in dot_checks.cases(SMALL) if each.stimulus.name == "carries")
    operands = DotOperands(*case.tensors(0)[0])
    operands.a.scales[0, 0] = 254
    actual = Tensor(product.result, IntegerUnit()(*map(to_user, operands.tensors())))
    sample = DotSample.of(product, [DotEvidence(operands, actual, actual)])
    found = EXACT.changed({"rounding": "toward-zero", "overflow": "infinity"})
    assert sample.fits(found)
    is_as_good = AsGoodAs(found, sample, np.ones(len(sample), bool))
    moves = Moves(product, Measures(sample))
    assert minimise(is_as_good, partial(simplifications, moves, EXACT)) == EXACT


def test_a_rare_code_is_not_blamed_on_the_lane_that_it_fell_in():
    def misread(products, a, b):
        products *= np.where(a.values[0] == 0x80, 127 / 128, 1)[:, None]

    diagnosis, remarks = graded(IntegerUnit(quirk=misread), "dot-mxint8-mxf4E2M1FN-to-f32", ["lanes"])
    assert "the most negative number in arg0" in diagnosis.text and "lane" not in " ".join(remarks)


def test_a_narrow_adder_tree_is_found_to_wrap():
    def wraps(a, b):
        sums = (elements(a)[:, None] * elements(b)).reshape(a.shape[1], b.shape[1], -1, 32).sum(axis=-1)
        scaled = ((sums + 1024) % 2048 - 1024) * scales(a)[:, None, ::32] * scales(b)[:, ::32]
        return scaled.sum(axis=-1)[None].astype(np.float32)

    diagnosis, _ = graded(wraps, stimuli=["carries", "products", "gaussian-33", "sums"])
    assert {"terms.type=q11.4", "terms.overflow=wraps"} <= {names[0] for names in diagnosis.faults}


def test_a_symptom_that_right_results_mostly_share_is_doubted():
    def now_and_then(a, b):
        results = IntegerUnit()(a, b)
        results.flat[::7] *= 1.5 if a.shape[-1] > 32 else 1
        return results

    diagnosis, remarks = graded(now_and_then, stimuli=["gaussian-1", "gaussian-2"])
    assert "add a block to a nonzero total" in diagnosis.text and "may not be the cause" in " ".join(remarks)


@slow
def test_the_sum_is_fitted_around_a_lane_with_an_unlisted_fault():
    unit = IntegerUnit(kept=18, group=32, quirk=negated_lane)
    diagnosis, _ = graded(unit, stimuli=("lanes", "distance-blocks", "groups", "ties"))
    assert "lane 5" in diagnosis.text and "keeps 17 bits" in diagnosis.text and not diagnosis.faults


def test_one_accumulator_serves_where_it_can_and_the_rest_are_exceptions():
    verifier, stimuli = Verifier(tosa_mx.Design(), fits=True), ["nan-elements", "gaussian-1"]
    ignores_nan = IntegerUnit(nan_element=0)
    graded(ignores_nan, "dot-mxf8E4M3FN-mxf4E2M1FN-to-f32", stimuli, verifier)
    assert graded(ignores_nan, SMALL, stimuli, verifier) is None
    assert verifier.fitted_design()[0].accumulator == {"nan_element": "zero"}
    graded(IntegerUnit(), "dot-mxf8E5M2-mxf4E2M1FN-to-f32", stimuli, verifier)
    graded(ignores_nan, "dot-mxf4E2M1FN-mxf8E5M2-to-f32", stimuli, verifier)
    assert verifier.fitted_design()[0].accumulator == {
        "nan_element": "zero",
        "dot-mxf8E5M2-mxf4E2M1FN-to-f32": {},
    }
