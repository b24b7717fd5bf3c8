"""Defines the unusual numbers that tell a right rewrite of a model from a wrong one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState

from tosa_mx.formats import BOOL, F32, BlockFormat, FloatFormat, IntFormat, NumberFormat
from tosa_mx.interpreter.random_inputs.draws import Shape
from tosa_mx.numerics import Array, Tensor, cast, encode, is_real

SPECIAL_COUNT = 11  # this is a prime, so that every two inputs meet in every pair of special values
_LONGEST_PERIOD = 1 << 18  # a larger input repeats this many elements, which saves time and memory
_PRECISIONS = (2, 3, 4, 8, 11, 24)  # the significant bits of TOSA's floats


@dataclass(frozen=True)
class Request:
    """Asks a pattern for the numbers of one input, in a flat array."""

    format: NumberFormat
    shape: Shape
    state: RandomState
    position: int  # the position of the input
    repeat: int  # how often the pattern has been drawn before
    constants: Sequence[float]  # the scalars that the model contains

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def row_length(self) -> int:
        return self.shape[-1] if self.shape else 1

    @property
    def counter(self) -> Array:
        """Number the elements, going on from those of the earlier repeats."""
        return self.repeat * self.size + np.arange(self.size)

    def pick(self, options: Sequence[float] | Array) -> Array:
        """Return one of the options, at random, for each element."""
        return np.asarray(options)[self.state.randint(0, len(options), self.size)]

    def mix(self, *arrays: Array) -> Array:
        """Return each element from one of the arrays, at random."""
        return np.asarray(np.choose(self.state.randint(0, len(arrays), self.size), arrays))

    def magnitudes(self, low: float, high: float) -> Array:
        """Return positive numbers whose exponents are spread evenly from `low` to `high`."""
        exponents = self.state.randint(math.floor(low), max(math.ceil(high), math.floor(low) + 1), self.size)
        return np.asarray(np.ldexp(self.state.uniform(1, 2, self.size), exponents))

    def signed(self, magnitudes: Array) -> Array:
        """Return the numbers with random signs, if the format has a sign."""
        return np.asarray(magnitudes * self.pick([1, -1])) if self.format.signed else np.abs(magnitudes)

    def normal(self) -> Array:
        """Return ordinary numbers: standard normal ones for a float, and up to about 100 for an integer."""
        return self.signed(self.state.standard_normal(self.size) * (1 if is_real(self.format) else 32))


def _lowest_exponent(format: NumberFormat) -> int:
    return math.frexp(format.value_of(1))[1] - 1


def _specials(format: NumberFormat) -> Array:
    smallest, largest = format.value_of(1), format.largest
    if isinstance(format, FloatFormat):
        return np.array([-np.inf, -0.0, np.nan, 0, np.inf, largest, -largest, smallest, -smallest, 1, -1])
    return np.array([-np.inf, 0, np.inf, -1, 1, -largest, largest - 1, 2, -2, (largest + 1) / 2, 3])


def _positive(request: Request) -> Array:
    return request.magnitudes(-3, 3) if is_real(request.format) else request.magnitudes(0, 7)


def _negative(request: Request) -> Array:
    return -_positive(request)


def _whole_range(request: Request) -> Array:
    """Favour the exponents at which narrower types overflow and underflow, and include both extremes."""
    format = request.format
    low, high = _lowest_exponent(format), format.max_exponent + 1
    middle = request.magnitudes(max(low, -26), min(high, 18))
    numbers = request.signed(request.mix(request.magnitudes(low, high), middle))
    if request.size > 2:
        lowest = -format.largest if isinstance(format, FloatFormat) else -np.inf
        numbers[request.state.randint(0, request.size - 1) + np.arange(2)] = lowest, format.largest
    return numbers


def _small(request: Request) -> Array:
    """Make floats so small that the epsilon of a normalisation matters."""
    if not is_real(request.format):
        return request.signed(request.pick(range(5)))
    return request.normal() * 2.0 ** max(-12, _lowest_exponent(request.format) + 2)


def _tiny(request: Request) -> Array:
    format, low = request.format, _lowest_exponent(request.format)
    return request.signed(request.magnitudes(low, low + (format.precision + 2 if is_real(format) else 1)))


def _large(request: Request) -> Array:
    return request.signed(request.magnitudes(2, min(11, request.format.max_exponent + 1)))


def _huge(request: Request) -> Array:
    return request.signed(
        request.magnitudes(request.format.max_exponent - 2, request.format.max_exponent + 1)
    )


def _halves(request: Request) -> Array:
    """Return whole numbers and halves, with neighbours, or the integers at which a right shift ties."""
    if not is_real(request.format):
        return request.signed(
            request.pick([1, 3, 5, 7]) * 2.0 ** request.pick(range(request.format.bits - 3))
        )
    turn, place = np.divmod(request.counter, 8)
    near_zero = _with_neighbours(request, (place - 3) / 2, np.array([0, 1, -1])[turn % 3])
    return np.where(turn % 8 < 3, near_zero, request.signed(request.pick(range(600)) / 2))


def _ties(request: Request) -> Array:
    """Return the ties of narrower floats, and their neighbours, which show a double rounding."""
    format = request.format
    precisions = np.array([each for each in _PRECISIONS if each < format.precision] or [1])
    # Each precision takes its turn, at and on both sides of a tie that rounds down and one that rounds up.
    turn, which = np.divmod(request.counter, len(precisions))
    precision = precisions[which]
    below = (
        np.ldexp(request.state.uniform(0.5, 1, request.size), precision - 1).astype(np.int64) * 2 + turn % 2
    )
    exponents = request.pick(range(-2, 3)) - precision if is_real(format) else request.pick(range(1, 7))
    return request.signed(_with_neighbours(request, np.ldexp(below + 0.5, exponents), turn % 3 - 1))


def _near_constants(request: Request) -> Array:
    """Take each constant in turn, with its neighbours and its negation, because comparisons flip there."""
    constants = np.array(request.constants or [0.0])
    variant, which = np.divmod(request.counter, len(constants))
    signs, steps = np.array([1, 1, 1, -1]), np.array([0, 1, -1, 0])
    return _with_neighbours(request, constants[which] * signs[variant % 4], steps[variant % 4])


def _with_neighbours(request: Request, numbers: Array, steps: Array) -> Array:
    """Move each number by so many units in the last place."""
    exponents = np.where(numbers == 0, -1074, np.frexp(numbers)[1] - request.format.precision)
    return np.asarray(
        numbers + np.ldexp(1.0 * steps, np.maximum(exponents, _lowest_exponent(request.format)))
    )


def _few_values(request: Request) -> Array:
    return request.pick([-1.5, 0.75, 3] if is_real(request.format) else [-3, 2, 5])


def _special(request: Request) -> Array:
    """Start with every pair of special values that two inputs can make, and go on at random."""
    specials = _specials(request.format)
    turn, place = np.divmod(request.counter, SPECIAL_COUNT)
    in_order = specials[(place + request.position * (turn + 1)) % SPECIAL_COUNT]
    return np.where(turn < SPECIAL_COUNT, in_order, request.mix(request.pick(specials), request.normal()))


def _special_rows(request: Request) -> Array:
    """Give half the rows the lowest value, as a mask does, and the others each special value in turn."""
    rows = request.size // request.row_length
    masked, others = rows // 2, rows - rows // 2
    which = np.pad((request.repeat * others + np.arange(others)) % SPECIAL_COUNT, (masked, 0))
    return np.repeat(_specials(request.format)[which], request.row_length)


def _sprinkled(*values: float) -> Callable[[Request], Array]:
    """Return a pattern with so few of these values that most results of a reduction miss them."""

    def pattern(request: Request) -> Array:
        smallest = request.format.value_of(1)
        harmless = request.pick([0.0, -0.0, smallest, -smallest])
        numbers = np.where(request.pick(range(8)) == 0, harmless, request.normal())
        count = max(1, min([16, request.size // max(request.shape, default=1) // 4]))
        numbers[request.state.randint(0, request.size, count)] = request.pick(values)[:count]
        return numbers

    return pattern


class Pattern(NamedTuple):
    description: str  # this completes the sentence "the inputs were ..."
    numbers: Callable[[Request], Array]
    # If these are set, a block-scaled input has random codes under scale bytes from this range.
    scales: range | None = None
    true_share: float = 0.5  # the share of a boolean input that is true
    coverage: int = 64  # the pattern is repeated for a tiny input, until about this many elements are drawn
    most_repeats: int = 8

    def tensor(self, element: NumberFormat | BlockFormat, request: Request) -> Tensor:
        """Draw an input. For a block-scaled one, the request is for f32."""
        if request.size <= _LONGEST_PERIOD:
            return self._drawn(element, request)
        length = min(request.row_length, _LONGEST_PERIOD)
        period = self._drawn(element, replace(request, shape=(_LONGEST_PERIOD // length, length)))
        data = np.resize(period.data, request.shape)
        if not isinstance(element, BlockFormat):
            return Tensor(element, data)
        assert period.scales is not None
        return Tensor(element, data, np.resize(period.scales, element.scale_shape(request.shape)))

    def _drawn(self, element: NumberFormat | BlockFormat, request: Request) -> Tensor:
        shape, state = request.shape, request.state
        if element is BOOL:
            return Tensor(BOOL, np.asarray(state.random_sample(shape) < self.true_share))
        if isinstance(element, BlockFormat) and self.scales is not None:
            return _raw_blocks(element, self.scales, request)
        numbers = _stored(self.numbers(request), request.format).reshape(shape)
        if isinstance(element, BlockFormat):
            return cast(Tensor(F32, numbers), element)
        return Tensor(element, numbers)


SPECIAL = Pattern(
    "special values", _special, range(255, -1, -51), coverage=SPECIAL_COUNT**2, most_repeats=SPECIAL_COUNT**2
)

PATTERNS = (
    Pattern("positive", _positive, true_share=1),
    Pattern("spread over the whole range of their types", _whole_range, range(255)),
    SPECIAL,
    Pattern("negative", _negative, true_share=0),
    Pattern("large", _large, range(127, 135)),
    Pattern("small", _small, range(110, 120), true_share=0.1),
    Pattern("close to the largest values of their types", _huge, range(254, 246, -1), true_share=0.9),
    Pattern("close to the smallest values of their types", _tiny, range(4)),
    Pattern("at or next to whole numbers and halves", _halves, most_repeats=24),
    Pattern("at or next to rounding ties", _ties, coverage=30, most_repeats=30),
    Pattern("at or next to the model's constants", _near_constants, most_repeats=16),
    Pattern("drawn from three values, so that many were equal", _few_values),
    Pattern("ordinary but for a few zeros, subnormals and NaNs", _sprinkled(np.nan)),
    Pattern("ordinary but for a few zeros, subnormals and infinities", _sprinkled(np.inf, -np.inf)),
    Pattern(
        "rows that each repeat one special value", _special_rows, most_repeats=SPECIAL_COUNT, coverage=1024
    ),
)


def _stored(numbers: Array, format: NumberFormat) -> Array:
    """Round numbers to a format, saturating all but the infinities that it can hold."""
    if isinstance(format, FloatFormat):
        numbers = numbers if format.signed else np.abs(numbers)
        is_kept = np.isinf(numbers) & format.has_infinity
        return encode(np.where(is_kept, numbers, numbers.clip(-format.largest, format.largest)), format)
    numbers = np.nan_to_num(numbers, nan=0, posinf=np.inf, neginf=-np.inf)
    return encode(numbers, format, saturate=True) if is_real(format) else _integers(numbers, format)


def _integers(numbers: Array, format: IntFormat) -> Array:
    # A float64 cannot hold the largest integer of 64 bits, so that one is put in afterwards.
    is_largest = numbers >= format.maximum
    integers = (
        np.where(is_largest, 0, numbers).clip(format.minimum, None).astype("i8" if format.signed else "u8")
    )
    integers[is_largest] = format.maximum
    return encode(integers, format)


def _raw_blocks(block: BlockFormat, scales: range, request: Request) -> Tensor:
    """Draw codes with no regard to their scale, as no cast would. Every other block has only small codes."""
    value, state = block.value, request.state
    blocks = request.size // block.size
    ordinals = request.repeat * blocks + np.arange(blocks)
    # Only a range that has the scale NaN asks for special values, so only then may a code be infinite or NaN.
    is_finite = block.scale.nan_code not in scales
    table = np.array([value.value_of(code) for code in range(1 << value.bits)])
    by_magnitude = np.argsort(np.abs(table), kind="stable")[: np.isfinite(table).sum() if is_finite else None]
    limits = np.where(ordinals % 2, max(len(by_magnitude) // 4, 4), len(by_magnitude))
    ranks = (state.random_sample((blocks, block.size)) * limits[:, None]).astype(np.intp)
    # The first blocks have the first scales of the range, which are the most extreme.
    chosen = np.where(ordinals < 4, ordinals // 2, state.randint(0, len(scales), blocks))
    codes = by_magnitude[ranks].astype(np.uint8).reshape(request.shape)
    return Tensor(block, codes, np.array(scales, np.uint8)[chosen].reshape(block.scale_shape(request.shape)))
