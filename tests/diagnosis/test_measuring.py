"""The diagnosis, judged on converters that share no code with it."""

import json
from dataclasses import replace

import numpy as np
import pytest

import tosa_mx
from support import field_converters
from support.field_converters import REPORTED, Encoder, mixture, with_one_lane_of
from support.suites import arrays, names

FP4, E4M3 = "f4E2M1FN", "f8E4M3FN"
OCP = Encoder(rule="floor", zero_block_scale=127, ignores_nan=True)  # in its own way, where OCP is silent
FOUR = Encoder(rule="floor", lowest_scale=20, rounding="ties-away", negative_zero=False)
FOUR_NAMES = [["rule-floor"], ["low-clamp-20"], ["ties-away"], ["zero-sign"]]


def verified(encoder, value_type=FP4, source="f32", **options):
    name = f"{source}-to-mx{value_type.removeprefix('mx')}"
    return tosa_mx.verify(lambda x: encoder(x, value_type), name, **options)


def failing_case(report):
    return next(case for case in report.as_dict()["cases"] if not case["exact"])


def aspect(case, name):
    return next(each for each in case["aspects"] if each["name"] == name)


@pytest.mark.parametrize(
    ("reported", "faults", "words"),
    [
        ("bias-subtracted-twice", ["bias-7"], "every scale byte stored 7 too low"),
        ("floor-without-emax", ["rule-floor-without-emax"], "without the element's emax of 8"),
        ("floor-of-ratio", ["rule-floor-of-ratio"], "floor(log2(maximum / 448))"),
        ("rceil-with-epsilon", ["rule-rceil", "low-clamp-94"], "held at byte 94"),
        ("ieee-top-exponent", ["rule-floor", "ieee-top-exponent"], "the largest element is 240, not 448"),
        (
            "like-gguf",
            ["rule-floor", "float32-log2", "low-clamp-wraps", "nan-ignored", "ties-toward-zero", "zero-sign"],
            "6 faults together",
        ),
        ("like-mlx", ["rule-rceil", "low-clamp-wraps", "zero-sign"], "a tiny scale that wraps"),
        (
            "like-microxcaling",
            ["rule-floor", "float32-log2", "half-added-in-f32", "zero-sign"],
            "just under a tie rounded up",
        ),
        ("like-triton", ["tie-window-1e-06"], "taken for a tie, up to a distance between"),
        ("late-by-a-block", ["late-1"], "one block late"),
        ("scale-at-the-low-end", ["fields-swapped"], "the scale byte is at the low end of the word"),
        ("stuck", ["stuck"], "a stuck output"),
    ],
)
def test_each_converter_that_was_reported_is_named(reported, faults, words):
    encoder, (value_type, *_) = REPORTED[reported]
    case = failing_case(verified(encoder, value_type))
    assert [alternatives[0] for alternatives in case["faults"]] == faults
    assert words in case["diagnosis"]


def test_a_decoder_that_adds_to_an_exponent_field_is_named():
    def decode(mx):
        return field_converters.decode_by_adding_exponents(mx.values, mx.scales, FP4)

    assert failing_case(tosa_mx.verify(decode, "mxf4E2M1FN-to-f32"))["faults"] == [["exponent-wraps"]]


@pytest.mark.parametrize(("seed", "value_type"), [(0, FP4), (5, "f6E2M3FN"), (26, "mxint8"), (28, "f8E5M2")])
def test_the_fitted_design_of_a_mixture_passes_it_on_a_new_seed(seed, value_type):
    encoder = mixture(seed, value_type)
    assert verified(encoder, value_type, design=verified(encoder, value_type).design, seed=1)


def test_an_integer_cast_that_goes_through_a_float_is_named():
    report = tosa_mx.verify(lambda x: x.astype(np.float32).astype(np.int64).astype(np.int16), "i32-to-i16")
    assert failing_case(report)["faults"] == [["through-f32"]]


def test_a_threshold_is_only_bracketed_and_two_more_suites_close_in():
    step = 1 + 0x2B7E15 / 2**23
    report = verified(Encoder(step_at=step))
    case = failing_case(report)
    low, high = aspect(case, "scale rule")["bracket"]
    assert low < step <= high and not aspect(case, "scale rule")["settled"]
    assert "reaches a number between" in case["diagnosis"]
    for _ in range(2):
        report = verified(Encoder(step_at=step), design=report.design)
    assert (report.design.scale_rule, report.design.scale_rule_bracket) == (step, ())


def test_a_clamp_before_a_bias_error_is_found_from_the_elements():
    case = failing_case(verified(Encoder(stored_offset=-7, lowest_scale=7), E4M3, "bf16"))
    assert case["faults"] == [["low-clamp-7"], ["bias-7"]]


@pytest.mark.parametrize("rounding", ["toward-zero", "ties-away"])
def test_against_a_design_only_the_added_fault_is_named(rounding):
    assert failing_case(verified(replace(OCP, rounding=rounding), design="ocp"))["faults"] == [[rounding]]


def test_one_lanes_fault_is_named_with_its_lane():
    case = failing_case(verified(with_one_lane_of(OCP, replace(OCP, rounding="ties-away"), 7), design="ocp"))
    assert (
        case["diagnosis"]
        == "the lanes differ: in lane 7 alone, ties rounded away from zero; the other lanes are right"
    )
    assert case["faults"] == []


def with_first_lanes_of(first, rest, lane_count):
    def convert(x, value_type):
        codes, scales = rest(x, value_type)
        codes.reshape(-1, 32)[:, :lane_count] = first(x, value_type)[0].reshape(-1, 32)[:, :lane_count]
        return codes, scales

    return convert


@pytest.mark.parametrize(
    ("lane_count", "fault", "words"),
    [
        (24, {"rounding": "ties-away"}, "ties rounded away from zero"),
        (31, {"rounding": "toward-zero"}, "rounding toward zero"),
        (20, {"negative_zero": False}, "a lost sign of zero"),
    ],
)
def test_when_most_lanes_are_wrong_the_right_ones_are_not_called_a_fault(lane_count, fault, words):
    case = failing_case(verified(with_first_lanes_of(Encoder(**fault), Encoder(), lane_count)))
    assert (
        case["diagnosis"]
        == f"the lanes differ: in lanes 0-{lane_count - 1} alone, {words}; the other lanes are right"
    )
    assert case["faults"] == case["findings"] == []


def test_a_fault_of_every_lane_but_one_is_placed_by_ranges():
    case = failing_case(verified(with_one_lane_of(Encoder(rounding="toward-zero"), Encoder(), 7)))
    assert case["diagnosis"].startswith("the lanes differ: in lanes 0-6, 8-31 alone, rounding toward zero;")


def test_a_fault_of_every_lane_is_told_from_those_of_two_groups_of_lanes():
    most, rest = (Encoder(negative_zero=False, rounding=mode) for mode in ("ties-away", "toward-zero"))
    case = failing_case(verified(with_first_lanes_of(most, rest, 24)))
    assert case["diagnosis"] == (
        "the lanes differ: found 3 faults together: a lost sign of zero; and in lanes 0-23 alone, "
        "ties rounded away from zero; and in lanes 24-31 alone, rounding toward zero"
    )
    assert case["findings"] == [["zero-sign"]]


def test_what_a_passing_converter_does_where_the_design_is_open_is_written_down():
    report = verified(OCP, design="ocp")
    assert report and (report.design.zero_block_scale, report.design.as_dict()["encode"]["nan"]) == (
        127,
        "zero",
    )


def garbage_under_one_scale(codes, scales):
    codes[scales == 140] = 3


def some_scales_one_high(codes, scales):
    scales[scales % 16 == 3] += 1


def scale_lingers_after_nan(codes, scales):
    scales[np.roll(scales == 255, 1)] = 254


def altered(encoder, change):
    def convert(x, value_type):
        codes, scales = encoder(x, value_type)
        change(codes.reshape(-1, 32), scales.reshape(-1))
        return codes, scales

    return convert


@pytest.mark.parametrize("fault", [garbage_under_one_scale, some_scales_one_high, scale_lingers_after_nan])
def test_an_unknown_fault_does_not_cost_the_sure_findings(fault):
    case = failing_case(verified(altered(FOUR, fault)))
    assert (case["findings"], case["faults"]) == (FOUR_NAMES, [])
    assert case["diagnosis"].startswith("no exact match") and case["symptoms"]
    assert any(each["unexplained"] and each["first_unexplained"] for each in case["aspects"])


def with_guard_bits(bits):
    """Drops what lies so many bits below an fp4 element's last place, and then rounds away from zero."""

    def convert(x, value_type):
        encoder = Encoder(rule="floor", rounding="away")
        scales = 2.0 ** (encoder(x, value_type)[1].repeat(32, axis=-1) - 127.0)
        with np.errstate(all="ignore"):
            units = scales * 2.0 ** (field_converters.floor_log2(x / scales).clip(0) - 1 - bits)
            return encoder(np.trunc(x / units) * units, value_type)

    return convert


def nan_above_177(codes, scales):
    scales[scales > 177] = 255


def stored_15_high(codes, scales):
    scales[scales < 255] += 15


def stored_15_low(codes, scales):
    scales[scales < 255] = scales[scales < 255].clip(15) - 15


@pytest.mark.parametrize(
    ("encoder", "faults", "words"),
    [
        (with_guard_bits(3), ["rule-floor", "away-from-zero", "sticky-3-bits"], "only 3 bits"),
        (altered(Encoder(), nan_above_177), ["above-177-nan"], "a scale that becomes NaN above byte 177"),
        (
            altered(altered(Encoder(), nan_above_177), stored_15_high),
            ["above-177-nan", "bias+15"],
            "stored 15 too high",
        ),
        (altered(Encoder(lowest_scale=4), stored_15_low), ["low-clamp-4", "bias-15"], "held at byte 4"),
        (
            Encoder(lowest_scale=2, zero_block_scale=1, flushes_inputs=True),
            ["low-clamp-2", "zero-block-1", "flushes-inputs"],
            "subnormal inputs flushed",
        ),
    ],
)
def test_faults_that_hide_each_other_are_told_apart(encoder, faults, words):
    report = verified(encoder)
    case = failing_case(report)
    assert [alternatives[0] for alternatives in case["faults"]] == faults and words in case["diagnosis"]
    assert verified(encoder, design=report.design, seed=1)


def skipping_specials(nan_code, infinity_code, **choices):
    def convert(x, value_type):
        codes, scales = Encoder(**choices)(np.where(np.isfinite(x), x, 0), value_type)
        codes[np.isinf(x)] = infinity_code + 8 * np.signbit(x[np.isinf(x)])
        codes[np.isnan(x)] = nan_code
        return codes, scales

    return convert


def test_specials_that_the_scale_skips_are_not_said_to_be_zero():
    report = verified(skipping_specials(0, 7))
    assert failing_case(report)["diagnosis"] == "matches NaN and Inf ignored in choosing the scale"
    assert (report.design.specials_found, report.design.special_elements) == ("never", "nan-zero")
    assert "seen only in the code of a NaN or Inf: a zero for a NaN" in str(report)
    assert failing_case(verified(skipping_specials(3, 5)))["diagnosis"].endswith("NaN or Inf are unexplained")


def test_blocks_with_nan_do_not_cast_doubt_on_finite_ones():
    def convert(x, value_type):
        codes, scales = Encoder(zero_block_scale=127, ignores_nan=True)(x, value_type)
        scales[(scales == 127) & np.isnan(x).reshape(*scales.shape, 32).any(axis=-1)] = 0
        return codes, scales

    assert ["zero-block-127"] in failing_case(verified(convert))["findings"]


def test_a_bit_that_sticks_in_one_lane_is_named_once():
    def positive_in_lane_5(codes, scales):
        codes[:, 5] &= 7

    report = verified(altered(FOUR, positive_in_lane_5))
    assert "in lane 5 alone, bit 3 of every result stuck at 0" in failing_case(report)["diagnosis"]
    assert "not settled" not in str(report)


def test_a_ratio_that_underflows_need_not_be_a_zero_block():
    x, choices = np.float32([[1e-45] * 32, [0] * 32]), {"ratio_type": "f32", "zero_block_scale": 127}
    assert tosa_mx.Design(**choices).to_block_scaled(x, FP4).scales.tolist() == [[0], [127]]
    alike = tosa_mx.Design(**choices, ratio_underflow="zero-block")
    assert alike.to_block_scaled(x, FP4).scales.tolist() == [[127], [127]]


def test_shuffled_elements_are_given_no_name_and_the_scale_still_is():
    def shuffle(codes, scales):
        codes[:] = np.random.default_rng(0).permuted(codes)

    assert failing_case(verified(altered(FOUR, shuffle)))["findings"] == FOUR_NAMES[:2]


def test_stochastic_rounding_is_given_no_name_and_the_scale_still_is():
    def stochastic(x, value_type):
        (down, scales), (up, _) = (
            replace(FOUR, rounding=way)(x, value_type) for way in ("toward-zero", "away")
        )
        return np.where(np.random.default_rng(0).random(x.shape) < 0.5, down, up), scales

    case = failing_case(verified(stochastic))
    assert case["findings"] == FOUR_NAMES[:2]
    assert aspect(case, "scale rule")["settled"] and not aspect(case, "rounding")["settled"]


def test_the_converter_is_still_measured_behind_a_benchs_mistake():
    def late(x, value_type):
        codes, scales = FOUR(x, value_type)
        return np.roll(codes, 64), np.roll(scales, 2)

    assert failing_case(verified(late))["faults"] == [["late-2"], *FOUR_NAMES]


def test_a_stuck_bit_is_not_taken_for_rounding_to_odd():
    def low_bit_high(codes, scales):
        codes |= 1

    assert failing_case(verified(altered(Encoder(), low_bit_high)))["faults"] == [["bit-0-stuck-at-1"]]


def test_every_element_that_differs_is_counted():
    differing = total = 0

    def stuck(x, value_type):
        nonlocal differing, total
        (right, scales), result = Encoder()(x, value_type), field_converters.stuck(x, value_type)
        differing += np.count_nonzero((right != result[0]).reshape(-1, 32)[scales.reshape(-1) != 255])
        total += x.size
        return result

    symptoms = failing_case(verified(stuck, source="bf16"))["symptoms"]
    assert any(line.startswith(f"{differing} of {total} elements are wrong") for line in symptoms)


def write_results(suite, results, encoders):
    for name in names(suite):
        value_type = name.split("-")[2].removeprefix("mx")
        codes, scales = encoders[value_type](arrays(suite / name / "inputs.npz")["arg0"], value_type)
        (results / name).mkdir(parents=True)
        np.savez(results / name / "outputs.npz", out0=codes, out0_scale=scales)
    return results


def test_save_design_writes_one_file_for_several_conversions(cli, suite, tmp_path):
    select = "--select=f16-to-mxf[48]E[24]*-[tmzn]*"
    encoders = {FP4: FOUR, E4M3: replace(FOUR, codes_unused=1)}
    first, saved = suite(select), tmp_path / "fitted.toml"
    results = write_results(first, tmp_path / "first", encoders)
    outcome = cli("verify", first, results, "--save-design", saved, "--format=json")
    assert (
        outcome.status == 1 and not json.loads(outcome.out)["passed"] and "gives every result" in outcome.err
    )
    assert tosa_mx.Design(saved).as_dict()["encode"]["rounding"] == "ties-away"
    assert cli("generate", "-o", tmp_path / "suite", "--design", saved, "--seed=1", select).status == 0
    results = write_results(tmp_path / "suite", tmp_path / "second", encoders)
    assert cli("verify", tmp_path / "suite", results).status == 0


def test_the_saved_design_says_what_it_leaves_unexplained(cli, suite, tmp_path):
    folder, saved = suite("--select=f16-to-mxf4E2M1FN-[tn]*"), tmp_path / "fitted.toml"
    results = write_results(folder, tmp_path / "results", {FP4: altered(FOUR, scale_lingers_after_nan)})
    outcome = cli("verify", folder, results, "--save-design", saved)
    assert "blocks are unexplained" in outcome.err and "blocks are unexplained" in saved.read_text()


def test_no_design_is_saved_from_no_results(cli, suite, tmp_path):
    folder, saved = suite("--select=f16-to-mxf4E2M1FN-[tn]*"), tmp_path / "fitted.toml"
    outcome = cli("verify", folder, tmp_path, "--save-design", saved)
    assert outcome.status == 2 and "no case has a result" in outcome.err and not saved.exists()
