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

AFFECTING_ONLY_THE_SCALE = frozenset(
    keys_in(KEYS, Stage.MAXIMUM, Stage.SCALE_RULE, Stage.SCALE_ARITHMETIC, Stage.CLAMPS)
    + keys_in(KEYS, Stage.SPECIAL_SCALES, Stage.SCALE_SOURCE)
)
AFFECTING_THE_SCALE = AFFECTING_ONLY_THE_SCALE.union(keys_in(KEYS, Stage.READING, Stage.STORING))
# A cached array is looked up by the choices that it depends on. Each of these functions picks those out.
_choices_affecting_inputs = attrgetter(*keys_in(KEYS, Stage.READING))
_choices_affecting_maxima = attrgetter(*keys_in(KEYS, Stage.READING, Stage.MAXIMUM))
_choices_affecting_scales = attrgetter(*AFFECTING_THE_SCALE)
Key = TypeVar("Key")
Value = TypeVar("Value")
_CACHE_SIZE = 6  # arrays in each cache
_BLOCKS_PICKED, _SCALES_PICKED = 16, 96
# Encoders often leave a block with NaN or Inf to chance, so such blocks must not outvote the others.
_WEIGHT_OF_SPECIALS = 1 / 64


class StuckBits(NamedTuple):
    """Masks of the bits that are stuck low, and stuck high, in every output code."""

    low: int = 0
    high: int = 0

    def applied_to(self, codes: Array) -> Array:
        """Return the codes with the bits of the mask `low` cleared, and those of the mask `high` set."""
        return (codes & ~codes.dtype.type(self.low)) | self.high if self.low or self.high else codes


class Misses(NamedTuple):
    """Masks of the scales and elements that a candidate does not give, in the lanes of the inputs."""

    scales: Array
    elements: Array

    @property
    def rows(self) -> Array:
        """Return a mask of the rows (blocks, or plain results) whose scale or any element is marked."""
        return np.asarray(self.scales | self.elements.any(axis=1))

    def excluding(self, other: "Misses") -> "Misses":
        """Return these masks of wrong scales and elements, without the entries that `other` marks."""
        return Misses(self.scales & ~other.scales, self.elements & ~other.elements)


class Sample:
    """The search's `Results` for a cast. A row is a block, or one result of a plain cast."""

    def __init__(
        self, conversion: Conversion, inputs: Array, outputs: Array, scales: Array, shapes: Sequence[Shape]
    ) -> None:
        """Hold a converter's results in one conversion, with a row for each block or plain result.

        `inputs` and `outputs` are tables of codes. `scales` has each row's scale byte: the one that an
        encoder gave or a decoder was given, and 127 in a plain cast. `shapes` has each case's shape, counted
        in rows: a 2 x 64 tensor of blocks has the shape (2, 2).
        """
        self.conversion, self.inputs, self.outputs = conversion, inputs, outputs
        self.scales, self.shapes = scales, shapes
        self.encodes = conversion.kind is CastKind.ENCODE
        self.ignored: Misses | None = None  # results that are not judged
        self.stuck_bits = StuckBits()
        self._origin: tuple[Sample, Array] | None = None  # the whole sample, and our rows in it
        self._values: dict[object, Array] = {}
        self._maxima: dict[object, Array] = {}
        self._chosen: dict[object, Scales] = {}
        self._misses: dict[Choices, Misses] = {}
        self._errors: dict[Choices, Array] = {}

    @staticmethod
    def of(conversion: Conversion, cases: Sequence[Evidence]) -> "Sample":
        """Return one sample that holds the inputs and the actual results of all these cases.

        A row's scale byte is the operand's in decoding, the unit's in encoding, and 127 in a plain cast.
        """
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
        """Return the number of rows, each of which is a block or one result of a plain cast."""
        return len(self.inputs)

    def pick(self, mask: Array) -> Array:
        """Return the numbers of a few evenly spread rows among those that `mask` marks, for a quick trial."""
        return spread(np.flatnonzero(mask), _BLOCKS_PICKED * LANE_COUNT // self.conversion.lanes)

    def take(self, rows: Array) -> "Sample":
        """Return a sample of only the rows with these numbers.

        It keeps a link to the whole sample, since a faulty unit may take a block's scale from another block.
        """
        part = Sample(self.conversion, self.inputs[rows], self.outputs[rows], self.scales[rows], ())
        part._origin, part.stuck_bits = (self, rows), self.stuck_bits
        part.ignored = self.ignored and Misses(self.ignored.scales[rows], self.ignored.elements[rows])
        return part

    def ignoring(self, *, elements: Array | bool = False, rows: Array | None = None) -> "Sample":
        """Return a view of the same results in which some are not judged, and so never count as wrong.

        `elements` marks such elements, and is broadcast: it may be a mask of lanes, or True for them all.
        `rows` marks whole rows, with their scales. What this sample already ignores stays ignored. The caches
        that do not depend on what is ignored are shared.
        """
        other = self.uncached()
        other._origin, other._values, other._maxima = self._origin, self._values, self._maxima
        other._chosen, other._misses = self._chosen, self._misses
        rows = np.zeros(len(self), bool) if rows is None else rows
        elements = np.broadcast_to(elements | rows[:, None], self.inputs.shape)
        if self.ignored:
            rows, elements = rows | self.ignored.scales, elements | self.ignored.elements
        other.ignored = Misses(scales=rows, elements=elements)
        return other

    def uncached(self) -> "Sample":
        """Return a copy of these results that ignores none, and has empty caches, which saves much memory."""
        other = Sample(self.conversion, self.inputs, self.outputs, self.scales, self.shapes)
        other.stuck_bits = self.stuck_bits
        return other

    @cached_property
    def input_values(self) -> Array:
        """Return the true values of the input elements as float64, without any scale applied."""
        return np.asarray(self.values(TOSA), np.float64)

    @cached_property
    def has_specials(self) -> Array:
        """Return a mask of the rows that have a NaN or Inf among their inputs."""
        return np.asarray(~np.isfinite(self.input_values).all(axis=1))

    @cached_property
    def _row_weights(self) -> Array | float:
        """Return how much each row's error counts: 1, but far less for an encoder's block with NaN or Inf."""
        return np.where(self.has_specials, _WEIGHT_OF_SPECIALS, 1) if self.encodes else 1

    def values(self, choices: Choices) -> Array:
        """Return the inputs as a converter with these choices reads them: with subnormals flushed, say."""
        if (cache_key := _choices_affecting_inputs(choices)) not in self._values:
            _store_in_cache(self._values, cache_key, read(choices, self.conversion, self.inputs))
        return self._values[cache_key]

    def maxima(self, choices: Choices) -> Array:
        """Return the maximum from which an encoder with these choices takes each block's scale.

        If the choices take it from other blocks, and this sample is only a part of a larger one, the larger
        one works it out.
        """
        if choices.scale_from != "own" and self._origin:
            whole, our_rows = self._origin
            return np.asarray(whole.maxima(choices)[our_rows])
        if (cache_key := _choices_affecting_maxima(choices)) not in self._maxima:
            _store_in_cache(self._maxima, cache_key, block_maxima(choices, self.values(choices)))
        return self._from_neighbours(choices, self._maxima[cache_key])

    def applied_scales(self, choices: Choices) -> Array:
        """Return the scale byte under which a decoder with these choices decodes each block.

        If the choices take it from another block, and this sample is only a part of a larger one, the larger
        one works it out.
        """
        if choices.scale_from != "own" and self._origin:
            whole, our_rows = self._origin
            return np.asarray(whole.applied_scales(choices)[our_rows])
        return self._from_neighbours(choices, self.scales)

    def chosen_scales(self, choices: Choices) -> Scales:
        """Return three scale bytes for each block, as an encoder with these choices works them out.

        `unclamped` is the byte that the scale rule gives. `used` is that byte after clamping, and the
        elements are divided by it. `stored` is the output, to which a faulty encoder adds its `bias_error`.
        """
        if (cache_key := _choices_affecting_scales(choices)) not in self._chosen:
            scales = choose_scales(choices, self.conversion, self.maxima(choices))
            _store_in_cache(self._chosen, cache_key, scales)
        return self._chosen[cache_key]

    def chosen_bytes(self, choices: Choices) -> Array:
        """Return the scale bytes that an encoder with these choices stores, or another cast's given bytes."""
        return self.chosen_scales(choices).stored if self.encodes else self.scales

    def wrong_scales(self, choices: Choices) -> Array:
        """Return a mask of the blocks for which these choices give another scale byte than the unit did."""
        return np.asarray(self.chosen_bytes(choices) != self.scales)

    def actual_codes(self, choices: Choices) -> Array:
        """Return the unit's output codes, put back in their inputs' lanes if the choices reorder lanes."""
        if choices.lane_order == "in-order":
            return self.outputs
        return self.outputs[:, np.argsort(lane_sources(choices.lane_order, self.conversion.lanes))]

    def actual_values(self, choices: Choices) -> Array:
        """Return the values of the unit's output elements, without scales, in the lanes of their inputs."""
        return np.asarray(values_of(self.actual_codes(choices), self.conversion.result), np.float64)

    def unrounded(self, choices: Choices) -> Array:
        """Return what each result would be, under these choices, if it were not rounded.

        That is the input divided by the scale that the unit really gave in encoding, the input times its
        scale in decoding, and the input itself in a plain cast. The choices may say that the unit applies
        another scale than its byte shows: one from before clamping, or one that is `bias_error` steps away.
        """
        values = np.asarray(self.values(choices), np.float64)
        if self.encodes:
            scales = self._actual_scales(choices)
            return np.asarray(values / divisors(choices, scales.used, scales.unclamped)[:, None])
        if self.conversion.kind is CastKind.DECODE:
            exponents = self.applied_scales(choices) - E8M0.bias + choices.bias_error
            return np.asarray(values * power_of_two(exponents)[:, None])
        return values

    def misses(self, choices: Choices) -> Misses:
        """Return masks of the unit's scales and elements that a converter with these choices does not give.

        Results that this sample ignores are never marked, and nor are an encoder's elements under a NaN
        scale. Any stuck bits that the sample allows for are applied to the predicted codes first.
        """
        if choices not in self._misses:
            wrong_scales, codes = self.wrong_scales(choices), self.predicted_codes(choices)
            wrong = unequal_codes(
                self.stuck_bits.applied_to(codes), self.actual_codes(choices), self.conversion.result
            )
            if self.encodes:
                wrong[self.scales == NAN_SCALE] = False
            _store_in_cache(self._misses, choices, Misses(wrong_scales, wrong), most=4 * _CACHE_SIZE)
        return self._misses[choices].excluding(self.ignored) if self.ignored else self._misses[choices]

    def errors(self, choices: Choices) -> Array:
        """Return a number for each row that says how far these choices are from giving the unit's result.

        It is the share of the row's elements that are wrong, plus 1 if its scale is wrong. An encoder's
        blocks with NaN or Inf count for far less, since encoders often leave those to chance. So do its
        elements that come to 0 / 0.
        """
        if choices not in self._errors:
            misses = self.misses(choices)
            wrong = misses.elements
            takes_a_scale_for_zero = any(meaning == 0 for _, meaning in choices.scale_meanings)
            if self.encodes and takes_a_scale_for_zero:
                # Under that scale a zero input gives 0 / 0, a NaN whose code is left to chance as well.
                wrong = np.where(np.isnan(self.unrounded(choices)), _WEIGHT_OF_SPECIALS, 1) * wrong
            lanes = self.conversion.lanes  # A matrix product sums short rows much faster than `sum` does.
            errors = misses.scales + wrong.astype(np.float32) @ np.full(lanes, 1 / lanes, np.float32)
            _store_in_cache(self._errors, choices, errors * self._row_weights)
        return self._errors[choices]

    def predicted_codes(self, choices: Choices) -> Array:
        """Return the output codes that a converter with these choices gives, in the lanes of the inputs.

        An encoder's elements are computed under the scales that the unit really gave, so that a wrong scale
        does not make them wrong too.
        """
        conversion, values = self.conversion, self.values(choices)
        if self.encodes:
            scales = self._actual_scales(choices)
            return element_codes(choices, conversion, values, self.maxima(choices), scales)
        if conversion.kind is CastKind.DECODE:
            return decoded(choices, conversion, values, self.applied_scales(choices)[:, None])
        return write(choices, conversion, values)

    def _actual_scales(self, choices: Choices) -> Scales:
        """Return three scale bytes for each block, worked back from the one that the encoder really gave.

        `stored` is that byte, `used` is the one by which the elements were divided, and `unclamped` is that
        one before clamping. Where `choices` predicts the stored byte, the other two are its predictions too.
        Elsewhere both are taken to be the stored byte less `bias_error`, which the encoder adds in storing.
        """
        chosen = self.chosen_scales(choices)
        if (agrees := chosen.stored == self.scales).all():
            return chosen
        used = self.scales - choices.bias_error
        if choices.bias_error_wraps:
            used %= BYTE_VALUES
        return Scales(
            stored=self.scales,
            used=np.where(agrees, chosen.used, used),
            unclamped=np.where(agrees, chosen.unclamped, used),
        )

    def _from_neighbours(self, choices: Choices, per_block: Array) -> Array:
        """Return, for each block, the entry of `per_block` that the key `scale_from` makes it use.

        `per_block` has a maximum or a scale byte for each block. A faulty unit may use that of another block,
        such as the one before, but only within the same case.
        """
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
        """Return 1 for each block whose scale byte these choices do not give, and 0 for the others."""
        return self.sample.wrong_scales(choices)

    def pick(self, mask: Array) -> Array:
        """Return the numbers of a few evenly spread blocks of those that `mask` marks, for a quick trial."""
        return spread(np.flatnonzero(mask), _SCALES_PICKED)

    def take(self, rows: Array) -> "ScalesOnly":
        """Return only the scales of the blocks with these numbers."""
        return ScalesOnly(self.sample.take(rows))


def _store_in_cache(cache: dict[Key, Value], key: Key, value: Value, most: int = _CACHE_SIZE) -> None:
    """Store a value in a cache that holds at most `most` entries.

    If the cache is full, its second oldest entry makes room. The oldest stays, because it is used most.
    """
    if len(cache) >= most:
        del cache[list(cache)[1]]
    cache[key] = value
