"""A conversion's results in rows, against which choices are tried.

Scales and elements are judged apart: the elements under the scales that the converter itself gave.
"""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from tosa_mx.designs import E8M0, CastKind, Conversion, Shape, codes_of, count, unequal_codes, values_of
from tosa_mx.designs.converter import (
    BYTE_VALUES,
    MAXIMUM_KEYS,
    READING_KEYS,
    TOSA,
    Choices,
    Scales,
    block_maxima,
    choose_scales,
    decoded,
    divisors,
    element_codes,
    from_neighbours,
    lane_sources,
    read,
    write,
)
from tosa_mx.diagnosis.casts.evidence import Evidence, gathered
from tosa_mx.numerics import NAN_SCALE, Array, power_of_two

_reading, _finding_maxima = attrgetter(*READING_KEYS), attrgetter(*READING_KEYS, *MAXIMUM_KEYS)
Key = TypeVar("Key")
Value = TypeVar("Value")
_KEPT = 4  # arrays in each cache


class StuckBits(NamedTuple):
    """Of every output code."""

    low: int = 0
    high: int = 0

    def laid_over(self, codes: Array) -> Array:
        return (codes & ~codes.dtype.type(self.low)) | self.high if self.low or self.high else codes


class Misses(NamedTuple):
    """The results that some choices do not give. An element is in the lane of its input."""

    scales: Array
    elements: Array

    @property
    def rows(self) -> Array:
        return np.asarray(self.scales | self.elements.any(axis=1))

    @property
    def weight(self) -> int:
        """A scale counts for as much as all its elements."""
        return count(self.scales) * int(self.elements.shape[1]) + count(self.elements)

    def less(self, other: "Misses") -> "Misses":
        return Misses(self.scales & ~other.scales, self.elements & ~other.elements)


class Sample:
    """A row is a block, or one result of a plain cast."""

    def __init__(
        self, conversion: Conversion, inputs: Array, outputs: Array, scales: Array, shapes: Sequence[Shape]
    ) -> None:
        self.conversion, self.inputs, self.outputs = conversion, inputs, outputs  # as codes
        self.scales = scales  # the bytes that came out, or went in; 127 in a plain cast
        self.shapes = shapes  # of the rows of each case
        self.encodes = conversion.kind is CastKind.ENCODE
        self.ignored: Misses | None = None  # results that are not judged
        self.stuck_bits = StuckBits()
        self._origin: tuple[Sample, Array] | None = None
        self._values: dict[object, Array] = {}
        self._maxima: dict[object, Array] = {}
        self._misses: dict[Choices, Misses] = {}

    @staticmethod
    def of(conversion: Conversion, cases: Sequence[Evidence]) -> "Sample":
        operand, _, actual = gathered(cases, conversion.lanes)
        given = actual.scales if operand.scales is None else operand.scales
        scales = np.full(len(operand.data), E8M0.bias) if given is None else given.reshape(-1)
        shapes = [
            (case.operand.data.size // conversion.lanes,)
            if given is None
            else conversion.block.scale_shape(case.operand.shape)
            for case in cases
        ]
        return Sample(conversion, codes_of(operand), codes_of(actual), scales.astype(np.int16), shapes)

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: Array) -> "Sample":
        """Some rows, which still know their neighbours."""
        part = Sample(self.conversion, self.inputs[rows], self.outputs[rows], self.scales[rows], ())
        part._origin, part.stuck_bits = (self, rows), self.stuck_bits
        part.ignored = self.ignored and Misses(self.ignored.scales[rows], self.ignored.elements[rows])
        return part

    def ignoring(self, elements: Array, rows: Array | None = None) -> "Sample":
        """The same results, with these elements and these whole rows not judged."""
        other = self.bare()
        other._origin, other._values, other._maxima = self._origin, self._values, self._maxima
        other._misses = self._misses
        rows = np.zeros(len(self), bool) if rows is None else rows
        other.ignored = Misses(rows, np.broadcast_to(elements | rows[:, None], self.inputs.shape))
        if self.ignored:
            other.ignored = Misses(rows | self.ignored.scales, other.ignored.elements | self.ignored.elements)
        return other

    def bare(self) -> "Sample":
        """Without what has been worked out, which is many times the size of the results."""
        other = Sample(self.conversion, self.inputs, self.outputs, self.scales, self.shapes)
        other.stuck_bits = self.stuck_bits
        return other

    @cached_property
    def numbers(self) -> Array:
        """The inputs as they are meant, as floats."""
        return np.asarray(self.values(TOSA), np.float64)

    def values(self, choices: Choices) -> Array:
        """The inputs as these choices read them."""
        if (key := _reading(choices)) not in self._values:
            _keep(self._values, key, read(choices, self.conversion, self.inputs))
        return self._values[key]

    def maxima(self, choices: Choices) -> Array:
        """From which each block's scale is chosen."""
        if choices.scale_from != "own" and self._origin:
            return np.asarray(self._origin[0].maxima(choices)[self._origin[1]])
        if (key := _finding_maxima(choices)) not in self._maxima:
            _keep(self._maxima, key, block_maxima(choices, self.values(choices)))
        return self._from_neighbours(choices, self._maxima[key])

    def applied_scales(self, choices: Choices) -> Array:
        """The byte that each block is decoded under."""
        if choices.scale_from != "own" and self._origin:
            return np.asarray(self._origin[0].applied_scales(choices)[self._origin[1]])
        return self._from_neighbours(choices, self.scales)

    def chosen_scales(self, choices: Choices) -> Scales:
        return choose_scales(choices, self.conversion, self.maxima(choices))

    def wrong_scales(self, choices: Choices) -> Array:
        return np.asarray(self.chosen_scales(choices).stored != self.scales)

    def results(self, choices: Choices) -> Array:
        """The codes that came out, each in the lane of its input."""
        if choices.lane_order == "in-order":
            return self.outputs
        return self.outputs[:, np.argsort(lane_sources(choices.lane_order, self.conversion.lanes))]

    def result_values(self, choices: Choices) -> Array:
        return np.asarray(values_of(self.results(choices), self.conversion.result), np.float64)

    def unrounded(self, choices: Choices) -> Array:
        """What each result would be if nothing were rounded."""
        values = np.asarray(self.values(choices), np.float64)
        if self.encodes:
            _, used, unclamped = self._own(choices, self.chosen_scales(choices))
            return np.asarray(values / divisors(choices, used, unclamped)[:, None])
        if self.conversion.kind is CastKind.DECODE:
            exponents = self.applied_scales(choices) - E8M0.bias + choices.bias_error
            return np.asarray(values * power_of_two(exponents)[:, None])
        return values

    def misses(self, choices: Choices) -> Misses:
        if choices not in self._misses:
            wrong_scales, codes = self.predicted(choices)
            wrong = unequal_codes(
                self.stuck_bits.laid_over(codes), self.results(choices), self.conversion.result
            )
            if self.encodes:
                wrong[self.scales == NAN_SCALE] = False
            _keep(self._misses, choices, Misses(wrong_scales, wrong), most=4 * _KEPT)
        return self._misses[choices].less(self.ignored) if self.ignored else self._misses[choices]

    def loss(self, choices: Choices) -> int:
        return self.misses(choices).weight

    def predicted(self, choices: Choices) -> tuple[Array, Array]:
        """Which scales the choices do not give, and the codes that they give under the actual scales."""
        conversion, values = self.conversion, self.values(choices)
        if self.encodes:
            chosen = self.chosen_scales(choices)
            codes = element_codes(
                choices, conversion, values, self.maxima(choices), self._own(choices, chosen)
            )
            return chosen.stored != self.scales, codes
        if conversion.kind is CastKind.DECODE:
            codes = decoded(choices, conversion, values, self.applied_scales(choices)[:, None])
        else:
            codes = write(choices, conversion, values)
        return np.zeros(len(self), bool), codes

    def _own(self, choices: Choices, chosen: Scales) -> Scales:
        """The actual scales. Where the choices give them, they also know what lay behind a clamp."""
        if (agrees := chosen.stored == self.scales).all():
            return chosen
        used = self.scales - choices.bias_error
        if choices.bias_error_wraps:
            used %= BYTE_VALUES
        return Scales(
            self.scales, np.where(agrees, chosen.used, used), np.where(agrees, chosen.unclamped, used)
        )

    def _from_neighbours(self, choices: Choices, per_block: Array) -> Array:
        if choices.scale_from == "own":
            return per_block
        cases = np.split(per_block, np.cumsum([np.prod(shape) for shape in self.shapes])[:-1])
        pairs = zip(cases, self.shapes, strict=True)
        return np.concatenate([from_neighbours(choices, case.reshape(shape)) for case, shape in pairs])


def _keep(cache: dict[Key, Value], key: Key, value: Value, most: int = _KEPT) -> None:
    """The first entry stays, and the one after it makes room."""
    if len(cache) >= most:
        del cache[list(cache)[1]]
    cache[key] = value
