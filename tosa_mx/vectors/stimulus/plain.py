"""Operands for the conversions that have no blocks: plain casts, and NVVM's.

A float that is cast to an integer is never NaN here, since the specification leaves that result open.
"""

import numpy as np

from tosa_mx.designs import CastKind, Conversion, tensor_of, values_of
from tosa_mx.designs.converter import Choices
from tosa_mx.formats import BOOL, FORMATS, FloatFormat, NumberFormat
from tosa_mx.numerics import DIRECTED, Array, Tensor, spacing
from tosa_mx.vectors.stimulus.draws import Draws
from tosa_mx.vectors.stimulus.lanes import in_every_lane, rows_of
from tosa_mx.vectors.stimulus.magnitudes import (
    NEIGHBOURS,
    around,
    binades,
    both_signs,
    magnitudes_below,
    nan_magnitudes,
    near_ties,
    nearest_codes,
    signed,
    single_bits,
    single_bits_of,
    ties,
)
from tosa_mx.vectors.stimulus.recipe import LEVELS_PURPOSE, Stimulus

# A shape for each rank from 1 to 6. No size is a multiple of 4, so a vector unit always has a tail to handle.
_SHAPES = ((-1,), (-1, 37), (3, -1, 11), (-1, 3, 1, 7), (3, 1, -1, 3, 5), (1, 3, -1, 1, 3, 3))
_RANDOM_ELEMENTS = 1001


def plain_stimuli(conversion: Conversion, choices: Choices) -> list[Stimulus]:
    source, result = conversion.source, conversion.result
    if conversion.unsigned and conversion.rounds:
        source = FORMATS[f"u{source}"]
    shape = _SHAPES[Draws(conversion.name).below(len(_SHAPES), 1)[0]]

    def operand(codes: Array) -> Tensor:
        if isinstance(source, FloatFormat) and not (isinstance(result, FloatFormat) or result is BOOL):
            codes = codes[~np.isnan(values_of(codes, source))]
        return tensor_of(codes, conversion.source)

    def edges(draws: Draws) -> Tensor:
        specials = in_every_lane(rows_of(_specials(source, result, conversion.rounds)))
        return operand(np.append(specials, draws.shuffled(_binade_edges(source, result))))

    def every_code(draws: Draws) -> Tensor:
        codes = draws.shuffled(np.arange(1 << source.bits))
        return operand(in_every_lane(rows_of(codes)).reshape(-1) if source.bits <= 8 else codes)

    def all_ties(draws: Draws) -> Tensor:
        return operand(draws.shuffled(_ties(source, result, draws)))

    def levels(draws: Draws) -> Tensor:
        return operand(draws.shuffled(_near_levels(source, result)))

    def random(draws: Draws) -> Tensor:
        return operand(_random(source, draws))

    def constant(draws: Draws) -> Tensor:
        return operand(_random(source, draws)[-3:])

    stimuli = []
    if source.bits > 8:
        stimuli += [
            Stimulus("edges", "special values in each lane, and the ends of each binade", edges, (-1,))
        ]
    if source.bits <= 8 or (source.bits == 16 and not conversion.unsigned):
        stimuli += [Stimulus("every-code", "every input code", every_code, (-1,))]
    if source.bits == 32 and conversion.rounds:
        purpose = "rounding ties with their neighbours, and values one bit off a tie"
        stimuli += [Stimulus("ties", purpose, all_ties, (-1,))]
        if choices.rounding in DIRECTED:
            stimuli += [Stimulus("levels", LEVELS_PURPOSE, levels, (-1,))]
    stimuli += [Stimulus("random", "random bits, Gaussian and heavy-tailed data", random, shape, seeded=True)]
    if conversion.kind is CastKind.NVVM:
        return [_in_pairs(stimulus) for stimulus in stimuli]
    if conversion.unsigned:
        return stimuli
    purpose = "a constant operand of rank 0"
    return [*stimuli, Stimulus("constant", purpose, constant, (), seeded=True, constant=True)]


def _in_pairs(stimulus: Stimulus) -> Stimulus:
    """Adapt a stimulus to NVVM, so that each value occurs once as `a` and once as `b`."""

    def make(draws: Draws) -> Tensor:
        values = stimulus.make(draws)
        return Tensor(values.format, np.column_stack([values.data, np.roll(values.data, 1)]))

    return stimulus._replace(make=make, shape=(-1, 2))


def _specials(source: NumberFormat, result: NumberFormat, rounds: bool) -> Array:
    """Return the codes to try in each lane: zeros, the ends of both types' ranges, some ties, and NaNs."""
    largest = source.largest_code
    limit = result.largest + spacing(np.array(result.largest), result) / 2
    magnitudes = [np.array([0, 1]), np.add(largest, [0, 1]), around(np.append(1, limit), source).reshape(-1)]
    if rounds and len(outer := _outer_ties(source, result)) >= 4:
        # Add two ties that have many bits below them, and the first of them with each sticky bit set.
        pair = outer[:2] if isinstance(source, FloatFormat) else outer[-4:-2]
        near = near_ties(pair[:1], source, result)
        magnitudes += [around(pair, source).reshape(-1), near[near > magnitudes_below(pair[0], source)]]
    if isinstance(source, FloatFormat):
        magnitudes += [np.array([1 << source.fraction_bits]) + NEIGHBOURS]
        if isinstance(result, FloatFormat):  # otherwise NaNs are removed, which would shift the lanes
            magnitudes += [nan_magnitudes(source)[[0, -2, -1]]]
    return both_signs(np.concatenate(magnitudes), source)


def _binade_edges(source: NumberFormat, result: NumberFormat) -> Array:
    if not isinstance(source, FloatFormat):
        return both_signs((single_bits(source.bits)[:, None] + NEIGHBOURS).reshape(-1), source)
    return both_signs(np.append(around(binades(source), source), nan_magnitudes(source)), source)


def _binade_starts(format: NumberFormat) -> Array:
    """Return a column of powers of two, starting from half the format's smallest value."""
    return np.append(format.value_of(1) / 2, binades(format))[:, None]


def _outer_ties(source: NumberFormat, result: NumberFormat) -> Array:
    """Return the outer ties, which are the first two and the last two in each binade of the result."""
    starts = _binade_starts(result)
    steps = spacing(starts, result)
    outer = np.hstack([starts // steps * steps + steps * [0.5, 1.5], 2 * starts - steps * [1.5, 0.5]])
    return _representable(np.unique(outer[outer > 0]), source)


def _ties(source: NumberFormat, result: NumberFormat, draws: Draws) -> Array:
    """Return codes near ties: each outer tie with each sticky bit, then every tie or a sample of them."""
    outer = _outer_ties(source, result)
    with_sticky_bits = both_signs(np.append(around(outer, source), near_ties(outer, source, result)), source)
    if result.bits > (16 if isinstance(result, FloatFormat) else 8):
        starts = _binade_starts(result)
        inner = starts[(starts >= outer[0]) & (starts < outer[-1])]
        every = draws.choice(inner, 1024) * (1 + draws.words(1024) / 2**32)
        every = (every // spacing(every, result) + 0.5) * spacing(every, result)
    else:
        every = ties(result)
    near = around(_representable(every, source), source)
    if result.bits <= 8:
        return np.append(with_sticky_bits, np.tile(both_signs(near, source), (8, 1)))
    return np.append(with_sticky_bits, signed(near, draws.flags((len(near), 1)), source))


def _near_levels(source: NumberFormat, result: NumberFormat) -> Array:
    """Return the values on either side of the outer ties, and the codes one bit above and below them."""
    outer = _outer_ties(source, result)
    levels = np.unique(outer[:, None] + spacing(outer, result)[:, None] * [-0.5, 0.5])
    bits = single_bits_of(source)
    return both_signs(np.unique(around(levels, source, np.concatenate([[0], bits, -bits]))), source)


def _representable(values: Array, source: NumberFormat) -> Array:
    return np.asarray(values[values_of(magnitudes_below(values, source), source) == values])


def _random(source: NumberFormat, draws: Draws) -> Array:
    count = _RANDOM_ELEMENTS
    bits = ((draws.words(count) << 32) | draws.words(count)) >> (64 - source.bits)
    if source is BOOL:
        return np.asarray(bits & 1)
    if not isinstance(source, FloatFormat):
        return np.asarray(bits >> (draws.below(source.bits, count) * draws.below(2, count)))
    third = count // 3
    bits[third : 2 * third] = nearest_codes(draws.gaussian((third,)), source)
    bits[-third:] = nearest_codes(draws.heavy_tailed((third,)) * 16, source)
    return np.asarray(bits)
