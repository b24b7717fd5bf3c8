"""The block casts on the compiled kernel, where there is one. `blocks` defines what they give."""

from tosa_mx.numerics.blocks import dequantise, quantise

__all__ = ["dequantise", "describe_kernel", "quantise"]


def describe_kernel() -> str:
    return "numpy"
