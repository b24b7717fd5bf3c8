"""`verify` works out whole units, which share no code with it, from the default vectors."""

from functools import partial

import numpy as np
import pytest

import tosa_mx
from support import dot_checks, kernels, outside
from support.datapaths import Adder, Datapath, random_datapath
from support.dot_units import elements, scales
from support.recordings import SLICE, recorded_products, same_bits
from tosa_mx.designs import accumulators_of
from tosa_mx.designs.accumulator import EXACT, all_results, dot_products
from tosa_mx.diagnosis.dot_products import learning
from tosa_mx.diagnosis.dot_products.edits import without_level
from tosa_mx.diagnosis.dot_products.grouping import Grouping, likely_groupings
from tosa_mx.diagnosis.dot_products.trials import aimed_trials
from tosa_mx.numerics import to_user
from tosa_mx.vectors.dot_stimulus.probes import probes
from tosa_mx.vectors.grading import Verifier
from tosa_mx.vectors.stimulus import Draws

slow = pytest.mark.slow
FP8, FP4 = "dot-mxf8E4M3FN-mxf8E4M3FN-to-f32", "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32"
PROBES = ["lanes", "scales", "tree-lanes", "tree-blocks", "sums"]


@pytest.fixture
def without_presets(monkeypatch):
    """The known units are tried first, so a test of measuring must take them away."""
    monkeypatch.setattr(learning, "_presets", list)


def name_of(a, b):
    return f"dot-{'-'.join('mx' + each.value_type.removeprefix('mx') for each in (a, b))}-to-f32"


def declared(table):
    """Return a unit that the package computes. It serves where the test is not about the model."""
    return tosa_mx.Design(accumulator=table).matmul_t


def test_the_imitations_give_the_recorded_results():
    seen = set()
    for kernel, a, b, recorded in recorded_products(SLICE):
        assert same_bits(recorded, kernels.RECORDED[kernel](a, b)).all(), kernel
        seen.add(kernel)
    assert seen == set(kernels.RECORDED)


@slow
@pytest.mark.parametrize(
    "stem",
    [
        "f32_fma.f8E4M3FN.f8E4M3FN",
        "bf16_core.f8E4M3FN.f8E4M3FN",
        "dot_scaled.f4E2M1FN.f4E2M1FN",
        "dot_scaled.f8E4M3FN.f8E4M3FN",
        "fp8_promote.f8E4M3FN.f8E4M3FN",
        "int8_promote.mxint8.mxint8",
    ],
)
def test_the_design_learnt_from_an_imitation_gives_the_whole_recording(stem, without_presets):
    products = list(recorded_products(outside.reference_data(f"silicon/h100/{stem}.npz")))
    kernel, a, b, _ = products[0]
    design = tosa_mx.verify(kernels.RECORDED[kernel], name_of(a, b)).design
    for _, a, b, recorded in products:
        assert same_bits(recorded, kernels.RECORDED[kernel](a, b)).all()
        assert same_bits(recorded, design.matmul_t(a, b)).all()


@slow
@pytest.mark.parametrize(
    ("unit", "name"),
    [
        (kernels.VARIANTS["tf32_core"], FP4),
        (kernels.VARIANTS["f16_core"], "dot-mxf6E3M2FN-mxf4E2M1FN-to-f32"),
        (kernels.VARIANTS["bf16_promote_2"], FP4),
        (kernels.promoted, "dot-mxf8E5M2-mxf4E2M1FN-to-f32"),
    ],
)
def test_other_ways_of_feeding_the_core_are_learnt(unit, name, without_presets):
    assert dot_checks.reproduces(tosa_mx.verify(unit, name).design, unit, name)


@slow
@pytest.mark.parametrize("zero_byte", [0, 2.0**-127])
def test_a_core_that_only_the_extremes_show_is_learnt(zero_byte):
    """Within a block of MXFP4 the core loses no bits, so ordinary data shows only the total in f32."""
    unit = partial(kernels.scaled_first, zero_byte=zero_byte, promote_every=1)
    assert dot_checks.reproduces(tosa_mx.verify(unit, FP4).design, unit, FP4)


@slow
def test_a_known_core_is_recognised_whichever_way_its_sums_are_scaled():
    """In MXFP6, a single result of the suite shows that this core takes two steps for a block."""
    core = {"sum": "aligned", "bits": 13, "group": 16, "type": "e8m13", "rounding": "toward-zero"}
    unit = declared({"sum": "sequence", "terms": {"length": 32, **core, "apply_scales": "a-then-b"}})
    assert "gives every result" in str(tosa_mx.verify(unit, "dot-mxf6E2M3FN-mxf6E2M3FN-to-f32"))


@pytest.mark.parametrize("types", ["mxf8E5M2-mxint8", "mxf8E4M3FN-mxf4E2M1FN"])
@pytest.mark.parametrize("stimulus", ["scaled-elements", "design-extremes"])
def test_the_suite_shows_the_type_that_is_fed_when_scale_byte_0_is_zero(types, stimulus):
    cases = dot_checks.cases(f"dot-{types}-to-f32", {"accumulator": {"sum": "sequence"}})
    operands, _ = next(case for case in cases if case.stimulus.name == stimulus).tensors(0)
    a, b = map(to_user, operands)
    bf16, tf32 = (kernels.scaled_first(a, b, fed=fed, zero_byte=0, group=8) for fed in ("bf16", "tf32"))
    assert not same_bits(bf16, tf32).all()


def test_without_its_outermost_level_a_unit_sums_the_whole_row_as_the_next_did():
    core = {"sum": "aligned", "group": 16, "type": "f32", "rounding": "toward-zero"}
    design = tosa_mx.Design(accumulator={"terms": {"length": 512, **core}})
    product = dot_products()[FP4]
    flat = without_level(0, accumulators_of(design).of(product))
    assert flat.departures() == core | {"result_rounding": "ties-even"}


@pytest.mark.parametrize("name", [FP4, "dot-mxf6E2M3FN-mxf4E2M1FN-to-f32"])
def test_the_trials_tell_a_chain_from_a_tree_where_only_overflow_can(name):
    product = dot_products()[name]
    units = [EXACT.changed({"sum": "blocks", "group": 8, "join": join}) for join in ("stepwise", "pairwise")]
    for unit in units:
        operands = aimed_trials(unit, product)["extremes"].operands(product)
        assert not np.array_equal(*(all_results(each, product, operands) for each in units), equal_nan=True)


_EACH_BLOCK = {
    "sum": "sequence",
    "type": "f32",
    "scale_sum": "f32",
    "terms": {"length": 32, "apply_scales": "both"},
}
_CORE = {"sum": "aligned", "type": "f32", "rounding": "toward-zero", "zero": "positive-total"}


@pytest.mark.parametrize(
    ("name", "table", "change"),
    [
        (FP4, _EACH_BLOCK, {"zero": "ieee"}),
        ("dot-mxf8E4M3FN-mxf8E5M2-to-bf16", _EACH_BLOCK, {"zero": "ieee"}),
        ("dot-mxf8E4M3FN-mxf8E4M3FN-to-bf16", _CORE, {"lowest_alignment": -133}),
        ("dot-mxint8-mxf4E2M1FN-to-bf16", _CORE, {"lowest_alignment": -133}),
    ],
)
def test_the_suite_shows_a_choice_that_changes_only_the_sign_of_a_zero(name, table, change):
    cases = [case for case in dot_checks.cases(name) if case.stimulus.name.startswith("zero")]
    units = [EXACT.changed(each) for each in (table, table | change)]
    operands = [case.stimulus.operands(case.conversion, 0) for case in cases]
    results = [[all_results(unit, dot_products()[name], each) for each in operands] for unit in units]
    assert (np.signbit(np.concatenate(results[0])) != np.signbit(np.concatenate(results[1]))).any()


@slow
@pytest.mark.parametrize("seed", [10, 20, 27, 3010, 3036])
def test_a_random_datapath_is_reproduced_on_new_data(seed):
    name, unit = random_datapath(seed)
    assert dot_checks.reproduces(tosa_mx.verify(unit, name).design, unit, name)


@slow
@pytest.mark.parametrize("preset", ["ada", "blackwell", "cdna3"])
def test_a_known_unit_is_recognised(preset):
    unit = tosa_mx.Design(preset).matmul_t
    assert dot_checks.reproduces(tosa_mx.verify(unit, FP8).design, unit, FP8)


def test_two_levels_are_reported_as_a_pipeline(without_presets):
    diagnosis = dot_checks.diagnosis(kernels.promoted, FP8, PROBES)
    inner, scaling, total, verdict = diagnosis.remarks[:4]
    assert inner.startswith("1. each 32 products: aligns the products") and "keeps 13 bits" in inner
    assert scaling == "2. scales: multiplies each sum by both scales; multiplies the scales in f32"
    assert total.startswith("3. total: adds those sums in sequence")
    assert "ordinary data: reproduced" in verdict and "the extremes: reproduced" in verdict
    assert ("terms.bits=13",) in diagnosis.faults


@pytest.mark.parametrize("is_scaled_first", [True, pytest.param(False, marks=slow)])
def test_a_fixed_grid_is_recognised_as_fixed_point(is_scaled_first):
    def on_a_grid(a, b):
        factors = scales(a)[:, None] * scales(b)
        products = elements(a)[:, None] * elements(b) * (factors if is_scaled_first else 1)
        terms = np.rint(products * 2.0**16) / 2**16 * (1 if is_scaled_first else factors)
        return terms.sum(axis=-1)[None].astype(np.float32) + 0

    diagnosis = dot_checks.diagnosis(on_a_grid, FP8, ["lanes", "distance", "subnormals", "gaussian-2"])
    assert "fixed point on a grid of 2^-16" in diagnosis.text
    assert not any(word in diagnosis.text for word in ("flush", "scale sum"))


@slow
def test_the_next_suite_separates_what_the_first_could_not():
    """A floor this low shows only in a few sums of tiny terms, and the first suite is given none."""
    unit = declared({"sum": "aligned", "group": 8, "bits": 14, "lowest_alignment": -139, "operands": "bf16"})
    verifier = Verifier(tosa_mx.Design(), fits=True)
    first = dot_checks.diagnosis(unit, FP4, ["lanes", "tree-blocks", "sums"], verifier=verifier)
    assert "gives every result" in first.text
    assert any(each.startswith("not settled") and "at the extremes" in each for each in first.remarks)
    cases = ["scaled-elements", "design-sums", "design-extremes"]  # The first shows the operands' type.
    second = dot_checks.diagnosis(unit, FP4, cases, verifier.fitted_design()[0])
    assert "lowest_alignment=-139" in [name for names in second.faults for name in names]


@slow
def test_a_unit_outside_the_model_gets_only_a_guess():
    def sorts_first(a, b):
        products = (elements(a) * scales(a))[:, None] * (elements(b) * scales(b))
        with np.errstate(all="ignore"):
            return np.cumsum(np.sort(products).astype(np.float32), axis=-1)[None, ..., -1]

    diagnosis = dot_checks.diagnosis(sorts_first, FP8, [*PROBES, "random"])
    assert not diagnosis.faults and "gives every result" not in diagnosis.text
    assert "ordinary data: not reproduced" in " ".join(diagnosis.remarks)


@pytest.mark.parametrize("grouping", [Grouping(8), Grouping(12), Grouping(16, 2), Grouping(32, 4)])
def test_groups_are_measured_from_terms_that_cancel(grouping):
    inner = Adder("aligned", grouping.length, kept=8)
    unit = Datapath(Adder("exact", 1), inner, grouping.length, grouping.interleave)
    positions = np.random.default_rng(0).random((400, 48)).argsort()[:, :3]
    terms, results = np.tile([-1.0, 2.0**-12, 1.0], (400, 1)), []
    for places in positions:
        row = np.zeros(96)
        row[places] = terms[0]
        results.append(unit.dot(np.ldexp(row, 400).tolist(), [0] * 96, [0] * 96))
    assert likely_groupings(terms, positions, np.array(results))[0] == grouping


@pytest.mark.parametrize("types", ["mxf4E2M1FN-mxf4E2M1FN", "mxf8E5M2-mxf4E2M1FN", "mxf4E2M1FN-mxf8E5M2"])
def test_the_probes_stay_within_their_share_of_the_suite(types):
    """The smallest released suite of any dot product has 2,055,744 products."""
    product = dot_products()[f"dot-{types}-to-f32"]
    cases = [make(product, Draws(name)) for name, _, make in probes(product, EXACT)]
    assert sum(np.prod(each.result_shape) * each.length for each in cases) <= 0.75 * 2_055_744
