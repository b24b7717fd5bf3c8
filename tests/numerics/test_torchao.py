"""The four scale rules that torchao has give its bits."""

import numpy as np
import pytest

from support import casting
from support.oracle import VALUE_TYPES
from support.outside import library
from tosa_mx import packing

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", VALUE_TYPES[:5])
@pytest.mark.parametrize("rule", ["floor", "ceil", "rceil", "even"])
def test_equals_torchao(rule, name):
    torch, mx = library("torch"), library("torchao.prototype.mx_formats.mx_tensor")
    types = [torch.float8_e4m3fn, torch.float8_e5m2, "fp6_e3m2", "fp6_e2m3", torch.float4_e2m1fn_x2]
    # Every bf16 number as a maximum. None is so near a limit that torchao's f32 logarithm misjudges it.
    x = (casting.blocks_led_by(np.arange(0x7F81), "bf16").astype(np.uint32) << 16).view(np.float32)
    x = np.concatenate([x, np.random.default_rng(0).standard_normal((1000, 32), np.float32)])
    mode = mx.ScaleCalculationMode[rule.upper()]
    their_scales, their_codes = (
        tensor.view(torch.uint8).numpy()
        for tensor in mx.to_mx(torch.from_numpy(x), types[VALUE_TYPES.index(name)], 32, mode)
    )
    if name == "f4E2M1FN":
        their_codes = packing.unpack(their_codes, 4, x.size).reshape(x.shape)
    codes, scales = casting.cast("f32", x, f"mx:{name}", rule=rule)
    casting.assert_same_bits(scales, their_scales.reshape(scales.shape))
    trusted = scales[:, 0] != 0  # at scale byte 0, torchao halves or zeroes the values
    casting.assert_same_bits(codes[trusted], their_codes[trusted])
