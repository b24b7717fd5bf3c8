"""Every value of every converter key, against `support.slow_converter`."""

import random
from itertools import combinations
from typing import NamedTuple

import pytest

from support.key_trials import by_design, by_oracle, disagreement, parts_of
from tosa_mx.designs.conversions import conversions
from tosa_mx.designs.converter import KEYS, Choices

FP4, E4M3, INT8 = "f32-to-mxf4E2M1FN", "f32-to-mxf8E4M3FN", "f32-to-mxint8"
FROM_BF16, DECODE, DECODE_INT8 = "bf16-to-mxf8E4M3FN", "mxf8E5M2-to-bf16", "mxint8-to-f16"
NVVM = "nvvm-f32x2-to-f8E4M3FNx2-relu"
WORKING_TYPES = ["exact", "f32", "input"]
NARROWINGS = ["exact", "bf16", "f16", "f32", "bf16-truncated", "f16-truncated"]
NARROWINGS += ["bf16-significand", "f16-significand"]
READINGS = ["nan", "infinity", "zero", "largest", "number"]
FINITE_SPECIAL_SCALES = {"nan_scale": 130, "infinity_scale": 250}


class Trial(NamedTuple):
    """A key's values, the conversions in which they show, and the other choices that they need to show."""

    values: list
    conversions: list
    beside: dict = {}  # noqa: RUF012


TRIALS = {
    # With no other choice, a named rule would run the ordinary cast instead of the model.
    "scale_rule": Trial(
        ["tosa", "tosa-legacy", "floor", "ceil", "rceil", "even", 1, 1.25, 2],
        [FP4, E4M3],
        {"zero_block_scale": 1},
    ),
    "on_threshold": Trial(["rule", "stays", "steps"], [FP4, E4M3]),
    "threshold_type": Trial(["exact", "input"], [FROM_BF16], {"scale_rule": 1.251}),
    "ratio_type": Trial(WORKING_TYPES, [E4M3, FROM_BF16], {"below_lowest": "wraps"}),
    "ratio_underflow": Trial(["lowest", "zero-block"], [E4M3], {"ratio_type": "f32", "zero_block_scale": 9}),
    "log2_type": Trial(WORKING_TYPES, [FP4, FROM_BF16], {"scale_rule": "floor"}),
    "log2_of": Trial(["maximum", "ratio", "both"], [FP4, FROM_BF16], {"log2_type": "input"}),
    "scale_offset": Trial([0, 1, -2, 255, -255], [FP4]),
    "lowest_scale": Trial([0, 1, 127], [FP4]),
    "highest_scale": Trial([254, 255, 253, 127], [INT8]),
    "below_lowest": Trial(["clamped", "wraps", "nan", "zero"], [FP4], {"lowest_scale": 2}),
    "above_highest": Trial(["clamped", "wraps", "nan", 0, 127], [FP4], {"scale_offset": 4}),
    "clamped_elements": Trial(
        ["stored", "unclamped", "unclamped-below", "zeroed"], [FP4], {"lowest_scale": 2, "highest_scale": 250}
    ),
    "zero_block_scale": Trial(["lowest", 0, 127, 255], [FP4], {"lowest_scale": 1}),
    "nan_scale": Trial([255, 0, 127, 254], [FP4]),
    "infinity_scale": Trial(["rule", 0, 254, 255], [FP4], {"scale_rule": "floor"}),
    "special_elements": Trial(
        ["converted", "zero", "nan-zero", "nan-signed-zero"], [E4M3, INT8], FINITE_SPECIAL_SCALES
    ),
    "beside_specials": Trial(["converted", "zero"], [FP4], FINITE_SPECIAL_SCALES),
    "specials_found": Trial(
        ["apart", "by-maximum", "nan-never", "nan-if-all", "nan-in-lane-0", "infinity-never", "never"],
        [FP4],
        {"maximum": "signed", "infinity_scale": 254},
    ),
    "maximum": Trial(
        ["magnitude", "signed", "signed-then-magnitude", "first-by-exponent", "last-by-exponent"], [FP4]
    ),
    "maximum_through": Trial(
        NARROWINGS, [FP4, E4M3], {"subnormal_inputs": "leading-one", "scale_offset": 20}
    ),
    "maximum_without": Trial([[], [0], [31], [7, 31]], [FP4]),
    "bias_error": Trial([0, 1, -7, 255, -255], [FP4, DECODE]),
    "bias_error_wraps": Trial([False, True], [FP4], {"bias_error": -7}),
    "scale_meanings": Trial(
        [{}, {0: "2^-126"}, {0: "zero"}, {0: "infinity"}, {254: "nan"}, {127: "2^3", 255: "2^128"}],
        [INT8, DECODE],
    ),
    "scale_type": Trial(["exact", "result"], [DECODE_INT8]),
    "scale_applied": Trial(
        ["multiplied", "wraps", "carries", "wraps-zeros-too", "carries-zeros-too"], [DECODE]
    ),
    "scale_from": Trial(
        [
            *("own", "previous", "previous-or-own", "previous-or-zero", "row-so-far", "tensor-so-far"),
            *("row", "first-of-row", "first-row", "transposed"),
        ],
        [FP4, DECODE],
        FINITE_SPECIAL_SCALES,
    ),
    "subnormal_inputs": Trial(
        ["kept", "flushed", "flushed-to-positive", "leading-one"], [FP4, DECODE, "f16-to-f32"]
    ),
    "nan": Trial(READINGS, [FP4, DECODE, "f16-to-f32"]),
    "infinity": Trial(READINGS, [FP4, DECODE, "f16-to-f32"]),
    "inputs_through": Trial(NARROWINGS, [E4M3], {"subnormal_inputs": "leading-one", "rounding": "upward"}),
    "results_through": Trial(
        NARROWINGS, ["f32-to-f16", "f32-to-bf16", "i32-to-i16", DECODE], {"rounding": "upward"}
    ),
    "rounding": Trial(
        [
            *("ties-even", "ties-away", "ties-toward-zero", "ties-upward", "ties-downward", "ties-to-odd"),
            *("toward-zero", "away-from-zero", "upward", "downward", "to-odd"),
        ],
        [FP4, DECODE_INT8, "f32-to-i8", "i32-to-f16"],
    ),
    "sticky_bits": Trial(["all", 1, 3, 12], [FP4, "f32-to-bf16"]),
    "tie_window": Trial([0, 5e-7, 0.01, 1], [FP4, "f32-to-i8"]),
    "half_added_in": Trial(WORKING_TYPES, [FP4, FROM_BF16], {"rounding": "ties-away"}),
    "subnormal_results": Trial(["kept", "flushed", "flushed-before-rounding"], [FP4, DECODE, "f32-to-f16"]),
    "negative_zero": Trial(
        ["kept", "lost", "lost-on-underflow", "lost-on-zero", "set-on-zero"], [FP4, DECODE, "f32-to-f16"]
    ),
    "overflow": Trial(
        ["tosa", "saturates", "saturates-infinity-too", "unsaturated", "early"],
        [E4M3, INT8, "f32-to-f16", "f32-to-i8", "i32-to-i8"],
        {"scale_rule": "floor"},
    ),
    "largest_element": Trial(["format", 4, 1.5, 3.7, 1.3], [FP4, INT8]),
    "finite_products": Trial([False, True], [FP4]),
    "integer_range": Trial(["full", "symmetric"], [INT8, DECODE_INT8, "f32-to-i8"]),
    "mxint8": Trial(["twos-complement", "sign-magnitude"], [INT8, DECODE_INT8]),
    "signedness": Trial(["declared", "inverted"], ["i8-to-i32", "unsigned-i16-to-f32"]),
    "true_is": Trial(["one", "all-ones"], ["i1-to-i16"]),
    "truth": Trial(["nonzero", "low-bit", "positive"], ["i16-to-i1"]),
    "relu": Trial(["applied", "ignored"], [NVVM]),
    "lane_order": Trial(
        ["in-order", "pairs-swapped", "reversed", "interleaved", "deinterleaved"], [FP4, DECODE, NVVM]
    ),
}
# These keys steer the stimulus, and change no result.
BRACKETS = "scale_rule_bracket", "tie_window_bracket"
CONVERSIONS = [name for name in conversions() if not name.startswith("deprecated")]


def test_every_value_in_the_table_of_keys_has_a_trial():
    assert {*TRIALS, *BRACKETS} == set(KEYS)
    for key, trial in TRIALS.items():
        words = [value for value in trial.values if isinstance(value, str | bool)]
        assert set(words) == set(KEYS[key].words), key
        if KEYS[key].reader:
            assert len(trial.values) - len(words) >= 2, f"{key} needs more values that are not words"


@pytest.mark.parametrize("key", TRIALS)
def test_each_value_gives_the_oracles_results_and_no_other_value_does(key):
    trial, outcomes = TRIALS[key], []
    for value in trial.values:
        choices = trial.beside | {key: value}
        results = [by_oracle(choices, conversion) for conversion in trial.conversions]
        for conversion, wanted in zip(trial.conversions, results, strict=True):
            assert not disagreement(choices, conversion, wanted)
        outcomes.append((value, results))
    alike = [(one, other) for (one, these), (other, those) in combinations(outcomes, 2) if these == those]
    assert not alike, "the inputs do not tell these values apart"


@pytest.mark.parametrize("key", BRACKETS)
def test_a_bracket_changes_no_result(key):
    choices = {"scale_rule": 1.25, "tie_window": 0.01}
    assert by_design(choices | {key: [0.5, 1.5]}, FP4) == by_oracle(choices, FP4)


def drawn(seed):
    """Return a conversion, and from two to eight choices for it. Half of the conversions are encodings."""
    draw = random.Random(seed)
    kind = draw.choice(["encode"] * 4 + ["decode", "decode", "plain", "nvvm"])
    conversion = draw.choice([name for name in CONVERSIONS if parts_of(name)[0] == kind])
    keys = [key for key in TRIALS if conversions()[conversion].kind in KEYS[key].kinds]
    return conversion, {key: draw.choice(TRIALS[key].values) for key in draw.sample(keys, draw.randint(2, 8))}


def with_effect(choices, conversion):
    """Return the choices without those that, as the table of keys has it, cannot affect the conversion."""
    record = Choices.of({key: KEYS[key].read(value) for key, value in choices.items()})
    applicable = [key for key in choices if KEYS[key].applies_to(conversions()[conversion])]
    return {key: choices[key] for key in applicable if not KEYS[key].idled_by(record)}


@pytest.mark.parametrize("seeds", [range(150), pytest.param(range(150, 3000), marks=pytest.mark.slow)])
def test_combinations_of_keys_give_the_oracles_results(seeds):
    """The oracle gets every choice, so this also fails if the table calls a key idle that is not."""
    for conversion, choices in map(drawn, seeds):
        assert not disagreement(with_effect(choices, conversion), conversion, by_oracle(choices, conversion))


@pytest.mark.parametrize(
    ("conversion", "choices"),
    [
        (FP4, {"scale_meanings": {0: "zero"}}),
        (E4M3, {"scale_meanings": {0: "infinity"}, "infinity_scale": 0}),
        ("unsigned-i64-to-i32", {"overflow": "saturates"}),
        ("unsigned-i64-to-i1", {"truth": "positive"}),
    ],
)
def test_a_nan_made_by_division_is_positive_and_so_is_an_unsigned_i64(conversion, choices):
    assert not disagreement(choices, conversion, by_oracle(choices, conversion))
