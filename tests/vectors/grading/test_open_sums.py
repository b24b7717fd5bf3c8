"""Under an open sum, a faulty unit fails and a sound one passes, even where TOSA's bound allows anything."""

import json
from functools import cache, partial

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from tosa_mx.designs.accumulator import dot_products
from tosa_mx.numerics import Tensor, real_values, to_user
from tosa_mx.vectors.grading.grade import Results
from tosa_mx.vectors.grading.judges import judge, with_undecided_excused
from tosa_mx.vectors.suite import cases_of, entry_of

OCP = tosa_mx.Design("ocp")
DOT = "dot-mxf8E4M3FN-mxf4E2M1FN-to-"
DTYPES = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32}


@cache
def vectors(name, length):
    product = dot_products()[name].with_ports(length, False, False)
    cases = ((case, case.tensors(0)) for case in cases_of(product, OCP))
    return {entry_of(case, *tensors): tensors for case, tensors in cases}


def failing_cases(unit, name, length=None):
    grades = []
    for entry, (operands, expected) in vectors(name, length).items():
        actual = Tensor(expected.format, unit(*operands, to=expected.format.name).view(expected.data.dtype))
        grades.append(judge(entry, Results(operands, expected, actual), OCP))
    return [grade.entry.stimulus for grade in with_undecided_excused(grades) if not grade.exact]


def in_float64(multiply, a, b, to):
    with np.errstate(all="ignore"):
        return multiply(real_values(a), real_values(b)).astype(DTYPES[to])


def product(a, b):
    return a @ b.swapaxes(1, 2)


def dropping(positions, a, b):
    a[..., positions] = 0
    return product(a, b)


def zero_for_long_dense_rows(a, b):
    return np.where(np.count_nonzero(a, axis=2, keepdims=True) > 8192, 0, product(a, b))


def saturating(a, b):
    """Stop at 128 times the largest product that the two rows could give."""
    limits = 128 * product(*(np.abs(each).max(axis=2, keepdims=True) for each in (a, b)))
    return np.where(np.isfinite(limits), product(a, b).clip(-limits, limits), product(a, b))


def misreading_one_significand(a, b):
    fractions, exponents = np.frexp(a)
    return product(np.ldexp(np.where(fractions == 15 / 16, 14 / 16, fractions), exponents), b)


FAULTS = {
    "zero for long dense rows": (zero_for_long_dense_rows, "large-3x1x16384"),
    "middle blocks dropped": (partial(dropping, slice(2048, -64)), "large-2x3x4064"),
    "one element dropped": (partial(dropping, slice(9001, 9002)), "large-2x3x16416"),
    "the last block dropped": (partial(dropping, slice(16384, None)), "large-2x3x16416"),
    "saturation": (saturating, "shape-one-sign"),
    "one significand misread": (misreading_one_significand, "lone-products"),
}


@pytest.mark.parametrize("result", ["bf16", pytest.param("f16", marks=pytest.mark.slow)])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_unit_fails(fault, result):
    multiply, case = FAULTS[fault]
    assert any(name.startswith(case) for name in failing_cases(partial(in_float64, multiply), DOT + result))


WITH_INFINITIES = "dot-mxf8E5M2-mxf8E4M3FN-to-"


def replacing(is_replaced, value, a, b):
    sums = product(a, b)
    return np.where(is_replaced(sums), value, sums)


def cutting_to_five_bits(a, b):
    fractions, exponents = np.frexp(product(a, b))
    return np.ldexp(np.rint(fractions * 32), exponents - 5)


def clamping_large_operands(a, b):
    return product(np.where(np.isfinite(a), a.clip(-(2.0**63), 2.0**63), a), b)


def overflows(sums):
    return np.isfinite(sums) & (np.abs(sums) > 2.0**128)


FAULTS_THAT_TOSA_ALLOWS = {
    "zero for an infinity": partial(replacing, np.isinf, 0),
    "an infinity without its sign": partial(replacing, np.isinf, np.inf),
    "zero for an overflow": partial(replacing, overflows, 0),
    "an overflow without its sign": partial(replacing, overflows, np.inf),
    "NaN for an infinity": partial(replacing, np.isinf, np.nan),
    "large operands clamped": clamping_large_operands,
    "results of five bits": cutting_to_five_bits,
}


@pytest.mark.parametrize(
    "result", ["f16", *(pytest.param(x, marks=pytest.mark.slow) for x in ("bf16", "f32"))]
)
@pytest.mark.parametrize("fault", FAULTS_THAT_TOSA_ALLOWS)
def test_an_overflow_or_a_short_sum_does_not_excuse_any_result(fault, result):
    assert failing_cases(partial(in_float64, FAULTS_THAT_TOSA_ALLOWS[fault]), WITH_INFINITIES + result, 32)


@pytest.mark.parametrize(
    "result", ["f16", *(pytest.param(x, marks=pytest.mark.slow) for x in ("bf16", "f32"))]
)
@pytest.mark.parametrize(
    "choices",
    [
        {"overflow": "infinity"},
        {"overflow": "largest"},
        {"overflow": "saturates"},
        {"operands": "rounded", "join": "rounded"},
        {"operands": "bf16", "type": "f32"},
    ],
    ids=str,
)
def test_a_total_may_overflow_in_any_usual_way(choices, result):
    matmul_t = tosa_mx.Design(accumulator={"sum": "sequence"} | choices).matmul_t
    name = WITH_INFINITIES + result
    assert not failing_cases(lambda a, b, to: matmul_t(to_user(a), to_user(b), to=to), name, 32)


def test_zeros_fail_every_shape_case_at_the_longest_fixed_length():
    product = dot_products()[DOT + "bf16"].with_ports(16384, False, False)
    shapes = [case for case in cases_of(product, OCP) if case.stimulus.name.startswith(("shape-", "large-"))]
    assert len(shapes) > 5
    for case in shapes:
        operands, expected = case.tensors(0)
        results = Results(operands, expected, Tensor(expected.format, np.zeros_like(expected.data)))
        grade = judge(entry_of(case, operands, expected), results, OCP)
        assert not (grade.exact or grade.is_undecided), case.name


CHAIN = {"sum": "sequence"}
SOUND = {
    "a chain": CHAIN,
    "two chains": CHAIN | {"terms": CHAIN | {"length": "row", "interleave": 2}},
    "a tree": {"sum": "blocks", "group": 0, "join": "halves"},
    "the pseudocode": CHAIN | {"operands": "rounded", "join": "rounded"},
    "13 aligned bits": {"sum": "aligned", "bits": 13, "cut": "downward", "type": "f32"},
}


@pytest.mark.parametrize(
    "name",
    [
        DOT + "bf16",
        *(pytest.param(name, marks=pytest.mark.slow) for name in (DOT + "f16", "dot-mxint8-mxint8-to-bf16")),
    ],
)
@pytest.mark.parametrize("way", SOUND)
def test_a_sound_unit_passes_although_its_total_is_narrow(way, name):
    matmul_t = tosa_mx.Design(accumulator=SOUND[way]).matmul_t
    assert not failing_cases(lambda a, b, to: matmul_t(to_user(a), to_user(b), to=to), name)


def write_results(suite, folder, is_zeroed):
    for case in json.loads((suite / "manifest.json").read_text())["cases"]:
        expected = np.load(suite / case["name"] / "expected.npz")["out0"]
        (folder / case["name"]).mkdir(parents=True)
        outputs = np.zeros(expected.shape) if is_zeroed(case["name"]) else expected
        np.savez(folder / case["name"] / "outputs.npz", out0=outputs)
    return folder


def test_a_case_that_cannot_decide_passes_only_beside_a_shape_case_of_its_size(cli, tmp_path):
    suite, cases = tmp_path / "suite", ("gaussian-33", "shape-2x3x32", "shape-3x2x1024")
    cli("generate", "-o", suite, "--design=ocp", *(f"--select={DOT}bf16-{case}" for case in cases))
    results = write_results(suite, tmp_path / "results", lambda name: "gaussian" in name)
    status, out, _ = cli("verify", suite, results)
    assert status == 0 and "They give no verdict" in out
    status, out, _ = cli("verify", suite, results, "--exclude=*x1024", "--format=json")
    assert status == 1
    assert [case["exact"] for case in json.loads(out)["cases"]] == [False, True]
    assert json.loads(out)["coverage"][f"{DOT}bf16"]["undecided"] == [f"{DOT}bf16-gaussian-33"]


@pytest.mark.parametrize("result", DTYPES)
def test_zeros_for_long_rows_of_your_own_are_no_pass(cli, tmp_path, result):
    a, b = np.random.default_rng(0).normal(size=(2, 2, 32768)).astype(np.float32)
    np.savez(inputs := tmp_path / "inputs.npz", a=a / 16, b=b)
    suite = tmp_path / "suite"
    cli("generate", "-o", suite, "--design=ocp", "--inputs", inputs, f"--select={DOT}{result}-*")
    assert cli("verify", suite, write_results(suite, tmp_path / "right", lambda name: False)).status == 0
    status, out, _ = cli("verify", suite, write_results(suite, tmp_path / "zeros", lambda name: True))
    assert status == 1 and ("beyond the tolerance" if result == "f32" else "far off") in out
