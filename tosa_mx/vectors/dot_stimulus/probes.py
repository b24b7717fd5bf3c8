"""The cases from which a unit's stages are measured, and those that are aimed at a design's own widths.

Most put the same few terms in many places: two large ones that cancel, and one or two small ones. A row of
the first operand has one choice of places, and a row of the second sets the small terms' depth.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tosa_mx.designs import LANE_COUNT, block_count
from tosa_mx.designs.accumulator import EXACT, LENGTH, Accumulator, DotOperands, DotProduct
from tosa_mx.diagnosis.dot_products import LONG, Side, Trial, aimed_trials, magnitudes, operands_of, row_count
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array
from tosa_mx.vectors.dot_stimulus.ports import Maker
from tosa_mx.vectors.stimulus import Draws

Probe = tuple[str, str, Maker]  # a name, a purpose, and its operands

_LARGE_EXPONENT = 5  # of a large element times its scale, such that the product of two fits in f16
_DEEPEST_IN_A_BLOCK = 36
_DEPTHS = (*range(4, 42, 2), 46, 52, 60)  # Small terms have two bits, so every other depth is enough.
_FEW_DEPTHS = (10, 14, 18, 22, 24, 26, 30, 60)
_FEWEST_LANES = 4
_TRIALS = {
    "sums": ("sparse and dense sums, many of which nearly cancel", Trial("", 190, LENGTH)),
    "sums-extreme": (
        "sparse and dense sums near overflow and underflow",
        Trial("", 60, LENGTH, is_extreme=True),
    ),
}
_AIMS = {
    "sums": "at its widths",
    "long": "at its widths, in long rows",
    "extremes": "near overflow and underflow",
}


def probes(product: DotProduct, unit: Accumulator) -> Iterator[Probe]:
    """Yield the probes that the dot product's ports allow, and those for the design if it is not exact."""
    length = product.length or LONG
    if length >= _FEWEST_LANES:
        yield "tree-lanes", "two terms that cancel and a small one, in many lanes", _in_lanes
    if product.has_scales and length > LANE_COUNT:
        purpose = "two terms that cancel, and a small one in another block"
        yield "tree-blocks", purpose, partial(_in_blocks, 96, LENGTH, _DEPTHS)
        if length > LENGTH:
            yield "tree-long", f"{purpose}, in long rows", partial(_in_blocks, 56, LONG, _FEW_DEPTHS)
    if (product.has_scales and length > 2 * LANE_COUNT) or (product.has_addend and length >= _FEWEST_LANES):
        yield "tree-pairs", "two small terms in many lanes, which survive a large total only together", _pairs
    trials = dict(_TRIALS)
    if unit != EXACT:
        for name, trial in aimed_trials(unit, product).items():
            trials[f"design-{name}"] = f"sums that tell the design from others like it, {_AIMS[name]}", trial
    for name, (purpose, trial) in trials.items():
        if trial.suits(product):
            yield name, purpose, partial(_of_trial, trial)


def _of_trial(trial: Trial, product: DotProduct, draws: Draws) -> DotOperands:
    return trial.operands(product)


def _powers(product: DotProduct, format: NumberFormat) -> Array:
    """Return the powers of two that are elements, from the largest down."""
    sizes = magnitudes(product, format)
    return np.asarray(sizes[np.frexp(sizes)[0] == 0.5][::-1])


def _near(draws: Draws, centres: Array, is_allowed: Array) -> Array:
    """Return an allowed position for each centre. Each size of span around it is about as likely."""
    length = is_allowed.shape[-1]
    spans = 4 << draws.below(max(1, length.bit_length() - 2), (len(centres), 1))
    distances = np.arange(length) // spans ^ centres[:, None] // spans
    ranks = (np.frexp(distances)[1].astype(np.int64) << 32) + draws.words(distances.shape)
    return np.asarray(np.where(is_allowed, ranks, 1 << 62).argmin(axis=1))


def _triples(draws: Draws, is_small: Array, count: int) -> tuple[Array, Array]:
    """Return rows that have 1 and then -1 in two large positions, and rows that have 1 in a small one."""
    positions = np.arange(len(is_small))
    small = draws.choice(positions[is_small], count)
    one = _near(draws, small, ~is_small)
    other = _near(draws, np.where(draws.flags(count), small, one), ~is_small & (positions != one[:, None]))
    first, second = np.sort([one, other], axis=0)[..., None]
    return 1.0 * (positions == first) - (positions == second), 1.0 * (positions == small[:, None])


def _in_lanes(product: DotProduct, draws: Draws) -> DotOperands:
    """Put the terms in many lanes. All the blocks have one scale, so the formats limit the depths."""
    length = product.length or LENGTH
    is_small = draws.below(3, length) == 0
    is_small[:_FEWEST_LANES] = False, False, True, False
    large, small = _triples(draws, is_small, row_count(product, 80, LENGTH))
    a, b = _powers(product, product.a), _powers(product, product.b)
    smaller_b = b[: _DEEPEST_IN_A_BLOCK // 2]
    steps = np.arange(0, min(len(a) - 1 + len(smaller_b), _DEEPEST_IN_A_BLOCK), len(smaller_b))
    left = np.vstack([large * a[0] + small * each for each in a[np.minimum(steps, len(a) - 1)]])
    right = np.where(is_small, smaller_b[:, None], b[0])
    return operands_of(
        product,
        Side(left, _LARGE_EXPONENT - product.a.max_exponent),
        Side(right, _LARGE_EXPONENT - product.b.max_exponent),
    )


def _by_depth(is_small_block: Array, length: int, depths: tuple[int, ...]) -> Side:
    """Return rows of ones, whose scales put the small blocks at each depth."""
    return Side(np.ones((len(depths), length)), _LARGE_EXPONENT - np.outer(depths, is_small_block))


def _in_blocks(
    count: int, usual_length: int, depths: tuple[int, ...], product: DotProduct, draws: Draws
) -> DotOperands:
    """Put the small term in another block than the large ones, whose scale then sets its depth."""
    length = product.length or usual_length
    is_small_block = np.resize([0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0], block_count(length)) == 1
    large, small = _triples(
        draws, is_small_block.repeat(LANE_COUNT)[:length], row_count(product, count, usual_length)
    )
    return operands_of(
        product, Side(large + 1.5 * small, _LARGE_EXPONENT), _by_depth(is_small_block, length, depths)
    )


def _pairs(product: DotProduct, draws: Draws) -> DotOperands:
    """Put two small terms in many pairs of lanes, after a large total.

    The total comes from the first block and is cancelled in the third, or else it is the addend. This shows
    the groups within a block even if the elements span too few binades to hide one another.
    """
    length, count = product.length or LENGTH, row_count(product, 64, LENGTH)
    has_blocks = product.has_scales and length > 2 * LANE_COUNT
    positions = np.arange(length)
    is_small = positions // LANE_COUNT == 1 if has_blocks else positions >= 0
    one = draws.choice(positions[is_small], count)
    other = _near(draws, one, is_small & (positions != one[:, None]))
    left = 1.5 * ((positions == one[:, None]) | (positions == other[:, None]))
    if not has_blocks:
        addends = np.ldexp(1.0, np.arange(1, min(product.result.max_exponent, 30)))
        return operands_of(product, Side(left), Side(np.ones((len(addends), length))), addends)
    left[np.arange(count), draws.below(LANE_COUNT, count)] = 1
    left[np.arange(count), 2 * LANE_COUNT + draws.below(min(LANE_COUNT, length - 2 * LANE_COUNT), count)] = -1
    right = _by_depth(np.arange(block_count(length)) == 1, length, _DEPTHS[1:-2])
    return operands_of(product, Side(left, _LARGE_EXPONENT), right)
