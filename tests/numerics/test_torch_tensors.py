"""PyTorch packs fp4 along the axis that was last when the tensor was made."""

import numpy as np
import pytest

import tosa_mx
from support.outside import library
from tosa_mx import packing
from tosa_mx.numerics import as_array

pytestmark = pytest.mark.slow  # torch takes seconds to import


def packed(shape):
    """Return random codes, and a torch tensor that holds them."""
    torch, codes = library("torch"), np.random.default_rng(0).integers(0, 16, shape, np.uint8)
    return codes, torch.tensor(codes[..., ::2] | codes[..., 1::2] << 4).view(torch.float4_e2m1fn_x2)


@pytest.mark.parametrize(
    ("shape", "order"),
    [((64, 64), (0, 1)), ((64, 64), (1, 0)), ((1, 64), (1, 0)), ((3, 2), (0, 1)), ((2, 3, 8), (2, 0, 1))],
)
def test_a_transposed_tensor_gives_the_transposed_elements(shape, order):
    codes, tensor = packed(shape)
    assert as_array(tensor.permute(order), "x").view(np.uint8).tolist() == codes.transpose(order).tolist()


def test_a_slice_of_whole_bytes_keeps_its_axis():
    codes, tensor = packed((8, 64))
    assert as_array(tensor[::2, 4:8].t(), "x").view(np.uint8).tolist() == codes[::2, 8:16].T.tolist()


def test_a_tensor_whose_packed_axis_cannot_be_told_is_refused():
    for tensor in (packed((8, 64))[1][:, ::2], packed((8, 64))[1][:, 0], packed((64, 2))[1].t()):
        with pytest.raises(tosa_mx.Error, match="which axis is packed"):
            tosa_mx.to_block_scaled(tensor, "f4E2M1FN")


def test_a_tensor_of_32_bit_containers_is_not_taken_for_bytes():
    torch = library("torch")
    assert packing.unpack(torch.tensor([0x21, 0x43], dtype=torch.int32), 4, 4).tolist() == [1, 2, 0, 0]
