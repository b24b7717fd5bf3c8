"""The 60 block-scaled rows of CAST, on every kernel, against the oracle and Arm's model. NaN bits count."""

import numpy as np
import pytest

from support import casting, oracle
from support.arm_model import cast_on_arm
from support.casting import assert_every_kernel_gives
from support.oracle import PLAIN_FLOATS, RULES, VALUE_TYPES, as_stored, bits_of

each_value_type = pytest.mark.parametrize("name", VALUE_TYPES)
each_float = pytest.mark.parametrize("plain", PLAIN_FLOATS)


def thorough_blocks(source, name, companions, random_blocks):
    """Every pattern of a narrow type as a maximum, every threshold and tie, and seeded random bits."""
    maxima = np.arange(1 << bits_of(source)) if source != "f32" else casting.random_codes(source, 2000)
    return np.concatenate(
        [
            casting.blocks_led_by(maxima, source, companions),
            casting.special_blocks(source),
            casting.threshold_blocks(source, name),
            casting.tie_blocks(source, name),
            casting.blocks_led_by(casting.random_codes(source, random_blocks), source),
            as_stored(casting.random_codes(source, (random_blocks, 32)), source),
        ]
    )


@each_value_type
@pytest.mark.parametrize("plain", [*PLAIN_FLOATS, "f64"])
def test_to_blocks_equals_the_oracle(plain, name):
    data = casting.probing_blocks(plain, name)
    assert_every_kernel_gives(oracle.to_blocks(plain, data, name), plain, data, f"mx:{name}")


@each_value_type
@pytest.mark.parametrize("rule", RULES[1:])
def test_the_other_rules_equal_the_oracle(rule, name):
    for plain in ("f32", "f16", "bf16"):
        limits = casting.threshold_blocks(plain, name, (-128, -127, -126, -20, 0, 111, 127))
        data = np.concatenate([casting.special_blocks(plain), limits])
        expected = oracle.to_blocks(plain, data, name, rule)
        assert_every_kernel_gives(expected, plain, data, f"mx:{name}", rule=rule)


@each_value_type
@pytest.mark.parametrize("plain", [*PLAIN_FLOATS, "f64"])
def test_from_blocks_equals_the_oracle(name, plain):
    data = casting.every_code_under([0, 19, 105, 127, 140, 254, 255], name)
    assert_every_kernel_gives(oracle.from_blocks(name, *data, plain), f"mx:{name}", data, plain)


@each_value_type
@each_float
def test_every_code_under_every_scale_equals_arm(name, plain):
    case = (f"mx:{name}", casting.every_code_under(range(256), name), plain)
    assert_every_kernel_gives(*cast_on_arm([case]), *case)


@pytest.mark.slow
@each_value_type
@each_float
def test_every_code_under_every_scale_equals_the_oracle(name, plain):
    case = (f"mx:{name}", casting.every_code_under(range(256), name), plain)
    assert_every_kernel_gives(oracle.cast(*case), *case)


@pytest.mark.slow
@each_value_type
@each_float
def test_every_maximum_threshold_and_tie_equals_arm(plain, name):
    case = (plain, thorough_blocks(plain, name, companions=31, random_blocks=4000), f"mx:{name}")
    assert_every_kernel_gives(*cast_on_arm([case]), *case)


@pytest.mark.slow
@each_value_type
@each_float
def test_every_maximum_threshold_and_tie_equals_the_oracle(plain, name):
    case = (plain, thorough_blocks(plain, name, companions=0, random_blocks=50), f"mx:{name}")
    assert_every_kernel_gives(oracle.cast(*case), *case)
