"""A float sum passes only if it is accurate, however wide TOSA's bound is."""

import json

import numpy as np
import pytest

import tosa_mx
from support.one_operator import model_text, mx, typed
from support.outside import reference_data
from support.summing import DTYPES, by_blocks, in_pairs, in_sequence, in_sorted_order, summing_operator

# Each is an operator with the types of its factors, its accumulator and its result.
KINDS = """
reduce_sum f32 f32 f32; reduce_sum bf16 f32 bf16; reduce_sum f16 f16 f16
avg_pool2d f32 f32 f32; avg_pool2d bf16 f32 bf16; avg_pool2d f16 f32 f16; avg_pool2d f16 f16 f16
avg_pool2d f8E4M3FN f16 f8E4M3FN; avg_pool2d f8E5M2 f16 f8E5M2
matmul f32 f32 f32; matmul bf16 f32 f32; matmul f16 f32 f32; matmul f16 f16 f16
matmul f8E4M3FN f32 f32; matmul f8E5M2 f16 f16
matmul_t mxf4E2M1FN f32 f32; matmul_t mxf4E2M1FN f32 bf16; matmul_t mxf8E4M3FN f32 f32
matmul_t bf16 bf16 bf16
conv2d f32 f32 f32; conv2d bf16 f32 bf16; conv2d f16 f32 f16; conv2d f16 f16 f16; conv2d f16 bf16 f16
conv2d mxf8E4M3FN f32 f16; conv2d f8E4M3FN f16 f16
conv3d f32 f32 f32; conv3d mxf4E2M1FN f32 f32; conv3d f16 f16 f16
depthwise_conv2d f32 f32 f32; depthwise_conv2d f16 f16 f16; depthwise_conv2d f8E5M2 f32 f32
transpose_conv2d f32 f32 f32; transpose_conv2d mxf4E2M1FN f32 f32; transpose_conv2d f16 f16 f16
"""
KINDS = [kind.strip() for kind in KINDS.strip().replace("\n", ";").split(";")]
LENGTHS = [32, 1024, *(pytest.param(each, marks=pytest.mark.slow) for each in (128, 4096, 16384))]
ONE_SUM = [
    "matmul f32 f32 f32",
    "matmul_t mxf4E2M1FN f32 bf16",
    "reduce_sum f16 f16 f16",
    "avg_pool2d f8E4M3FN f16 f8E4M3FN",
]
FAULTS = {
    "zeros": lambda terms: 0 * terms.sum(axis=-1),
    "a lost block": lambda terms: terms[..., 32:].sum(axis=-1),
    "5% high": lambda terms: 1.05 * terms.sum(axis=-1),
}


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("kind", KINDS)
def test_sound_sums_pass_and_faulty_ones_do_not(kind, length):
    case = summing_operator(*kind.split(), length)
    exact, first_block = case.terms.sum(axis=-1), case.terms[..., :32].sum(axis=-1)
    assert case.judged(exact * 0).status != 0
    for order in (in_sequence, in_pairs, by_blocks, in_sorted_order):
        status = case.judged(order(case.terms, DTYPES[case.accumulator])).status
        assert status == 0 if case.accumulator == "f32" else status != 1, order
    if case.accumulator == "f32":
        for faulty in (exact - first_block, exact + first_block, exact * 1.05):
            assert case.judged(faulty).status != 0


@pytest.mark.parametrize("kind", ["reduce_sum f32 f32 f32", "matmul_t mxf8E4M3FN f32 f32"])
def test_one_lost_term_of_a_long_sum_is_seen(kind):
    case = summing_operator(*kind.split(), 16384)
    report = case.judged(case.terms[..., 1:].sum(axis=-1))
    assert (report.status, report.values[0].conforms) == (3, True)


def test_a_sum_that_no_order_rounds_must_be_exact():
    case = summing_operator("matmul_t", "mxf4E2M1FN", "f32", "f32", 16384)
    totals = case.terms.sum(axis=-1)
    assert (in_sorted_order(case.terms, np.float32) == totals).all()
    totals[0, 1, 2] += 1 / 64
    assert case.judged(totals).status == 3


def test_a_short_f16_sum_passes():
    case = summing_operator("matmul", "f16", "f16", "f16", 128)
    assert case.judged(in_sequence(case.terms, np.float16))


STRUCTURED = {
    "constant": np.full(16384, 0.1),
    "cancelling constants": np.repeat([0.1, -0.2], [8192, 4096]),
    "absorbed": np.concatenate([[1e4], np.full(4096, 4e-4), [-1e4]]),
    "lost to cancellation": np.array([1e8, 1, -1e8]),
    "centred": (normal := np.random.default_rng(0).normal(size=4096)) - normal.mean(),
    "log-normal": np.exp(5 * normal),
}


@pytest.mark.parametrize("name", STRUCTURED)
def test_f32_sums_pass_even_where_their_errors_are_not_random(name):
    terms = np.float32(STRUCTURED[name])
    model = tosa_mx.parse(model_text("reduce_sum", [typed(terms, "f32")], ["1xf32"], "axis = 0 : i32"))
    for order in (terms, terms[::-1], np.sort(terms)):
        assert tosa_mx.compare(model, {"out0": np.cumsum(order)[-1:]}, [terms])
    shuffled = np.cumsum(np.random.default_rng(1).permutation(terms))[-1:]
    # That order absorbs 244 small terms, just as if a unit had lost them.
    assert tosa_mx.compare(model, {"out0": shuffled}, [terms]).status == (3 if name == "absorbed" else 0)


# With each of these seeds, the fault leaves the sum within what rounding could explain.
@pytest.mark.parametrize(
    ("kind", "fault", "seed"),
    [
        ("matmul f32 f32 f32", "a lost block", 21),
        ("matmul f32 f32 f32", "5% high", 35),
        ("matmul_t mxf4E2M1FN f32 bf16", "a lost block", 18),
        ("reduce_sum f16 f16 f16", "a lost block", 1),
        ("avg_pool2d f8E4M3FN f16 f8E4M3FN", "zeros", 25),
        ("avg_pool2d f8E4M3FN f16 f8E4M3FN", "a lost block", 12),
        ("avg_pool2d f8E4M3FN f16 f8E4M3FN", "5% high", 2),
    ],
)
def test_one_long_sum_does_not_pass_a_fault_by_chance(kind, fault, seed):
    case = summing_operator(*kind.split(), 16384, seed, rows=1, columns=1)
    report = case.judged(FAULTS[fault](case.terms))
    assert report.status == 3
    assert "to rule out a lost block" in str(report) and "larger batch" in report.notes[0]
    assert case.judged(case.terms.sum(axis=-1))
    if case.accumulator == "f32":
        for order in (in_sequence, in_pairs, by_blocks, in_sorted_order):
            assert case.judged(order(case.terms, np.float32))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ONE_SUM)
def test_one_long_sum_passes_a_fault_only_if_that_gives_the_right_number(kind):
    for seed in range(60):
        case = summing_operator(*kind.split(), 16384, seed, rows=1, columns=1)
        right = case.rounded(case.terms.sum(axis=-1))
        for fault in FAULTS.values():
            assert not case.judged(fault(case.terms)) or case.rounded(fault(case.terms)) == right
        for order in (in_sequence, in_pairs, by_blocks, in_sorted_order):
            status = case.judged(order(case.terms, DTYPES[case.accumulator])).status
            assert status == 0 if case.accumulator == "f32" else status != 1


@pytest.mark.parametrize("element", ["bf16", "f16"])
def test_a_bias_may_join_the_rounded_total_as_in_the_specification(element):
    dtype, zero = DTYPES[element], (f"const 1x{element}", "0.0")
    attributes = "acc_type = f32, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, "
    attributes += "dilation = array<i64: 1, 1>"
    for seed in range(12):
        random = np.random.default_rng(seed)
        image, weights = random.normal(size=(2, 1, 1, 1, 4096)).astype(dtype)
        inputs = [image, weights, random.normal(size=1).astype(dtype)]
        operands = [*(typed(each, element) for each in inputs), zero, zero]
        model = tosa_mx.parse(model_text("conv2d", operands, [f"1x1x1x1x{element}"], attributes))
        total = in_pairs(image.astype(np.float32) * weights.astype(np.float32), np.float32)[..., None]
        assert tosa_mx.compare(model, {"out0": total.astype(dtype) + inputs[2]}, inputs), seed


@pytest.mark.parametrize("accumulator", [np.float16, np.float32])
def test_many_right_rows_do_not_excuse_one_that_lost_a_block(accumulator):
    terms = np.random.default_rng(0).random((128, 2048)).astype(np.float16)
    model = tosa_mx.parse(model_text("reduce_sum", [typed(terms, "f16")], ["128x1xf16"], "axis = 1 : i32"))
    totals = in_pairs(terms, accumulator).astype(np.float16)[:, None]
    assert tosa_mx.compare(model, {"out0": totals}, [terms])
    totals[-1] = terms[-1, :-32].sum(dtype=np.float64)
    report = tosa_mx.compare(model, {"out0": totals}, [terms])
    assert report.status == 3 and "to rule out a lost block" in str(report)


def test_more_rows_decide_what_one_long_f16_sum_cannot():
    cases = [summing_operator("reduce_sum", "f16", "f16", "f16", 16384, 3, rows, 1) for rows in (1, 12)]
    assert [case.judged(in_pairs(case.terms, np.float16)).status for case in cases] == [3, 0]


@pytest.mark.parametrize("others", [0, 1], ids=["zeros", "copies"])
def test_rows_of_padding_and_repeated_rows_are_no_evidence(others):
    terms = np.random.default_rng(0).normal(size=16384).astype(np.float32)
    terms[:32] = 0.1 / 32
    x = np.stack([terms, *[terms * others] * 15])
    model = tosa_mx.parse(model_text("reduce_sum", [typed(x, "f32")], ["16x1xf32"], "axis = 1 : i32"))
    sound, faulty = (x[:, start:].sum(axis=1, keepdims=True) for start in (0, 32))
    assert [tosa_mx.compare(model, {"out0": each}, [x]).status for each in (sound, faulty)] == [0, 3]


@pytest.mark.parametrize("rows", [1, 4])
def test_a_block_lost_from_a_long_sum_of_one_sign_is_seen(rows):
    x = np.random.default_rng(0).random((rows, 1 << 17), np.float32)
    model = tosa_mx.parse(model_text("reduce_sum", [typed(x, "f32")], [f"{rows}x1xf32"], "axis = 1 : i32"))
    in_lanes = in_sequence(x.reshape(rows, -1, 8).mT, np.float32).sum(axis=1, keepdims=True)
    results = in_lanes, x[:, 32:].sum(axis=1, keepdims=True)
    assert [tosa_mx.compare(model, {"out0": each}, [x]).status for each in results] == [0, 3]


def test_many_long_products_in_tf32_do_not_pass():
    case = summing_operator("matmul", "f32", "f32", "f32", 16384, rows=12, columns=12)
    a, b = (((each.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32) for each in case.inputs)
    assert [case.judged(each).status for each in (np.matmul(*case.inputs), a @ b)] == [0, 3]


@pytest.mark.parametrize("operator", ["rfft2d", "fft2d"])
@pytest.mark.parametrize("side", [8, 128])
def test_fourier_transforms(operator, side):
    parts = (
        np.random.default_rng(0).normal(size=(1 + (operator == "fft2d"), 1, side, side)).astype(np.float32)
    )
    in_f32 = np.fft.fft2(parts[0] + 1j * parts[1]) if operator == "fft2d" else np.fft.rfft2(parts[0])
    assert in_f32.dtype == np.complex64
    output, attributes = typed(in_f32, "f32")[0], "inverse = false" if operator == "fft2d" else ""
    model = tosa_mx.parse(model_text(operator, [typed(x, "f32") for x in parts], [output] * 2, attributes))
    for factor, passes in [(1, True), (0, False), (1.05, False)]:
        results = {"out0": in_f32.real * factor, "out1": in_f32.imag * factor}
        assert tosa_mx.compare(model, results, list(parts)).passed is passes


def test_a_device_that_flushes_subnormal_operands_is_accurate():
    a, b = np.float16([[[3e-5, 1]]]), np.float16([[[1000], [1]]])
    zero = ("const 1xf16", "0.0")
    model = tosa_mx.parse(model_text("matmul", [typed(a, "f16"), typed(b, "f16"), zero, zero], ["1x1x1xf32"]))
    assert tosa_mx.compare(model, {"out0": np.float32([[[1]]])}, [a, b])


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, 3),
        ({"min_sqnr": 20}, 0),
        ({"min_sqnr": 40}, 1),
        ({"require": "spec"}, 0),
        ({"require": "spec", "min_sqnr": 40}, 1),
        ({"allow": "matmul_t"}, 0),
        ({"allow": "matmul_t", "min_sqnr": 40}, 1),
    ],
)
def test_the_verdicts_on_a_sum_that_conforms_but_is_five_percent_high(options, status):
    case = summing_operator("matmul_t", "mxf4E2M1FN", "f32", "f32", 4096)
    report = case.judged(case.terms.sum(axis=-1) * 1.05, **options)
    (value,) = json.loads(report.json())["values"]
    assert (report.status, value["conforms"], value["accurate"], value["right_bits"]) == (
        status,
        True,
        False,
        4,
    )
    assert "has only 4 right bits" in str(report)


def test_zeros_for_a_short_product_in_bf16_fail_by_their_sqnr():
    case = summing_operator("matmul_t", "mxf4E2M1FN", "f32", "bf16", 128)
    zeros = np.zeros(case.terms.shape[:-1])
    assert [case.judged(zeros).status, case.judged(zeros, min_sqnr=40).status] == [3, 1]


def test_zeros_for_a_padded_f16_convolution_do_not_pass():
    random = np.random.default_rng(0)
    x, weights = (random.normal(size=shape).astype(np.float16) for shape in [(1, 4, 4, 256), (2, 3, 3, 256)])
    geometry = "pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>"
    operands = [typed(x, "f16"), typed(weights, "f16"), *[("const 1xf16", "0.0")] * 3]
    model = tosa_mx.parse(model_text("conv2d", operands, ["1x4x4x2xf16"], f"{geometry}, acc_type = f16"))
    assert tosa_mx.compare(model, {"out0": np.zeros((1, 4, 4, 2), np.float16)}, [x, weights]).status == 3


def test_a_function_with_no_right_bit_does_not_pass_although_it_conforms():
    x = np.float32([1e4, 2e4, 3e4, 4e4])
    model = tosa_mx.parse(model_text("sin", [typed(x, "f32")], ["4xf32"]))
    statuses = [
        tosa_mx.compare(model, {"out0": x * 0}, [x], require=each).status for each in ("accurate", "spec")
    ]
    assert statuses == [3, 0]


@pytest.mark.parametrize(
    ("operator", "function", "x", "factor"),
    [
        ("exp", np.exp, -70, 0),
        ("exp", np.exp, 40, 1.4),
        ("tanh", np.tanh, 8, 0.6),
        ("tanh", np.tanh, 0.003, 0),
        ("sin", np.sin, 3, 0),
        ("cos", np.cos, 1.5, 0),
        ("log", np.log, 1.008, 0.6),
    ],
)
def test_a_function_needs_five_right_bits(operator, function, x, factor):
    x = np.full(4, x, DTYPES["bf16"])
    model = tosa_mx.parse(model_text(operator, [typed(x, "bf16")], ["4xbf16"]))
    results = [(function(x.astype(float)) * each).astype(x.dtype) for each in (1, factor)]
    assert [tosa_mx.compare(model, {"out0": each}, [x]).status for each in results] == [0, 3]


def test_a_long_product_needs_five_right_bits():
    x = (1 + np.random.default_rng(0).normal(size=128) / 50).astype(DTYPES["bf16"])
    model = tosa_mx.parse(model_text("reduce_product", [typed(x, "bf16")], ["1xbf16"], "axis = 0 : i32"))
    results = [(x.astype(float).prod(keepdims=True) * each).astype(x.dtype) for each in (1.01, 1.4)]
    assert [tosa_mx.compare(model, {"out0": each}, [x]).status for each in results] == [0, 3]


def test_zeros_for_the_spectrum_of_an_infinity_do_not_pass():
    x, zeros = np.float32([[[np.inf, 1], [2, 3]]]), np.zeros((1, 2, 2), np.float32)
    model = tosa_mx.parse(model_text("rfft2d", [typed(x, "f32")], ["1x2x2xf32"] * 2))
    assert tosa_mx.compare(model, {"out0": zeros, "out1": zeros}, [x]).status == 3


def test_a_long_sum_of_both_signs_may_not_lean_by_a_thousandth():
    case = summing_operator("matmul", "f32", "f32", "f32", 16384)
    assert case.judged(case.terms.sum(axis=-1) * (1 + 2**-10)).status == 3


def test_legal_hardware_never_fails_on_gaussian_data():
    judged = 0
    for path in sorted(reference_data("silicon/h100").glob("*.*.*.npz")):
        recording, value_type = np.load(path), path.name.split(".")[1]
        for name in {key.partition(".")[0] for key in recording if "gaussian" in key}:
            a, b = (
                tosa_mx.BlockScaled(
                    recording[f"{name}.{x}"][None], recording[f"{name}.{x}_scale"][None], value_type
                )
                for x in "ab"
            )
            result, element = recording[f"{name}.out"][None], mx(value_type.replace("mxint8", "!tosa.mxint8"))
            operands = [typed(a, element), typed(b, element), *[("const 1xf32", "0.0")] * 2]
            model = tosa_mx.parse(model_text("matmul_t", operands, [typed(result, "f32")[0]]))
            report = tosa_mx.compare(model, {"out0": result}, [a, b])
            # Only the fp8 tensor core keeps fewer bits than f32 has.
            assert report.status == (3 if path.name.startswith("fp8") else 0), (path.name, name)
            judged += 1
    assert judged >= 6
