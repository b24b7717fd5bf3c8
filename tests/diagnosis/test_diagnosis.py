import ml_dtypes
import numpy as np
import pytest

from support import outside
from support.mutation import buggy_result, mutants
from tools.fault_coverage import catalogue_coverage, catalogue_diagnoses, exposes, faults, suite_trials
from tosa_mx.designs.comparison import differences
from tosa_mx.designs.conversions import conversions
from tosa_mx.diagnosis.casts import Evidence, diagnose
from tosa_mx.diagnosis.casts.symptoms import symptoms
from tosa_mx.formats import MX
from tosa_mx.numerics.tensor import Tensor

slow = pytest.mark.slow


def evidence_of(name, implementation):
    conversion = conversions()[name]
    return conversion, [
        Evidence(given, right, implementation(conversion, given)) for given, right in suite_trials(conversion)
    ]


def with_bug(name, number=0):
    return lambda conversion, operand: buggy_result(conversion, operand, (name, number))


def findings(conversion, evidence):
    """The one explanation that all failing cases share."""
    diagnoses = diagnose(conversion, evidence)
    failing = [differences(conversion, case.expected, case.actual).any() for case in evidence]
    assert not any(diagnosis for diagnosis, failed in zip(diagnoses, failing, strict=True) if not failed)
    (found,) = {
        diagnosis.faults if diagnosis else ()
        for diagnosis, failed in zip(diagnoses, failing, strict=True)
        if failed
    }
    return found


@pytest.mark.parametrize(
    ("name", "bug", "fault"),
    [
        ("f32-to-mxf4E2M1FN", "floor rule", "rule-floor"),
        ("f32-to-mxf4E2M1FN", "ties away", "ties-away"),
        ("f32-to-mxf4E2M1FN", "no sticky", "sticky-lost"),
        ("f32-to-mxf6E2M3FN", "flush input", "flushes-inputs"),
        ("f32-to-mxf6E2M3FN", "flush output", "flushes-elements"),
        ("f8E5M2-to-mxf8E4M3FN", "infinity missed", "infinity-as-number"),
        ("f16-to-mxf8E4M3FN", "threshold side", "threshold-side"),
        ("bf16-to-mxint8", "truncates", "toward-zero"),
        ("mxf8E5M2-to-f16", "saturates", "saturates"),
        ("mxint8-to-f8E4M3FN", "ties down", "ties-toward-zero"),
        ("mxf4E2M1FN-to-f32", "NaN missed", "scale-255-as-finite"),
        ("f32-to-bf16", "zero unsigned", "zero-sign"),
        ("f16-to-i8", "ties away", "ties-away"),
        ("unsigned-i32-to-f32", "truncates", "toward-zero"),
    ],
)
def test_a_bug_in_an_independent_datapath_is_named(name, bug, fault):
    (found,) = findings(*evidence_of(name, with_bug(bug)))
    assert fault in found


@pytest.mark.parametrize(
    "bug", [("sticky input bit", 5), ("carry lost", 0), ("comparator bit", 22), ("NaN flag lingers", 0)]
)
def test_a_bug_outside_the_catalogue_is_caught_and_given_no_name(bug):
    assert findings(*evidence_of("f32-to-mxf4E2M1FN", with_bug(*bug))) == ()


def test_models_that_cannot_be_told_apart_are_all_listed():
    conversion, evidence = evidence_of("mxf4E2M1FN-to-f32", with_bug("zero unsigned"))
    assert findings(conversion, evidence) == (("zero-sign", "zero-sign-input"),)  # nothing underflows here
    assert "cannot tell them apart" in next(filter(None, diagnose(conversion, evidence))).text


def test_several_faults_are_named_together():
    def swapped_and_floored(conversion, operand):
        result = with_bug("floor rule")(conversion, operand)
        codes = np.where(result.data == 8, 0, result.data).reshape(-1, 2)[:, ::-1]
        return Tensor(result.element, codes.reshape(result.shape), result.scales)

    found = findings(*evidence_of("f16-to-mxf4E2M1FN", swapped_and_floored))
    assert sorted(found) == [("rule-floor",), ("swapped-nibbles",), ("zero-sign",)]


@pytest.mark.parametrize("first_lane_seen", [False, True])
def test_a_maximum_that_passes_over_nans_is_named(first_lane_seen):
    def skipping(conversion, operand):
        blocks = operand.data.reshape(-1, 32)
        nans = np.isnan(blocks)
        seen = nans[:, :1] if first_lane_seen else nans.all(axis=1, keepdims=True)
        data = np.where(nans & ~seen, np.float16(0), blocks).reshape(operand.shape)
        return conversion.expected(Tensor(operand.format, data))

    assert findings(*evidence_of("f16-to-mxf4E2M1FN", skipping)) == (("nan-ignored",),)


@pytest.mark.parametrize(
    ("part", "symptom"),
    [("data", "element, the actual code is 0x3"), ("scales", "scale, the actual byte is 3")],
)
def test_a_stuck_output_is_described(part, symptom):
    def stuck(conversion, operand):
        result = conversion.expected(operand)
        getattr(result, part)[...] = 3
        return result

    assert f"in every wrong {symptom}" in symptoms(*evidence_of("f32-to-mxf4E2M1FN", stuck))


def test_a_rounded_log2_is_not_taken_for_a_narrowed_maximum():
    def by_log2(conversion, operand):
        blocks = operand.data.reshape(-1, 32)
        with np.errstate(all="ignore"):
            maxima = np.abs(blocks).max(axis=1)
            exponents = (
                np.floor(np.log2((maxima / np.float32(61440)).astype(np.float64)).astype(np.float32)) + 1
            )
            scales = np.where(np.isfinite(maxima), (exponents + 127).clip(0, 254), 255).astype(np.uint8)
            quotients = (blocks * 2.0 ** (127.0 - scales[:, None])).clip(-57344, 57344)
            codes = quotients.astype(ml_dtypes.float8_e5m2).view(np.uint8)
        return Tensor(
            MX[conversion.result], codes.reshape(operand.shape), scales.reshape(*operand.shape[:-1], -1)
        )

    assert findings(*evidence_of("f32-to-mxf8E5M2", by_log2)) == (("float32-log2",),)


def test_a_passing_case_can_rule_a_model_out():
    conversion, evidence = evidence_of("f16-to-mxf4E2M1FN", with_bug("truncates"))
    evidence[:-1] = [case._replace(actual=case.expected) for case in evidence[:-1]]
    diagnosis = diagnose(conversion, evidence)[-1]
    assert diagnosis.faults == () and diagnosis.text.startswith(
        "this case alone matches rounding toward zero"
    )


def test_a_fault_in_one_lane_is_described():
    def ties_away_in_lane_7(conversion, operand):
        result, wrong = conversion.expected(operand), with_bug("ties away")(conversion, operand)
        result.data.reshape(-1, 32)[:, 7] = wrong.data.reshape(-1, 32)[:, 7]
        return result

    conversion, evidence = evidence_of("f16-to-mxf6E3M2FN", ties_away_in_lane_7)
    assert findings(conversion, evidence) == ()
    said = [line.removeprefix("in every wrong element, ") for line in symptoms(conversion, evidence)]
    assert {
        "every scale is right",
        "the lane is 7",
        "the unrounded magnitude is a tie",
        "the code is off by +1",
    } <= set(said)


def test_a_near_miss_is_not_called_a_match():
    conversion, evidence = evidence_of("mxint8-to-f8E5M2", with_bug("truncates"))
    evidence[-1].actual.data.flat[0] ^= 0x80
    diagnosis = diagnose(conversion, evidence)[-1]
    assert diagnosis.faults == () and diagnosis.findings == (("toward-zero",),)
    assert diagnosis.text.startswith(
        "no exact match: found rounding toward zero. The closest design leaves 1 of"
    )


@slow
def test_torchaos_changes_are_both_named():
    torch, mx = outside.library("torch"), outside.library("torchao.prototype.mx_formats.mx_tensor")

    def to_mx(conversion, operand):
        scales, values = mx.to_mx(torch.from_numpy(operand.data.copy()), torch.float8_e4m3fn, 32)
        return Tensor(
            MX[conversion.result], values.view(torch.uint8).numpy(), scales.view(torch.uint8).numpy()
        )

    assert findings(*evidence_of("f32-to-mxf8E4M3FN", to_mx)) == (("rule-floor",), ("scale-0-as-normal",))


def test_a_wrong_scale_is_described():
    said = symptoms(*evidence_of("f16-to-mxint8", with_bug("zero block keeps scale")))
    assert "in every wrong scale, the maximum is zero" in said


def test_no_two_faults_are_described_alike():
    for conversion in conversions().values():
        assert len({fault.description for fault in faults(conversion)}) == len(faults(conversion))


@slow
def test_the_converter_without_a_fault_is_right():
    assert not [name for name, each in conversions().items() if exposes(suite_trials(each), each, {})]


@pytest.mark.parametrize(
    "name", ["mxint8-to-f8E5M2", "f8E5M2-to-f16", pytest.param("f8E5M2-to-mxf4E2M1FN", marks=slow)]
)
def test_every_fault_that_shows_is_named(name):
    diagnoses = catalogue_diagnoses(conversions()[name])
    assert len(diagnoses) >= 10
    assert [fault for fault, found in diagnoses.items() if fault not in found] == []


@slow
def test_the_suite_exposes_every_fault_that_a_random_search_does_on_all_60_pairs():
    pairs = [each for each in conversions().values() if each.lanes == 32 and not each.deprecated]
    assert len(pairs) == 60
    assert [line for pair in pairs for line in catalogue_coverage(pair, 200)[1]] == []


@pytest.mark.parametrize(
    "name",
    [
        "mxf6E2M3FN-to-f16",
        "f32-to-f8E5M2",
        *(pytest.param(x, marks=slow) for x in ("f32-to-mxf4E2M1FN", "bf16-to-mxf8E4M3FN")),
    ],
)
def test_independent_mutants_are_exposed(name):
    found = list(mutants(conversions()[name], 1000))
    missed = [mutant for *mutant, exposed in found if not exposed]
    assert [mutant for mutant in missed if mutant[1] in ("anywhere", "lane", "sign", "maximum's sign")] == []
    assert len(missed) < 0.02 * len(found)
