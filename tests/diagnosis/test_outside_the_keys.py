"""Encoders with faults that no designer would intend. Each must get a true description, and nothing false."""

import numpy as np
import pytest

import tosa_mx
from support.field_converters import Encoder, magnitudes

FP4 = "f4E2M1FN"


def verified(encoder, value_type=FP4):
    """Return the report's text, and the record of its first failing case."""
    report = tosa_mx.verify(lambda x: encoder(x, value_type), f"f32-to-mx{value_type}")
    return str(report), next(case for case in report.as_dict()["cases"] if not case["exact"])


def divides_by_the_unrounded_scale(x, value_type):
    """Store maximum / largest rounded up to a power of two, but multiply by the inverse of the quotient."""
    grid, rows = magnitudes(value_type), x.reshape(-1, 32)
    with np.errstate(all="ignore"):
        quotients = rows * (1 / (np.abs(rows).max(axis=1, keepdims=True) / np.float32(grid[-1])))
    codes = np.searchsorted((grid[:-1] + grid[1:]) / 2, np.abs(np.nan_to_num(quotients)))
    signs = np.signbit(rows) * (8 if value_type == FP4 else 128)
    return (codes + signs).astype(np.uint8).reshape(x.shape), Encoder(rule="rceil")(x, value_type)[1]


def divisor_flushes_to_zero(x, value_type):
    """Under byte 0 the divisor is an f32 subnormal, which is flushed: x / 0 saturates, and 0 / 0 is NaN."""
    codes, scales = Encoder(rule="floor")(x, value_type)
    largest, nan, sign = (7, 7, 8) if value_type == FP4 else (0x7E, 0x7F, 0x80)
    divided_by_zero = np.where(x == 0, nan, largest + sign * np.signbit(x))
    return np.where(scales.repeat(32, axis=-1) == 0, divided_by_zero, codes).astype(np.uint8), scales


def mangles_the_rounding(x, value_type):
    """Round on the wrong bit, lose the carry, and shift subnormal results too little. Nothing is flushed."""
    scales = Encoder(rule="floor")(x, value_type)[1]
    with np.errstate(all="ignore"):
        sizes = np.abs(np.nan_to_num(x * 2.0 ** (127.0 - scales.repeat(32, axis=-1)))).clip(0, 7.99)
    fractions, exponents = np.frexp(sizes)
    significands = (fractions * 16).astype(int)  # a leading one and three more bits
    normal = (exponents << 1) | (((significands >> 2) + (significands & 1)) & 1)
    subnormal = (significands >> (2 - exponents).clip(0, 8)) & 1
    codes = np.where(sizes >= 1, normal, subnormal) + 8 * np.signbit(x)
    return codes.astype(np.uint8), scales


@pytest.mark.parametrize(("value_type", "largest"), [(FP4, 6), ("f8E4M3FN", 448)])
def test_division_by_the_unrounded_scale_is_named_beside_the_scale_rule(value_type, largest):
    text, case = verified(divides_by_the_unrounded_scale, value_type)
    assert [names[0] for names in case["findings"]] == ["unrounded-scale", "rule-rceil"]
    assert f"divided by the unrounded scale, maximum / {largest}," in text
    assert not case["faults"] and "guess" not in text


@pytest.mark.parametrize("value_type", [FP4, "f8E4M3FN"])
def test_a_divisor_that_is_flushed_under_byte_0_is_named(value_type):
    text, case = verified(divisor_flushes_to_zero, value_type)
    assert case["findings"] == [["rule-floor"], ["scale-0-as-zero"]]
    assert "scale byte 0 taken for zero" in text


def test_a_flushed_divisor_is_named_beside_flushed_inputs():
    def flushes_both(x, value_type):
        return divisor_flushes_to_zero(np.where(np.abs(x) < 2.0**-126, np.copysign(0, x), x), value_type)

    assert verified(flushes_both)[1]["findings"] == [["rule-floor"], ["flushes-inputs"], ["scale-0-as-zero"]]


def test_rounding_that_no_key_gives_is_described_by_ranges_and_never_called_flushing():
    text, case = verified(mangles_the_rounding)
    assert case["findings"] == [["rule-floor"]] and "flush" not in text
    assert "1.875 to 1.9999999 gives 1, not 2, as if the carry into the exponent were lost" in text
    assert "1.125 to 1.2499999 gives 1.5, not 1" in text and "in the subnormal range" in text


def test_one_result_that_contradicts_a_finding_makes_it_a_guess():
    def keeps_one_sign_of_zero(x, value_type):
        codes, scales = Encoder(negative_zero=False)(x, value_type)
        if not kept and len(
            zeros := np.flatnonzero((x == 0) & np.signbit(x) & (scales.repeat(32, -1) == 127))
        ):
            codes.flat[zeros[0]] = 8
            kept.append(zeros[0])
        return codes, scales

    kept = []
    text, case = verified(keeps_one_sign_of_zero)
    assert kept and not case["findings"] and "only a guess" in text


@pytest.mark.parametrize("byte", [101, 102])
def test_division_by_the_unrounded_scale_is_not_named_if_a_few_blocks_contradict_it(byte):
    def encoder(x, value_type):
        codes, scales = divides_by_the_unrounded_scale(x, value_type)
        right_codes = Encoder(rule="rceil")(x, value_type)[0]
        is_right = (scales == byte).repeat(32).reshape(x.shape)
        return np.where(is_right, right_codes.reshape(x.shape), codes.reshape(x.shape)), scales

    assert ["unrounded-scale"] not in verified(encoder, FP4)[1]["findings"]
