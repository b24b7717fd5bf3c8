"""The converters that judge the diagnosis are right where they claim to be."""

import numpy as np
import pytest

import tosa_mx
from support import field_converters, real_converters
from support.oracle import VALUE_TYPES

ORDINARY = np.random.default_rng(0).standard_normal((8, 3, 64), np.float32)


@pytest.mark.parametrize("rule", ["tosa", "floor", "ceil", "rceil", "even"])
@pytest.mark.parametrize("value_type", VALUE_TYPES)
def test_an_encoder_without_faults_gives_our_bits(value_type, rule):
    x = (np.arange(0x7F80, dtype=np.uint32) << 16).view(np.float32).reshape(-1, 4)
    x = np.tile(np.hstack([x, -x]), 4) * np.float32(0.5) ** (np.arange(32, dtype=np.float32) // 8 * 3)
    codes, scales = field_converters.Encoder(rule=rule)(x, value_type)
    ours = tosa_mx.to_block_scaled(x, value_type, rule)
    assert np.array_equal(scales, ours.scales) and np.array_equal(codes, ours.values)


def test_mixtures_have_five_or_six_faults():
    counts = {len(field_converters.mixture(seed, "f4E2M1FN").departures) for seed in range(50)}
    assert counts == {5, 6}


@pytest.mark.slow
@pytest.mark.parametrize("name", real_converters.ENCODERS)
def test_each_library_is_called_so_that_ordinary_data_survives(name):
    encoder, decoder = real_converters.ENCODERS[name], real_converters.DECODERS.get(name.split("-")[0])
    for value_type in encoder.value_types:
        codes, scales = encoder.convert(ORDINARY, value_type)
        decoded = tosa_mx.from_block_scaled(tosa_mx.BlockScaled(codes, scales, value_type))
        assert not decoder or np.array_equal(decoder.convert(codes, scales, value_type), decoded)
        assert np.std(decoded - ORDINARY) < 0.2
