"""Bare scales, which torch-mlir reshapes and slices before a block-scaled product."""

import numpy as np
import pytest

import tosa_mx
from support.legalizing import errors, function, legalized, shape
from support.models import tosa_opt_errors
from tosa_mx.text import write_text

SCALES = np.arange(256, dtype=np.uint8)  # every code, NaN included


def tensor(sizes):
    return f"<{'x'.join(map(str, sizes))}xf8E8M0FNU>"


def sliced(sizes, starts, lengths):
    shapes = f"!tosa.shape<{len(sizes)}>"
    return function(
        f"%x: {tensor([256])}",
        shape("sizes", sizes),
        shape("starts", starts),
        shape("lengths", lengths),
        f"%r = tosa.reshape %x, %sizes : ({tensor([256])}, {shapes}) -> {tensor(sizes)}",
        f"%y = tosa.slice %r, %starts, %lengths : ({tensor(sizes)}, {shapes}, {shapes}) -> {tensor(lengths)}",
    )


SLICES = [([1, 64, 4], [0, 0, 0], [1, 16, 2]), ([4, 8, 8], [1, 5, 3], [3, 3, 5]), ([256], [7], [100])]


@pytest.mark.parametrize(("sizes", "starts", "lengths"), SLICES)
def test_scales_move_as_numpy_moves_them(sizes, starts, lengths):
    (result,) = tosa_mx.run(legalized(sliced(sizes, starts, lengths)), [SCALES]).values()
    box = tuple(slice(start, start + length) for start, length in zip(starts, lengths, strict=True))
    np.testing.assert_array_equal(result.view(np.uint8), SCALES.reshape(sizes)[box])


def test_a_slice_that_leaves_its_row_stays_invalid():
    legal = tosa_mx.legalize(tosa_mx.parse(sliced([64, 4], [0, 3], [16, 2])))
    assert "slice-bounds" in {each.code for each in errors(legal)}


def test_tosa_opt_accepts_the_result():
    texts = [write_text(legalized(sliced(*each))) for each in SLICES]
    target = "specification_version=1.1.draft profiles=pro_fp extensions=fp8e4m3,mxfp,mx_common,mx_fp8e4m3"
    assert not tosa_opt_errors(
        texts, f"--tosa-attach-target={target}", "--tosa-validate=strict-op-spec-alignment"
    )
