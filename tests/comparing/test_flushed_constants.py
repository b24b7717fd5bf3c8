"""A device may flush the subnormals of a constant, but not those of an input to a block cast."""

import numpy as np
import pytest

import tosa_mx

MODEL = """!mx = tensor<32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>
func.func @main(%input: tensor<32xf32>) -> !mx {{
  %constant = tosa.const values(dense<0x00400000> : tensor<32xf32>) : () -> tensor<32xf32>
  %moved = tosa.reverse %{source} axis(0) : (tensor<32xf32>) -> tensor<32xf32>
  %mx = tosa.cast %moved : (tensor<32xf32>) -> !mx
  return %mx : !mx
}}"""


@pytest.mark.parametrize(("source", "status"), [("constant", 0), ("input", 1)])
def test_zeros_for_subnormals_conform_only_from_a_constant(source, status):
    zeros = tosa_mx.run(tosa_mx.parse(MODEL.format(source="input")), [np.zeros(32, np.float32)])
    model = tosa_mx.parse(MODEL.format(source=source))
    assert tosa_mx.compare(model, zeros, [np.full(32, 2.0**-127, np.float32)]).status == status
