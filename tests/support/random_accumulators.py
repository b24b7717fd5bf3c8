"""Seeded accumulators over every key, and operands that are ordinary, extreme or made to cancel."""

import numpy as np

from tosa_mx.designs.accumulator import KEYS, Accumulator, DotOperands, DotProduct, conflict
from tosa_mx.formats import BF16, F16, F32, MX
from tosa_mx.numerics import Tensor, decode, encode

FLOATS = ["e4m1", "e5m3", "e8m13", "e8m31", "e10m49", "e6m40"]
WIDTHS = [1, 2, 5, 13, 24, 25, 35, 51, 52, 53, 54, 70, 120, 250]
# These are the values to try besides the words that a key lists.
OTHER_VALUES = {
    "bits": WIDTHS,
    "total_bits": WIDTHS,
    "total_reach": WIDTHS,
    "lowest_alignment": [-300, -133, -20, 0],
    "presum": [1, 2, 4, 16],
    "group": [0, 1, 2, 3, 4, 7, 8, 16, 32, 64],
    "sum_through": FLOATS,
    "operands": FLOATS,
    "type": [*FLOATS, "q1.0", "q8.4", "q24.16", "q40.40", "q70.2", "q299.299"],
    "length": [1, 2, 4, 6, 8, 16, 32, 32, 64],
    "interleave": [1, 2, 3, 4],
    "lowest_scale_sum": [-512, -127, -3, 0],
    "highest_scale_sum": [0, 4, 128, 512],
    "scale_offset": [-127, -1, 2, 127],
    "lanes_left_out": [(0,), (3, 31)],
}


def pick(random, values):
    return values[random.integers(len(values))]


def _level(random, inner, is_inner):
    choices = {"terms": inner or "products"}
    for name, key in KEYS.items():
        if name != "terms" and random.random() < (0.85 if key.is_main else 0.25):
            choices[name] = pick(random, [*key.words, *OTHER_VALUES.get(name, [])])
    if random.random() < 0.3:
        choices["sum"] = "aligned"
    return Accumulator(is_inner, **choices).tidied()


def random_unit(random):
    unit = None
    for remaining in reversed(range(pick(random, [1, 1, 2, 2, 3]))):
        while conflict(level := _level(random, unit, is_inner=remaining > 0)):
            pass
        unit = level
    return unit


def random_product(random):
    return DotProduct(pick(random, list(MX)), pick(random, list(MX)), pick(random, [F32, F32, BF16, F16]))


def _operand(random, format, shape):
    codes = random.integers(1 << format.bits, size=shape).astype(np.uint8)
    by_row = (*shape[:2], 1)
    is_special = ~np.isfinite(decode(codes, format)) & (random.random(by_row) < 0.85)
    is_zero = is_special | (random.random(shape) < random.choice([0, 0, 0.5, 0.95, 1], by_row))
    signs = random.random(shape) < random.choice([0, 0.5, 1], by_row)
    codes[is_zero] = encode(np.where(signs, -0.0, 0.0), format)[is_zero]
    blocks = (*shape[:2], -(-shape[2] // 32))
    spread = random.normal(size=blocks) * random.choice([0, 1, 4, 30, 100], by_row)
    scales = (random.choice([127, 127, 127, 120, 60, 190, 2, 250], by_row) + spread).clip(0, 254)
    scales[random.random(blocks) < 0.02] = 255
    return Tensor(MX[format], codes, scales.astype(np.uint8))


def random_operands(random, product, height=5, width=9, length=None):
    length = length or pick(random, [1, 9, 32, 40, 96, 128])
    a, b = _operand(random, product.a, (1, height, length)), _operand(random, product.b, (1, width, length))
    if length >= 96:  # In some results, the third block cancels the first.
        a.data[:, ::2, 64:96] = encode(-decode(a.data[:, ::2, :32], product.a), product.a)
        b.data[:, :, 64:96] = b.data[:, :, :32]
        a.scales[..., 2], b.scales[..., 2] = a.scales[..., 0], b.scales[..., 0]
    if random.random() < 0.5:
        return DotOperands(a, b)
    shape = 1, height, width
    addends = random.normal(size=shape) * random.choice([0, 0, 1, 1, 1e3, 1e-6, 1e-39, 1e38, 1e-20], shape)
    addends[random.random(shape) < 0.02] = pick(random, [np.inf, -np.inf, np.nan])
    return DotOperands(a, b, Tensor(product.result, encode(addends, product.result)))
