"""`verify` catches and names common faults in a converter that shares no code with the package.

The faults are those of `tools.fault_coverage`, which plants them in the package's own model instead.
"""

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support import oracle, slow_converter
from support.key_trials import parts_of

IN_BOTH_DIRECTIONS = {
    "toward-zero": {"rounding": "toward-zero"},
    "ties-away": {"rounding": "ties-away"},
    "zero-sign": {"negative_zero": "lost"},
    "swapped-nibbles": {"lane_order": "pairs-swapped"},
}
ENCODING_FAULTS = IN_BOTH_DIRECTIONS | {
    "rule-floor": {"scale_rule": "floor", "infinity_scale": 255},
    "rule-rceil": {"scale_rule": "rceil", "infinity_scale": 255},
    "scale-high": {"scale_offset": 1},
    "threshold-side": {"on_threshold": "stays"},
    "float32-log2": {"log2_type": "f32", "log2_of": "ratio", "ratio_type": "f32"},
    "through-bf16": {"inputs_through": "bf16", "maximum_through": "bf16"},
    "flushes-inputs": {"subnormal_inputs": "flushed"},
    "flushes-elements": {"subnormal_results": "flushed"},
    "maximum-without-lane-31": {"maximum_without": [31]},
    "zero-block-127": {"zero_block_scale": 127},
    "scale-0-as-normal": {"scale_meanings": {0: "2^-126"}},
    "specials-ignored": {"nan": "zero", "infinity": "zero"},
    "scale-always-0": {"highest_scale": 0},
}
DECODING_FAULTS = IN_BOTH_DIRECTIONS | {
    "flushes-elements": {"subnormal_inputs": "flushed"},
    "flushes-outputs": {"subnormal_results": "flushed"},
    "saturates": {"overflow": "saturates"},
    "scale-0-as-zero": {"scale_meanings": {0: "zero"}},
    "scale-254-as-nan": {"scale_meanings": {254: "nan"}},
    "scale-255-as-infinity": {"scale_meanings": {255: "infinity"}},
    "nan-ignored": {"nan": "zero"},
}
# Each fault changes some result of each of its conversions.
TRIALS = [
    pytest.param(conversion, fault, choices, id=f"{conversion}-{fault}")
    for faults, conversions in (
        (ENCODING_FAULTS, ["f32-to-mxf4E2M1FN", "f32-to-mxf6E2M3FN", "f32-to-mxf8E5M2"]),
        (DECODING_FAULTS, ["mxf8E4M3FN-to-bf16", "mxf8E5M2-to-bf16"]),
    )
    for conversion in conversions
    for fault, choices in faults.items()
]


def converter(choices, conversion):
    """Return the oracle as a function that `verify` can call."""
    kind, source, result = parts_of(conversion)

    def encode(x):
        codes = oracle.as_codes(x).ravel().tolist()
        values, scales = slow_converter.encode(choices, source, result, codes, x.shape[-1] // 32)
        return np.uint8(values).reshape(x.shape), np.uint8(scales).reshape(*x.shape[:-1], -1)

    def decode(mx):
        scale_rows = mx.scales.reshape(-1, mx.scales.shape[-1]).tolist()
        codes = slow_converter.decode(choices, source, result, mx.values.ravel().tolist(), scale_rows)
        return oracle.as_stored(codes, result).view(ml_dtypes.bfloat16).reshape(mx.values.shape)

    return encode if kind == "encode" else decode


@pytest.mark.slow
@pytest.mark.parametrize("conversion", sorted({trial.values[0] for trial in TRIALS}))
def test_without_a_fault_it_passes(conversion):
    assert tosa_mx.verify(converter({}, conversion), conversion).passed


@pytest.mark.slow
@pytest.mark.parametrize(("conversion", "fault", "choices"), TRIALS)
def test_each_fault_is_caught_and_named(conversion, fault, choices):
    report = tosa_mx.verify(converter(choices, conversion), conversion)
    assert not report.passed
    failing = next(case for case in report.as_dict()["cases"] if not case["exact"])
    assert [fault in alternatives for alternatives in failing["faults"]] == [True]
