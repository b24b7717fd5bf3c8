"""Random numbers that are the same on every machine.

The bits come from SHAKE-128, and only correctly rounded arithmetic shapes them. numpy's distributions
may change between releases, and the C library's logarithm between machines.
"""

import hashlib
import math

import numpy as np

from tosa_mx.numerics import Array

Size = int | tuple[int, ...]


class Draws:
    """A stream of random numbers that depends only on its label."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._calls = 0

    def words(self, size: Size) -> Array:
        """Return uniform 32-bit numbers, as int64."""
        self._calls += 1
        count = size if isinstance(size, int) else math.prod(size)
        data = hashlib.shake_128(f"{self._label}/{self._calls}".encode()).digest(4 * count)
        return np.frombuffer(data, "<u4").astype(np.int64).reshape(size)

    def below(self, bounds: int | Array, size: Size) -> Array:
        """Return integers that are at least 0 and less than `bounds`, which is at most 2^31."""
        scaled: Array = self.words(size) * bounds
        return scaled >> 32

    def choice(self, items: Array, size: Size) -> Array:
        return np.asarray(items[self.below(len(items), size)])

    def flags(self, size: Size) -> Array:
        return self.below(2, size).astype(bool)

    def shuffled(self, items: Array) -> Array:
        """Return the items in a random order along the first axis."""
        # The keys are distinct, so every sorting algorithm gives the same order.
        keys = ((self.words(len(items)) >> 1) << 32) | np.arange(len(items))
        return np.asarray(items[np.sort(keys) & 0xFFFFFFFF])

    def gaussian(self, size: tuple[int, ...]) -> Array:
        """Return sums of twelve uniform numbers, which are nearly Gaussian with mean 0 and variance 1."""
        return np.asarray(self.words((12, *size)).sum(axis=0) / 2**32 - 6)

    def heavy_tailed(self, size: tuple[int, ...]) -> Array:
        """Return Gaussian numbers divided by uniform ones: the slash distribution, with Cauchy's tails."""
        return np.asarray(self.gaussian(size) / ((self.words(size) + 1) / 2**32))
