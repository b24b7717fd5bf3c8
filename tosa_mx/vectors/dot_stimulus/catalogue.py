"""The cases of each dot product."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT
from tosa_mx.designs.accumulator import DotOperands, DotProduct
from tosa_mx.formats import F32, MX, NumberFormat
from tosa_mx.numerics import Array, Tensor, cast
from tosa_mx.vectors.dot_stimulus import directed
from tosa_mx.vectors.dot_stimulus.appendix import TEST_SETS, appendix_data
from tosa_mx.vectors.dot_stimulus.rows import (
    LENGTH,
    ROW_BLOCKS,
    ValueRows,
    every_nan_code,
    finite_values,
    has_infinity,
)
from tosa_mx.vectors.dot_stimulus.shapes import shape_cases
from tosa_mx.vectors.stimulus import Draws

_DIRECTED = {
    "products": (directed.products, "each product of two finite codes, in each lane"),
    "lanes": (directed.lanes, "one product alone, in each lane of each block"),
    "cancel": (directed.cancel, "large terms that cancel, within blocks and across them"),
    "distance": (directed.distance, "a small term at each distance below a large one in its block"),
    "distance-carry": (directed.distance_from_largest, "the same, below a product whose significand carries"),
    "distance-blocks": (
        directed.distance_blocks,
        "a small term at each distance below those of other blocks",
    ),
    "distance-blocks-carry": (
        directed.distance_blocks_from_largest,
        "the same, below products whose significands carry or are subnormal",
    ),
    "groups": (directed.groups, "a tiny term in each position after two large ones that cancel"),
    "ties": (directed.ties, "ties of the result's rounding, each sticky bit, and a full group's carry"),
    "scales": (directed.scales, "every scale of the first operand, and the extremes of the scales' sum"),
    "scales-swapped": (directed.scales_swapped, "the same for the second operand"),
    "overflow": (directed.overflow, "sums and partial sums around the largest result"),
    "underflow": (directed.underflow, "sums around the smallest normal and subnormal results"),
    "tiny-terms": (directed.tiny_terms, "a small term at each distance below a subnormal result"),
    "subnormals": (directed.subnormals, "rows of subnormal elements"),
    "zeros": (
        directed.zeros,
        "zeros of either sign, sums that cancel or underflow, and zeros under large scales",
    ),
    "carries": (directed.carries, "16 blocks of the largest products"),
    "nan-scales": (directed.nan_scales, "a NaN scale on each block, over numbers and over zeros"),
    "nan-elements": (directed.nan_elements, "a NaN element in each lane"),
    "infinities": (directed.infinities, "an infinity in each lane, times zero, and beside another"),
}
_BLOCK_COUNTS = (1, 2, 3, 5, 33)


class DotStimulus(NamedTuple):
    name: str
    purpose: str
    make: Callable[[DotProduct, Draws], DotOperands]
    seeded: bool = False  # whether --seed changes it
    test_set: int | None = None  # its number in the specification

    def operands(self, product: DotProduct, seed: int) -> DotOperands:
        return self.make(product, Draws(f"{product.a}/{product.b}/{self.name}/{seed if self.seeded else ''}"))


def dot_stimuli(product: DotProduct) -> Iterator[DotStimulus]:
    formats = product.a, product.b
    possible = {
        "nan-elements": any(every_nan_code(format).size for format in formats),
        "infinities": any(map(has_infinity, formats)),
    }
    for name, (rows, purpose) in _DIRECTED.items():
        if possible.get(name, True):
            yield DotStimulus(name, purpose, partial(_from_rows, rows))
    yield DotStimulus(
        "random", "any finite codes, under scales far apart", partial(_from_rows, _random), True
    )
    for count in _BLOCK_COUNTS:
        purpose = f"Gaussian data in rows of {count * LANE_COUNT}"
        yield DotStimulus(f"gaussian-{count}", purpose, partial(_gaussian, count), True)
    for number, content in enumerate(TEST_SETS):
        purpose = f"the specification's test set {number}: {content}"
        yield DotStimulus(f"set-{number}", purpose, partial(_test_set, number), test_set=number)
    yield from (DotStimulus(*case) for case in shape_cases(product))


def _from_rows(
    rows: Callable[[DotProduct, Draws], directed.Both], product: DotProduct, draws: Draws
) -> DotOperands:
    a, b = rows(product, draws)
    return DotOperands(a.tensor(product.a), b.tensor(product.b))


def _random(product: DotProduct, draws: Draws) -> directed.Both:
    def side(format: NumberFormat) -> ValueRows:
        spreads = np.arange(24)[:, None]
        exponents = draws.below(2 * spreads + 1, (len(spreads), ROW_BLOCKS)) - spreads
        return ValueRows(draws.choice(finite_values(format), (len(spreads), LENGTH)), exponents)

    return side(product.a), side(product.b)


def _gaussian(blocks: int, product: DotProduct, draws: Draws) -> DotOperands:
    shapes = [(1, rows // (1 + blocks // 16), blocks * LANE_COUNT) for rows in (12, 15)]
    return _cast(product, *(draws.gaussian(shape).astype(np.float32) for shape in shapes))


def _test_set(number: int, product: DotProduct, draws: Draws) -> DotOperands:
    return _cast(product, appendix_data(number, 0), appendix_data(number, 1))


def _cast(product: DotProduct, a: Array, b: Array) -> DotOperands:
    return DotOperands(cast(Tensor(F32, a), MX[product.a]), cast(Tensor(F32, b), MX[product.b]))
