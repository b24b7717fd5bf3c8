"""MLIR's `compose_block_scaled` and `decompose_block_scaled`."""

import numpy as np
import pytest

import tosa_mx
from tosa_mx.text import write_text

MODEL = """
!mx = !tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>
!data = tensor<?x64xf4E2M1FN>
!scale = tensor<?x2xf8E8M0FNU>
func.func @main(%d: !data, %s: !scale) -> (!data, !scale, tensor<?x64xf32>) {
  %mx = tosa.compose_block_scaled %d, %s block_shape<BLOCK_SHAPE_32> : (!data, !scale) -> tensor<?x64x!mx>
  %parts:2 = tosa.decompose_block_scaled %mx : (tensor<?x64x!mx>) -> (!data, !scale)
  %y = tosa.cast %mx : (tensor<?x64x!mx>) -> tensor<?x64xf32>
  return %parts#0, %parts#1, %y : !data, !scale, tensor<?x64xf32>
}
"""
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
CODES = (np.arange(128, dtype=np.uint8) % 16).reshape(2, 64)
SCALES = np.array([[127, 3], [130, 200]], np.uint8)


@pytest.mark.parametrize("generic", [False, True])
def test_codes_and_scales_are_joined_and_split_bit_for_bit(generic):
    model = tosa_mx.parse(write_text(tosa_mx.parse(MODEL), generic))
    data, scales, numbers = tosa_mx.run(model, [FP4[CODES], SCALES]).values()
    np.testing.assert_array_equal(data.view(np.uint8), CODES)
    np.testing.assert_array_equal(scales.view(np.uint8), SCALES)
    np.testing.assert_array_equal(numbers, np.ldexp(FP4[CODES], SCALES.repeat(32, 1).astype(int) - 127))


def test_scales_for_other_rows_stop_the_run():
    with pytest.raises(tosa_mx.Error, match="scale"):
        tosa_mx.run(tosa_mx.parse(MODEL), [FP4[CODES], SCALES[:1]])


def test_the_target_needs_the_block_scaled_type():
    report = tosa_mx.check(tosa_mx.parse(MODEL), tosa_mx.Target(extensions=("mx_common",)))
    assert any("compose_block_scaled" in each.message for each in report.diagnostics)
    assert not report.ok
