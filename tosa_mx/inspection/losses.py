"""Finds the elements that a cast to MX clips or flushes. Numbers are float64, one block to a row."""

import numpy as np

from tosa_mx.formats import BlockFormat
from tosa_mx.numerics import Array, decode, limit_of


def overflows(magnitudes: Array, scales: Array, block: BlockFormat) -> Array:
    """Return a mask of the magnitudes that would round past the format's largest value at these scales."""
    limit = limit_of(block.value, "tosa")
    bounds = limit.value * decode(scales, block.scale)
    return np.greater(magnitudes, bounds) if limit.inclusive else np.greater_equal(magnitudes, bounds)


def clipped(inputs: Array, results: Array, scales: Array, block: BlockFormat) -> Array:
    """Return a mask of the elements that saturated, rather than merely rounded down to the largest value."""
    magnitudes = np.abs(inputs)
    # The second test spares mxint8's -2, which lies beyond its largest positive value.
    return np.logical_and(overflows(magnitudes, scales[:, None], block), np.abs(results) < magnitudes)


def flushed(inputs: Array, results: Array) -> Array:
    """Return a mask of the nonzero elements that became zero."""
    return np.asarray((results == 0) & (inputs != 0))
