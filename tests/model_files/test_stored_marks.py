"""Stored models keep the meaning of the marks in their locations: a scale rule, and what an i8 port holds."""

import numpy as np
import pytest

import tosa_mx
from support.outside import ROOT

STORED = ROOT / "tests/stored/v3"


@pytest.mark.parametrize("suffix", [".mlir", ".tosa"])
def test_a_stored_model_follows_its_recorded_rule(suffix):
    (mx,) = tosa_mx.run(tosa_mx.load(STORED / f"rule_ceil{suffix}"), [np.full(32, 4.5, np.float32)]).values()
    # The rule takes 4.5 up to 8, so the scale is 8 / 4. The default rule would give a scale of 1.
    assert mx.scales.view(np.uint8).tolist() == [128]


@pytest.mark.parametrize("suffix", [".mlir", ".tosa"])
def test_a_stored_lowered_model_takes_and_gives_mx_tensors(suffix):
    x = np.resize(np.array([0.5, -1, 3, 6], np.float32) * 8, 32)
    model = tosa_mx.load(STORED / f"lowered{suffix}")
    (y,) = tosa_mx.run(model, {"x": tosa_mx.to_block_scaled(x, "f4E2M1FN")}).values()
    assert tosa_mx.from_block_scaled(y).tolist() == x[::-1].tolist()
