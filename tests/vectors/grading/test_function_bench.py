"""`tosa_mx.verify`."""

import json

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.field_converters import Encoder
from support.outside import library
from support.suites import perfect_results

FP4, NARROW = "f32-to-mxf4E2M1FN", "f8E5M2-to-mxf4E2M1FN"


def encode(x, **departures):
    return Encoder(**departures)(x, "f4E2M1FN")


def decode(mx):
    elements = mx.values.view(ml_dtypes.float4_e2m1fn).astype(np.float32)
    with np.errstate(all="ignore"):
        return elements * mx.scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float32).repeat(32, axis=-1)


def test_a_right_encoder_passes_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = tosa_mx.verify(encode, FP4.lower())
    assert report and report.passed and not list(tmp_path.iterdir())
    assert str(report) == "12 cases: 12 exact, 12 conform: passed (--require exact)"


def test_a_wrong_encoder_fails_unless_the_tolerance_is_asked_for():
    def truncating(x):
        return encode(x, rounding="toward-zero")

    report = tosa_mx.verify(truncating, FP4)
    assert not report and "toward zero" in str(report) and "FAILED" in repr(report)
    assert tosa_mx.verify(truncating, FP4, require="spec")


def test_a_decoder_gets_blocks():
    assert tosa_mx.verify(decode, "mxf4E2M1FN-to-f32")
    assert tosa_mx.verify(decode, "deprecated-mxf4E2M1FN-to-f32")
    assert not tosa_mx.verify(lambda mx: decode(mx) + 0, "mxf4E2M1FN-to-f32")  # which loses -0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_plain_cast_and_an_instruction_with_two_operands():
    assert tosa_mx.verify(lambda x: x.astype(np.float16), "f32-to-f16")
    convert = tosa_mx.nvvm.convert_f32x2_to_f4x2
    assert tosa_mx.verify(convert, "nvvm-f32x2-to-f4E2M1FNx2")
    assert not tosa_mx.verify(lambda a, b: convert(b, a), "nvvm-f32x2-to-f4E2M1FNx2")


@pytest.mark.parametrize(
    "form",
    [
        lambda codes, scales: tosa_mx.BlockScaled(codes, scales, "f4E2M1FN"),
        lambda codes, scales: [codes.view(ml_dtypes.float4_e2m1fn), scales.view(ml_dtypes.float8_e8m0fnu)],
        lambda codes, scales: (codes.reshape(-1), scales.reshape(-1)),
        lambda codes, scales: (codes.reshape(-1, 32), scales.reshape(-1, 1)),
        lambda codes, scales: ((codes[..., ::2] | codes[..., 1::2] << 4).reshape(-1, 16), scales.reshape(-1)),
    ],
)
def test_the_forms_of_a_result(form):
    assert tosa_mx.verify(lambda x: form(*encode(x)), NARROW)


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        (lambda codes, scales: None, "returned None"),
        (lambda codes, scales: codes, "a pair (codes, scales), not ndarray"),
        (lambda codes, scales: (scales, codes), "the order is (codes, scales)"),
        (lambda codes, scales: (codes[..., 1:], scales), "wrong shape"),
        (lambda codes, scales: (codes | 16, scales), "stray high bits"),
        (lambda codes, scales: (codes % 4 + np.float32(0.1), scales), "rounded"),
        (lambda codes, scales: (codes + np.float32(7), scales), "would become 6 in f4E2M1FN"),
        (lambda codes, scales: tosa_mx.BlockScaled(codes, scales, "mxint8"), "blocks of mxint8"),
    ],
)
def test_an_unusable_result_fails_with_the_reason(form, reason):
    report = tosa_mx.verify(lambda x: form(*encode(x)), NARROW, require="spec")
    assert not report and all(reason in case["reason"] for case in report.as_dict()["cases"])


def test_the_function_may_write_to_its_operand_and_reuse_its_buffer():
    buffer = np.empty(1 << 20, np.uint8)

    def in_place(x):
        codes, scales = encode(x, negative_zero=False)
        buffer[: x.size], x[...] = codes.reshape(-1), 0
        return buffer[: x.size], scales

    careful = tosa_mx.verify(lambda x: encode(x, negative_zero=False), NARROW)
    assert str(tosa_mx.verify(in_place, NARROW)) == str(careful)


def test_an_exception_is_passed_on_with_the_case():
    with pytest.raises(ZeroDivisionError) as caught:
        tosa_mx.verify(lambda x: 1 // 0, NARROW)
    assert f"the case {NARROW}-thresholds" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"function": "f"}, "expected a function"),
        ({"conversion": "f32-to-mxfp4"}, "f32-to-mxf4E2M1FN"),
        ({"conversion": None}, "is a name"),
        ({"design": "opc"}, "the presets are"),
        ({"seed": -1}, "seed must be"),
        ({"require": "all"}, "require must be"),
    ],
)
def test_a_wrong_call(arguments, message):
    with pytest.raises(tosa_mx.Error, match=message):
        tosa_mx.verify(**{"function": encode, "conversion": FP4} | arguments)


def test_torch_tensors_come_back():
    torch = library("torch")

    def packed(x):
        codes, scales = map(torch.from_numpy, encode(x))
        pairs = codes[..., ::2] | codes[..., 1::2] << 4
        return pairs.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu)

    assert tosa_mx.verify(packed, NARROW)
    assert tosa_mx.verify(lambda x: torch.from_numpy(x).requires_grad_().bfloat16(), "f32-to-bf16")


def test_a_design_and_a_seed_give_the_report_of_the_command(cli, suite, tmp_path):
    design = tosa_mx.Design("ocp")
    report = tosa_mx.verify(lambda x: encode(x, rule="floor"), NARROW, design=design, seed=3)
    folder = suite("--select", f"{NARROW}-*", "--design", "ocp", "--seed", "3")
    printed = cli("verify", folder, perfect_results(folder, tmp_path), "--format", "json").out
    assert report and isinstance(report.design, tosa_mx.Design)
    same = "passed", "seed", "design", "suite_digest", "coverage"
    assert [report.as_dict()[key] for key in same] == [json.loads(printed)[key] for key in same]


def test_the_fitted_design_passes_the_function_on_a_new_seed():
    def quirky(x):
        return encode(x, rule="rceil", lowest_scale=94, rounding="ties-away", negative_zero=False)

    report = tosa_mx.verify(quirky, FP4)
    assert not report and (report.design.scale_rule, report.design.lowest_scale) == ("rceil", 94)
    assert tosa_mx.verify(quirky, FP4, report.design, seed=1)


def test_torchao_as_the_manual_shows_it():
    torch, to_mx = library("torch"), library("torchao.prototype.mx_formats.mx_tensor").to_mx

    def encode(x):
        return to_mx(torch.from_numpy(x), torch.float4_e2m1fn_x2, 32)[::-1]

    assert tosa_mx.verify(encode, FP4, design="torchao-floor")
    assert not tosa_mx.verify(encode, FP4)


def test_a_flat_result_serves_for_a_scalar_too():
    assert tosa_mx.verify(lambda x: x.reshape(-1).astype(np.int16), "i8-to-i16")
