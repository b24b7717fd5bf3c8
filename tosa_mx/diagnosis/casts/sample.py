"""A converter's results in rows, against which candidates are tried.

Scales and elements are judged separately: the elements under the scales that the converter really gave.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from tosa_mx.designs import (
    E8M0,
    LANE_COUNT,
    CastKind,
    Conversion,
    Shape,
    Stage,
    codes_of,
    keys_in,
    spread,
    unequal_codes,
    values_of,
)
from tosa_mx.designs.converter import (
    BYTE_VALUES,
    KEYS,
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
from tosa_mx.diagnosis.evidence import Evidence, gathered
from tosa_mx.numerics import NAN_SCALE, Array, power_of_two

CHOOSING_THE_SCALE = frozenset(
    keys_in(KEYS, Stage.MAXIMUM, Stage.SCALE_RULE, Stage.SCALE_ARITHMETIC, Stage.CLAMPS)
    + keys_in(KEYS, Stage.SPECIAL_SCALES, Stage.SCALE_SOURCE)
)
AFFECTING_THE_SCALE = CHOOSING_THE_SCALE.union(keys_in(KEYS, Stage.READING, Stage.STORING))
# Cached arrays are looked up by the values of the keys that they depend on.
_reading = attrgetter(*keys_in(KEYS, Stage.READING))
_finding_maxima = attrgetter(*keys_in(KEYS, Stage.READING, Stage.MAXIMUM))
_choosing_scales = attrgetter(*AFFECTING_THE_SCALE)
Key = TypeVar("Key")
Value = TypeVar("Value")
_KEPT = 6  # arrays in each cache
_BLOCKS_PICKED, _SCALES_PICKED = 16, 96
# Encoders often leave a block with NaN or Inf to chance, so such blocks must not outvote the others.
_WEIGHT_OF_SPECIAL_BLOCKS = 1 / 64


class StuckBits(NamedTuple):
    """Masks of the bits that are stuck low, and stuck high, in every output code."""

    low: int = 0
    high: int = 0

    def applied_to(self, codes: Array) -> Array:
        return (codes & ~codes.dtype.type(self.low)) | self.high if self.low or self.high else codes


class Misses(NamedTuple):
    """Masks of the scales and elements that a candidate does not give, in the lanes of the inputs."""

    scales: Array
    elements: Array

    @property
    def rows(self) -> Array:
        return np.asarray(self.scales | self.elements.any(axis=1))

    def less(self, other: "Misses") -> "Misses":
        """Return the misses that `other` does not have."""
        return Misses(self.scales & ~other.scales, self.elements & ~other.elements)


class Sample:
    """The search's `Results` for a cast. A row is a block, or one result of a plain cast."""

    def __init__(
        self, conversion: Conversion, inputs: Array, outputs: Array, scales: Array, shapes: Sequence[Shape]
    ) -> None:
        self.conversion, self.inputs, self.outputs = conversion, inputs, outputs  # as codes
        self.scales = scales  # the bytes that came out, or went in; 127 in a plain cast
        self.shapes = shapes  # the shape in which each case holds its rows
        self.encodes = conversion.kind is CastKind.ENCODE
        self.ignored: Misses | None = None  # results that are not judged
        self.stuck_bits = StuckBits()
        self._origin: tuple[Sample, Array] | None = None
        self._values: dict[object, Array] = {}
        self._maxima: dict[object, Array] = {}
        self._chosen: dict[object, Scales] = {}
        self._misses: dict[Choices, Misses] = {}
        self._errors: dict[Choices, Array] = {}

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

    def pick(self, mask: Array) -> Array:
        return spread(np.flatnonzero(mask), _BLOCKS_PICKED * LANE_COUNT // self.conversion.lanes)

    def take(self, rows: Array) -> "Sample":
        """Return some rows. They keep a link to this sample, since a scale may come from another block."""
        part = Sample(self.conversion, self.inputs[rows], self.outputs[rows], self.scales[rows], ())
        part._origin, part.stuck_bits = (self, rows), self.stuck_bits
        part.ignored = self.ignored and Misses(self.ignored.scales[rows], self.ignored.elements[rows])
        return part

    def ignoring(self, elements: Array, rows: Array | None = None) -> "Sample":
        """Return the same results, but with the marked elements and whole rows left unjudged."""
        other = self.uncached()
        other._origin, other._values, other._maxima = self._origin, self._values, self._maxima
        other._chosen, other._misses = self._chosen, self._misses
        rows = np.zeros(len(self), bool) if rows is None else rows
        other.ignored = Misses(rows, np.broadcast_to(elements | rows[:, None], self.inputs.shape))
        if self.ignored:
            other.ignored = Misses(rows | self.ignored.scales, other.ignored.elements | self.ignored.elements)
        return other

    def uncached(self) -> "Sample":
        """Return a copy that judges every result, without the caches, which are far larger than the data."""
        other = Sample(self.conversion, self.inputs, self.outputs, self.scales, self.shapes)
        other.stuck_bits = self.stuck_bits
        return other

    @cached_property
    def numbers(self) -> Array:
        """Return the true values of the inputs, as floats."""
        return np.asarray(self.values(TOSA), np.float64)

    @cached_property
    def has_specials(self) -> Array:
        """Return a mask of the rows that have a NaN or Inf among their inputs."""
        return np.asarray(~np.isfinite(self.numbers).all(axis=1))

    @cached_property
    def _weights(self) -> Array | float:
        return np.where(self.has_specials, _WEIGHT_OF_SPECIAL_BLOCKS, 1) if self.encodes else 1

    def values(self, choices: Choices) -> Array:
        """Return the inputs as these choices read them."""
        if (key := _reading(choices)) not in self._values:
            _keep(self._values, key, read(choices, self.conversion, self.inputs))
        return self._values[key]

    def maxima(self, choices: Choices) -> Array:
        """Return the maximum from which these choices take each block's scale."""
        if choices.scale_from != "own" and self._origin:
            return np.asarray(self._origin[0].maxima(choices)[self._origin[1]])
        if (key := _finding_maxima(choices)) not in self._maxima:
            _keep(self._maxima, key, block_maxima(choices, self.values(choices)))
        return self._from_neighbours(choices, self._maxima[key])

    def applied_scales(self, choices: Choices) -> Array:
        """Return the scale byte under which a decoder with these choices decodes each block."""
        if choices.scale_from != "own" and self._origin:
            return np.asarray(self._origin[0].applied_scales(choices)[self._origin[1]])
        return self._from_neighbours(choices, self.scales)

    def chosen_scales(self, choices: Choices) -> Scales:
        """Return the scales that an encoder with these choices gives."""
        if (key := _choosing_scales(choices)) not in self._chosen:
            _keep(self._chosen, key, choose_scales(choices, self.conversion, self.maxima(choices)))
        return self._chosen[key]

    def chosen_bytes(self, choices: Choices) -> Array:
        """Return the scale bytes that an encoder with these choices stores, or else the given bytes."""
        return self.chosen_scales(choices).stored if self.encodes else self.scales

    def wrong_scales(self, choices: Choices) -> Array:
        """Return a mask of the blocks whose scale byte these choices do not give."""
        return np.asarray(self.chosen_bytes(choices) != self.scales)

    def results(self, choices: Choices) -> Array:
        """Return the codes that the converter gave, each moved back to the lane of its input."""
        if choices.lane_order == "in-order":
            return self.outputs
        return self.outputs[:, np.argsort(lane_sources(choices.lane_order, self.conversion.lanes))]

    def result_values(self, choices: Choices) -> Array:
        return np.asarray(values_of(self.results(choices), self.conversion.result), np.float64)

    def unrounded(self, choices: Choices) -> Array:
        """Return what each result would be if nothing were rounded, under the actual scales."""
        values = np.asarray(self.values(choices), np.float64)
        if self.encodes:
            _, used, unclamped = self._actual_scales(choices)
            return np.asarray(values / divisors(choices, used, unclamped)[:, None])
        if self.conversion.kind is CastKind.DECODE:
            exponents = self.applied_scales(choices) - E8M0.bias + choices.bias_error
            return np.asarray(values * power_of_two(exponents)[:, None])
        return values

    def misses(self, choices: Choices) -> Misses:
        """Return the judged results that these choices do not give. Elements under a NaN scale are free."""
        if choices not in self._misses:
            wrong_scales, codes = self.wrong_scales(choices), self.codes(choices)
            wrong = unequal_codes(
                self.stuck_bits.applied_to(codes), self.results(choices), self.conversion.result
            )
            if self.encodes:
                wrong[self.scales == NAN_SCALE] = False
            _keep(self._misses, choices, Misses(wrong_scales, wrong), most=4 * _KEPT)
        return self._misses[choices].less(self.ignored) if self.ignored else self._misses[choices]

    def errors(self, choices: Choices) -> Array:
        """Return the error of each row. A wrong scale counts for as much as all the elements of its block."""
        if choices not in self._errors:
            misses = self.misses(choices)
            wrong = misses.elements
            if self.encodes and any(meaning == 0 for _, meaning in choices.scale_meanings):
                # A zero divisor makes a NaN of each zero, whose code is left to chance as well.
                wrong = np.where(np.isnan(self.unrounded(choices)), _WEIGHT_OF_SPECIAL_BLOCKS, 1) * wrong
            lanes = self.conversion.lanes  # A matrix product sums short rows much faster than `sum` does.
            errors = misses.scales + wrong.astype(np.float32) @ np.full(lanes, 1 / lanes, np.float32)
            _keep(self._errors, choices, errors * self._weights)
        return self._errors[choices]

    def codes(self, choices: Choices) -> Array:
        """Return the codes that these choices give under the actual scales."""
        conversion, values = self.conversion, self.values(choices)
        if self.encodes:
            scales = self._actual_scales(choices)
            return element_codes(choices, conversion, values, self.maxima(choices), scales)
        if conversion.kind is CastKind.DECODE:
            return decoded(choices, conversion, values, self.applied_scales(choices)[:, None])
        return write(choices, conversion, values)

    def _actual_scales(self, choices: Choices) -> Scales:
        """Return the scales under which the encoder's elements are judged: the bytes that it really stored.

        A stored byte does not tell what the scale was before clamping. That is taken from the choices where
        they give the same byte, and elsewhere the scale is assumed not to have been clamped.
        """
        chosen = self.chosen_scales(choices)
        if (agrees := chosen.stored == self.scales).all():
            return chosen
        used = self.scales - choices.bias_error
        if choices.bias_error_wraps:
            used %= BYTE_VALUES
        return Scales(
            self.scales, np.where(agrees, chosen.used, used), np.where(agrees, chosen.unclamped, used)
        )

    def _from_neighbours(self, choices: Choices, per_block: Array) -> Array:
        """Return, for each block, the value of the block that `scale_from` pairs it with."""
        if choices.scale_from == "own":
            return per_block
        cases = np.split(per_block, np.cumsum([np.prod(shape) for shape in self.shapes])[:-1])
        pairs = zip(cases, self.shapes, strict=True)
        return np.concatenate([from_neighbours(choices, case.reshape(shape)) for case, shape in pairs])


@dataclass(frozen=True)
class ScalesOnly:
    """An encoder's results without their elements, on which candidates are much quicker to try."""

    sample: Sample

    def errors(self, choices: Choices) -> Array:
        return self.sample.wrong_scales(choices)

    def pick(self, mask: Array) -> Array:
        return spread(np.flatnonzero(mask), _SCALES_PICKED)

    def take(self, rows: Array) -> "ScalesOnly":
        return ScalesOnly(self.sample.take(rows))


def _keep(cache: dict[Key, Value], key: Key, value: Value, most: int = _KEPT) -> None:
    """Add to a bounded cache. The oldest entry makes room, except the first, which is used most."""
    if len(cache) >= most:
        del cache[list(cache)[1]]
    cache[key] = value
