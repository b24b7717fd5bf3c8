"""Defines the distributions of ordinary inputs, and the order in which they are tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import RandomState

from tosa_mx.formats import BOOL, F32, I8, BlockFormat, IntFormat, NumberFormat
from tosa_mx.interpreter.random_inputs.uses import IntegerUse
from tosa_mx.numerics import Array, Tensor, cast, encode, is_real

_MODEST = 128  # sums and products of such numbers seldom overflow an i32

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Normal:
    def numbers(self, state: RandomState, shape: Shape) -> Array:
        return state.standard_normal(shape)


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    def numbers(self, state: RandomState, shape: Shape) -> Array:
        return state.uniform(self.low, self.high, shape)


@dataclass(frozen=True)
class Integers:
    start: int
    stop: int
    distinct: bool = False  # whether to avoid repeats along the last axis, if the range is wide enough

    def numbers(self, state: RandomState, shape: Shape) -> Array:
        count = self.stop - self.start
        if self.distinct and shape and shape[-1] <= count:
            rows = [state.permutation(count)[: shape[-1]] for _ in np.ndindex(shape[:-1])]
            return self.start + np.reshape(rows, shape)
        return state.randint(self.start, self.stop, shape, np.int64)


@dataclass(frozen=True)
class Flags:
    """Draws zeros and ones. Each row starts with a one, because attention over nothing is NaN."""

    def numbers(self, state: RandomState, shape: Shape) -> Array:
        flags = state.randint(0, 2, shape, np.int64)
        if shape and shape[-1] > 1:
            flags[..., 0] = 1
        return flags


Distribution = Normal | Uniform | Integers | Flags

_ONES, _ZEROS = Integers(1, 2), Integers(0, 1)


@lru_cache(256)  # inputs that are alike share one list
def distributions(
    element: NumberFormat | BlockFormat, use: IntegerUse, is_zero_point: bool
) -> Sequence[Distribution]:
    """Return the distributions to try for an input, starting with the most varied."""
    if is_zero_point and element is not I8:
        return [_ZEROS]
    if isinstance(element, BlockFormat):
        return [Normal()]
    if is_real(element):
        positive = Uniform(0.5, 2)
        return [Normal(), positive, Uniform(0, 0.5), _ONES, _ZEROS] if element.signed else [positive, _ONES]
    assert isinstance(element, IntFormat)
    if element is BOOL or (element.bits >= 32 and use.is_cast_away and not use.rows):
        return [Flags(), _ONES, _ZEROS]
    return list(dict.fromkeys(_ranges(element, use)))


def _ranges(format: IntFormat, use: IntegerUse) -> list[Integers]:
    whole = (format.minimum, format.maximum + 1) if format.bits <= 16 else (-_MODEST, _MODEST)
    widest = use.rows if use.rows > 1 else whole[1]
    widths = [widest >> halvings for halvings in range(widest.bit_length())]
    starts = dict.fromkeys([1, *(sign * offset for offset in use.offsets for sign in (1, -1) if offset)])
    bounds = [] if use.rows else [whole]
    bounds += [(0, width) for width in widths[:-1]]
    bounds += [(start, start + width) for width in widths for start in starts]
    bounds += [(0, 1), *((width, 2 * width) for width in widths)]
    fitting = [(max(start, format.minimum), min(stop, format.maximum + 1)) for start, stop in bounds]
    return [Integers(start, stop, use.is_scattered) for start, stop in fitting if start < stop]


@dataclass(frozen=True)
class OrdinarySource:
    """Draws one input from any of its distributions."""

    element: NumberFormat | BlockFormat
    distributions: Sequence[Distribution]
    seed: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.distributions)

    def draw(self, choice: int, shape: Shape) -> Tensor:
        numbers = np.asarray(self.distributions[choice].numbers(random_state(self.seed), shape))
        if isinstance(self.element, BlockFormat):
            return cast(Tensor(F32, numbers.astype(np.float32)), self.element)
        if is_real(self.element):
            return Tensor(self.element, encode(numbers.astype(np.float64), self.element, saturate=True))
        return Tensor(self.element, encode(numbers, self.element))


def random_state(seed: Sequence[int]) -> RandomState:
    """Return a RandomState, because numpy promises that its streams never change, unlike a Generator's."""
    return RandomState(np.random.PCG64(seed))
