"""The list of each dot product's cases."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tosa_mx.designs import LANE_COUNT, block_count
from tosa_mx.designs.accumulator import EXACT, Accumulator, DotOperands, DotProduct
from tosa_mx.vectors.dot_stimulus import multipliers, ordinary, special_values, steps, sums
from tosa_mx.vectors.dot_stimulus.appendix import TEST_SETS
from tosa_mx.vectors.dot_stimulus.ports import Maker, lane_count, length_with_addend, swapped
from tosa_mx.vectors.dot_stimulus.probes import probes
from tosa_mx.vectors.dot_stimulus.rows import every_nan_code, has_infinity
from tosa_mx.vectors.dot_stimulus.shapes import shape_cases
from tosa_mx.vectors.dot_stimulus.step_rows import Step, operands_for
from tosa_mx.vectors.stimulus import Draws

_BLOCK_COUNTS = (1, 2, 3, 5, 33)


class DotStimulus(NamedTuple):
    name: str
    purpose: str
    make: Maker
    seeded: bool = False  # It is true if --seed changes the operands.
    test_set: int | None = None  # This is the number of the specification's test set, if the case is one.

    def operands(self, product: DotProduct, seed: int) -> DotOperands:
        return self.make(product, Draws(f"{product.a}/{product.b}/{self.name}/{seed if self.seeded else ''}"))


def dot_stimuli(
    product: DotProduct, unit: Accumulator = EXACT, sum_is_open: bool = False
) -> Iterator[DotStimulus]:
    """Yield the cases that make sense for the dot product's types and ports, and those for the design."""
    for name, purpose, make, applies in _directed(product):
        if applies:
            yield DotStimulus(name, purpose, make)
    if sum_is_open:
        yield DotStimulus(
            "lone-products", "each product of two finite codes, alone", multipliers.lone_products
        )
    yield DotStimulus("random", "any finite codes, under scales far apart", ordinary.random, seeded=True)
    if product.has_addend:
        purpose = "any finite codes, and addends that overlap or nearly cancel their sum"
        yield DotStimulus("random-addends", purpose, ordinary.random_addends, seeded=True)
    for length in [product.length] if product.length else [count * LANE_COUNT for count in _BLOCK_COUNTS]:
        name, make = f"gaussian-{block_count(length)}", partial(ordinary.gaussian, length)
        yield DotStimulus(name, f"Gaussian data in rows of {length}", make, seeded=True)
    for number, content in enumerate(TEST_SETS if product.has_scales else ()):
        purpose = f"the specification's test set {number}: {content}"
        yield DotStimulus(f"set-{number}", purpose, partial(ordinary.test_set, number), test_set=number)
    yield from (DotStimulus(*probe) for probe in probes(product, unit))
    yield from (DotStimulus(*case) for case in shape_cases(product, sum_is_open))


def _stepping(steps_of: Callable[[DotProduct], Iterator[Step]]) -> Maker:
    return lambda product, draws: operands_for(list(steps_of(product)), product, draws)


def _directed(product: DotProduct) -> list[tuple[str, str, Maker, bool]]:
    """Return the name, purpose and maker of each directed case, and whether it applies to the dot product."""
    formats, lanes, scaled = (product.a, product.b), lane_count(product), product.has_scales
    has_total = length_with_addend(product) > LANE_COUNT  # Something can come before the last block.
    scaled_total = scaled and has_total
    has_nan = any(every_nan_code(format).size for format in formats)
    # fmt: off
    return [
        ("products", "each product of two finite codes, in each lane", multipliers.products, True),
        ("lanes", "one product alone, in each lane of each block", multipliers.lanes, True),
        ("cancel", "large terms that cancel, within blocks and across them", sums.cancel, lanes > 1),
        ("distance", "a small term at each distance below a large one in its block",
         sums.distance, lanes > 1),
        ("distance-carry", "a small term at each distance below a product whose significand carries",
         sums.distance_from_largest, lanes > 1),
        ("distance-blocks", "a small term at each distance below those of other blocks",
         sums.distance_blocks, scaled_total),
        ("distance-blocks-carry", "a small term below other blocks' products that carry or are subnormal",
         sums.distance_blocks_from_largest, scaled_total),
        ("groups", "a tiny term in each position after two large ones that cancel", sums.groups, lanes > 2),
        ("ties", "ties of the result's rounding, each sticky bit, and a full group's carry",
         sums.ties, scaled_total),
        ("scales", "every scale of the first operand, and the extremes of the scales' sum",
         multipliers.scales, scaled),
        ("scales-swapped", "every scale of the second operand, and the extremes of the scales' sum",
         partial(swapped, multipliers.scales), scaled),
        ("overflow", "sums and partial sums around the largest result", sums.overflow, scaled),
        ("partial-overflow", "neighbours at each spacing whose sum overflows, in rows that do not",
         sums.partial_overflow, scaled and lanes > 3),
        ("underflow", "sums around the smallest normal and subnormal results", sums.underflow, scaled),
        ("tiny-terms", "a small term at each distance below a subnormal result",
         sums.tiny_terms, scaled and lanes > 1),
        ("subnormals", "rows of subnormal elements", multipliers.subnormals, True),
        ("zeros", "zeros of either sign, sums that cancel or underflow, and zeros under large scales",
         special_values.zeros, True),
        ("zero-totals", "either zero as the total, under each sum of the scales",
         special_values.zero_totals, scaled_total),
        ("carries", "rows of the largest products" if product.length else "16 blocks of the largest products",
         sums.carries, True),
        ("nan-scales", "a NaN scale on each block, over numbers and over zeros",
         special_values.nan_scales, scaled),
        ("nan-elements", "a NaN element in each lane", special_values.nan_elements, has_nan),
        ("infinities", "an infinity in each lane, times zero, and beside another",
         special_values.infinities, any(map(has_infinity, formats))),
        ("class-pairs", "each class of element times each other, in each lane",
         special_values.class_pairs, True),
        ("scaled-elements", "each exponent of element times scale in the first operand",
         multipliers.scaled_elements, True),
        ("scaled-elements-swapped", "each exponent of element times scale in the second operand",
         partial(swapped, multipliers.scaled_elements), True),
        ("addends", "each class and exponent of addend, with each class of sum",
         special_values.addends, product.has_addend),
        ("step-above", "a total at each distance above the block that joins it",
         _stepping(steps.total_above), has_total),
        ("step-far-above", "a large total, and each size of block that is too small to be a result",
         _stepping(steps.total_far_above), has_total),
        ("step-below", "a total at each distance below the block that joins it",
         _stepping(steps.total_below), has_total),
        ("step-far-below", "the smallest total, and each size of block that overflows",
         _stepping(steps.total_far_below), has_total),
        ("step-largest", "the smallest total, and the largest block", sums.largest_block, has_total),
        ("step-widest", "a tie of three large products, which the smallest product decides",
         sums.widest_group, has_total and lanes > 3),
        ("step-rounding", "sums on and beside a tie at each distance, and each length of carry",
         _stepping(steps.rounding), True),
        ("step-sticky-total", "a tie that the total decides, from each distance below the block",
         _stepping(steps.sticky_total), has_total),
        ("step-sticky-bits", "a tie that one bit decides, at each place in the total and in the block",
         _stepping(steps.sticky_bits), True),
        ("step-cancelling", "a block that cancels the total to each depth",
         _stepping(steps.cancellation), True),
        ("step-overflowing", "steps that round around the largest result",
         _stepping(steps.overflowing), True),
        ("step-underflowing", "steps that round among the subnormal results",
         _stepping(steps.underflowing), True),
    ]
    # fmt: on
