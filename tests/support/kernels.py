"""Imitations of matrix-product kernels on an NVIDIA H100, in numpy. They share no code with the package.

Each takes two BlockScaled of shapes [1, H, C] and [1, W, C], and gives float32 values of shape [1, H, W].
"""

from functools import partial

import ml_dtypes
import numpy as np

from support.dot_units import TYPES, elements, scales

LOWEST_EXPONENTS = {"bf16": -126, "tf32": -126, "f16": -14} | {
    name: ml_dtypes.finfo(dtype).minexp for name, dtype in TYPES.items()
}
ABSENT = -1000  # the exponent of a zero


def f32(values):
    return values.astype(np.float32).astype(float)


def converted(values, fed):
    """Round to f32, and then to the type that the core is fed. It ignores the last 13 bits of tf32."""
    single = values.astype(np.float32)
    if fed == "tf32":
        return (single.view(np.uint32) & 0xFFFFE000).view(np.float32).astype(float)
    return single.astype(np.float16 if fed == "f16" else ml_dtypes.bfloat16).astype(float)


def exponents(values, lowest):
    return np.where(values == 0, ABSENT, np.maximum(np.frexp(values)[1] - 1, lowest))


def fused(total, term):
    """Add in f32 with one rounding. A sticky bit in the last place of float64 stands for what it loses."""
    near = total + term
    back = near - total
    error = (total - (near - back)) + (term - back)
    is_even = near.view(np.int64) % 2 == 0
    return f32(np.where(np.isfinite(near) & (error != 0) & is_even, np.nextafter(near, error * np.inf), near))


def tensor_core(x, y, fed, group, bits=25, fraction_bits=23):
    """Return the products of each row of x with each row of y. `fed` has the two operands' types."""
    total = np.zeros((len(x), len(y)))
    for start in range(0, x.shape[1], group):
        left, right = x[:, None, start : start + group], y[:, start : start + group]
        sums = exponents(left, LOWEST_EXPONENTS[fed[0]]) + exponents(right, LOWEST_EXPONENTS[fed[1]])
        step = np.exp2(np.maximum(np.maximum(sums.max(axis=2), exponents(total, -126)), -133) - bits)
        total = (np.trunc(left * right / step[..., None]).sum(axis=2) + np.trunc(total / step)) * step
        step = np.exp2(np.maximum(exponents(total, -126), -126) - fraction_bits)
        total = np.where(abs(total) >= 2.0**128, total * np.inf, np.trunc(total / step) * step) + 0.0
    return total


def kernel(function):
    def run(a, b, **options):
        with np.errstate(all="ignore"):
            return function(a, b, **options).astype(np.float32)[None]

    return run


@kernel
def f32_fma(a, b):
    x, y = (f32(elements(mx) * scales(mx)) for mx in (a, b))
    total = np.zeros((len(x), len(y)))
    for column in range(x.shape[1]):
        total = fused(total, x[:, None, column] * y[:, column])
    return total


@kernel
def scaled_first(a, b, fed="bf16", zero_byte=2.0**-127, promote_every=None, group=None):
    """The operands are scaled and converted. Every few blocks, the core's total may join one in f32."""
    x, y = (
        converted(elements(mx) * np.where(scales(mx) == 2.0**-127, zero_byte, scales(mx)), fed)
        for mx in (a, b)
    )
    core = partial(tensor_core, fed=(fed, fed), group=group or (8 if fed == "tf32" else 16))
    if not promote_every:
        return core(x, y)
    total, span = np.zeros((len(x), len(y))), 32 * promote_every
    for start in range(0, x.shape[1], span):
        total = fused(total, core(x[:, start : start + span], y[:, start : start + span]))
    return total


@kernel
def promoted(a, b, fed=None):
    """The core sums each unscaled block, and the product of the scales joins that to a total in f32."""
    types = [fed or (mx.value_type if "f8" in mx.value_type else "f8E4M3FN") for mx in (a, b)]
    shape = (
        {"group": 32, "bits": 13, "fraction_bits": 13}
        if fed is None
        else {"group": 8 if fed == "tf32" else 16}
    )
    x, y, total = elements(a), elements(b), np.zeros((a.shape[1], b.shape[1]))
    for start in range(0, x.shape[1], 32):
        block = tensor_core(x[:, start : start + 32], y[:, start : start + 32], types, **shape)
        total = fused(total, block * f32(scales(a)[:, None, start] * scales(b)[:, start]))
    return total


@kernel
def int8_promote(a, b):
    x, y, total = elements(a), elements(b), np.zeros((a.shape[1], b.shape[1]))
    for start in range(0, x.shape[1], 32):
        block = x[:, start : start + 32] @ y[:, start : start + 32].T + 0.0
        total = fused(total, f32(block * scales(a)[:, None, start]) * scales(b)[:, start])
    return total


RECORDED = {
    "f32_fma": f32_fma,
    "bf16_core": scaled_first,
    "dot_scaled": partial(scaled_first, zero_byte=0),
    "fp8_promote": promoted,
    "int8_promote": int8_promote,
}
# These feed the core in other ways. They follow the same description of it, but were not recorded.
VARIANTS = {
    "f16_core": partial(scaled_first, fed="f16"),
    "tf32_core": partial(scaled_first, fed="tf32"),
    "bf16_promote": partial(promoted, fed="bf16"),
    "f16_promote": partial(promoted, fed="f16"),
    "bf16_promote_2": partial(scaled_first, promote_every=2),
    "bf16_promote_4": partial(scaled_first, promote_every=4),
}
