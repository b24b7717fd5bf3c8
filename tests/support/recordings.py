"""Matrix products that were recorded on an NVIDIA H100, and the design of each kernel."""

import numpy as np

import tosa_mx
from support.outside import ROOT

SLICE = ROOT / "tests/designs/recorded_on_h100.npz"  # a few rows of each recording
_DOT_SCALED = tosa_mx.Design(ROOT / "examples/designs/h100_bf16.toml")
DESIGNS = {
    "f32_fma": tosa_mx.Design(accumulator={"sum": "sequence", "operands": "f32", "zero": "ieee"}),
    "bf16_core": tosa_mx.Design(_DOT_SCALED, accumulator={"lowest_scale": "2^-127"}),
    "dot_scaled": _DOT_SCALED,
    "fp8_promote": tosa_mx.Design("hopper"),
    "int8_promote": tosa_mx.Design("hopper"),
}


def recorded_products(path):
    """Yield the kernel, the two operands and the result of each set in a file.

    A whole recording is named KERNEL.A.B.npz. In the slice, each array's name starts that way instead.
    """
    with np.load(path) as arrays:
        for stem in (key.removesuffix("out") for key in arrays if key.endswith(".out")):
            kernel, *types = (stem if path == SLICE else path.name).split(".")[:3]
            a, b = (
                tosa_mx.BlockScaled(arrays[stem + side][None], arrays[f"{stem}{side}_scale"][None], type_)
                for side, type_ in zip("ab", types, strict=True)
            )
            yield kernel, a, b, arrays[stem + "out"][None]


def same_bits(expected, actual):
    """Return a mask of the results that are equal, in the sign of zero too. All NaNs are alike."""
    expected, actual = (np.asarray(each, np.float64) for each in (expected, actual))
    return (expected.view(np.int64) == actual.view(np.int64)) | (np.isnan(expected) & np.isnan(actual))
