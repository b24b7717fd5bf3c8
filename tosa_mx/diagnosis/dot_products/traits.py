"""What the results that no accumulator gives have in common."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, every_value, lane_words, smallest_normal, spread
from tosa_mx.designs.accumulator import LENGTH, NO_FLOOR, ROW_BLOCKS, RowPairs, Terms, leading_bit
from tosa_mx.diagnosis.dot_products.measures import CODE_COUNT, Measures, product_codes
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array

_MOST_TRAITS = 4
_RARE = 0.05  # of the results
_FEW = 3
_MOSTLY = 0.9  # of a trait's results must be wrong, for it to be named beside others


class Trait(NamedTuple):
    words: str  # they follow "results that"
    mask: Array


def confinement(sample: DotSample, measures: Measures, predicted: Array, wrong: Array) -> list[Trait]:
    """A few traits, one of which every wrong result has; or none. Some results have none of them."""
    traits = [
        *_of_results(sample, predicted),
        *_of_operands(sample, measures, wrong),
        *_of_places(sample, measures),
    ]
    sizes = [np.count_nonzero(trait.mask) for trait in traits]
    hits = [np.count_nonzero(trait.mask & wrong) for trait in traits]
    rows = list(zip(traits, sizes, hits, strict=True))
    telling = [
        (t, size) for t, size, hit in rows if hit and (hit >= _MOSTLY * size or size <= _RARE * len(sample))
    ]
    chosen: list[Trait] = []
    left, clear = wrong, np.ones(len(sample), bool)
    while telling and left.any() and len(chosen) < _MOST_TRAITS:
        # Many of those left, among few others.
        trait, _ = max(telling, key=lambda row: np.count_nonzero(row[0].mask & left) ** 2 / row[1])
        chosen.append(trait)
        left, clear = left & ~trait.mask, clear & ~trait.mask
    options = [] if left.any() else [chosen]
    options += [[trait] for trait, _, hit in rows if hit == np.count_nonzero(wrong)]
    if np.count_nonzero(wrong) <= _FEW and len(sample) * _RARE**2 > _FEW:
        options = [option for option in options if np.count_nonzero(covered(option)) <= 10 * _FEW]
        return min(options, key=len, default=[Trait("", wrong)])
    options.append([Trait("add several products", measures.term_counts > 1)])
    options = [
        option for option in options if not (wrong & ~covered(option)).any() and not covered(option).all()
    ]
    return min(options, key=lambda option: np.count_nonzero(covered(option)) * (len(option) + 1), default=[])


def covered(traits: list[Trait]) -> Array:
    return np.asarray(np.any([trait.mask for trait in traits], axis=0))


def _of_results(sample: DotSample, predicted: Array) -> Iterator[Trait]:
    format, sizes = sample.product.result, abs(predicted)
    yield Trait("should be zero", predicted == 0)
    yield Trait("should be NaN", np.isnan(predicted))
    yield Trait("should be infinite", np.isinf(predicted))
    yield Trait("should be subnormal", (sizes > 0) & (sizes < 2.0**format.min_exponent))
    yield Trait("should be in the top binade or beyond", sizes >= 2.0**format.max_exponent)
    yield Trait("should be negative", predicted < 0)
    yield Trait("should be positive", predicted > 0)
    for length in np.unique(sample.lengths)[:-1].tolist():
        yield Trait(f"have rows of more than {length}", sample.lengths > length)
    yield Trait("have an odd number of blocks", sample.lengths // LANE_COUNT % 2 == 1)


def _of_places(sample: DotSample, measures: Measures) -> Iterator[Trait]:
    def used(pairs: RowPairs, terms: Terms) -> Array:
        # A NaN or an infinity times zero is a product too.
        blocks = (terms.unscaled != 0).reshape(-1, LANE_COUNT, len(pairs.a))
        start = np.zeros((ROW_BLOCKS, *blocks.shape[1:]), bool)
        start[: len(blocks)] = blocks[:ROW_BLOCKS]
        return np.vstack(
            [blocks.any(axis=0), start.any(axis=1), start.reshape(LENGTH, -1), blocks[-1].any(axis=0)]
        )

    places = [f"lane {n}" for n in range(LANE_COUNT)] + [f"block {n}" for n in range(ROW_BLOCKS)]
    places += [f"lane {n % LANE_COUNT} of block {n // LANE_COUNT}" for n in range(LENGTH)] + [
        "their last block"
    ]
    for place, mask in zip(places, sample.map(used), strict=True):
        yield Trait(f"have a product in {place}", mask)
    if lanes := measures.unsound_lanes:
        yield Trait(f"have an element of arg0 in {lane_words(lanes)}", measures.use_unsound_lanes)


def _of_operands(sample: DotSample, measures: Measures, wrong: Array) -> Iterator[Trait]:
    yield Trait("have a NaN scale", measures.has_nan_scale)
    yield Trait("have a NaN element", measures.has_nan_element)
    product = sample.product
    first, second = sample.map(lambda pairs, _: np.stack([_present(pairs.a), _present(pairs.b)]))
    for (kind, in_a), (_, in_b) in zip(_kinds(product.a), _kinds(product.b), strict=True):
        masks = first[in_a].any(axis=0), second[in_b].any(axis=0)
        yield Trait(f"have {kind}", masks[0] | masks[1])
        yield from (Trait(f"have {kind} in arg{side}", mask) for side, mask in enumerate(masks))
    for side, present in enumerate((first, second)):
        for code in np.flatnonzero(present[:, wrong].all(axis=1)).tolist():
            yield Trait(f"have code 0x{code:02x} in arg{side}", present[code])
    for code in _shared_products(sample.take(spread(np.flatnonzero(wrong), 100))):
        mask = sample.map(lambda pairs, _, code=code: (product_codes(pairs) == code).any(axis=1))  # type: ignore[misc]
        yield Trait(f"multiply code 0x{code // CODE_COUNT:02x} by 0x{code % CODE_COUNT:02x}", mask)
    yield from _of_scales(sample, wrong)
    yield from _of_block_sums(sample, wrong)


def _of_block_sums(sample: DotSample, wrong: Array) -> Iterator[Trait]:
    """An adder tree that is too narrow fails from some power of two up, whatever the scales."""

    def largest(pairs: RowPairs, terms: Terms) -> Array:
        sums = terms.unscaled.reshape(-1, LANE_COUNT, len(pairs.a)).sum(axis=1)
        return leading_bit(abs(np.where(np.isfinite(sums), sums, 0)).max(axis=0))

    exponents, product = sample.map(largest), sample.product
    least = exponents[wrong].min()
    if 2.0**least > product.a.largest * product.b.largest:  # which takes a carry
        yield Trait(f"have a block whose unscaled sum is of size 2^{least} or more", exponents >= least)


def _of_scales(sample: DotSample, wrong: Array) -> Iterator[Trait]:
    def extremes(pairs: RowPairs, terms: Terms) -> Array:
        """Each is the greater, the more extreme."""
        sums = pairs.a_scales.astype(int) + pairs.b_scales - 2 * E8M0.bias
        scales = np.hstack([pairs.a_scales, pairs.b_scales]).astype(int) - E8M0.bias
        sizes = abs(np.where(np.isfinite(terms.products), terms.products, 0))
        least = leading_bit(np.where(sizes == 0, 2.0**-NO_FLOOR, sizes).min(axis=0))
        ends = [end for each in (sums, scales) for end in (each.max(axis=1), -each.min(axis=1))]
        return np.stack([*ends, leading_bit(sizes.max(axis=0)), -least])

    nouns = [noun for noun in ("scales that multiply to", "a scale of", "a product of order") for _ in "+-"]
    for noun, sign, values in zip(nouns, (1, -1) * 3, sample.map(extremes), strict=True):
        # The least that all the wrong results reach, and that those on this side of 1 do.
        for limit in {values[wrong].min(), values[wrong & (values > 64)].min(initial=-NO_FLOOR)}:
            if limit > 0:
                yield Trait(
                    f"have {noun} 2^{sign * limit} or {'more' if sign > 0 else 'less'}", values >= limit
                )


def _present(codes: Array) -> Array:
    """For each code, whether each row has it."""
    present = np.zeros((CODE_COUNT, len(codes)), bool)
    present[codes, np.arange(len(codes))[:, None]] = True
    return present


def _kinds(format: NumberFormat) -> Iterator[tuple[str, Array]]:
    values = every_value(format)
    yield "a subnormal element", np.flatnonzero((values != 0) & (abs(values) < smallest_normal(format)))
    yield "an infinite element", np.flatnonzero(np.isinf(values))
    yield "a negative zero", np.flatnonzero((values == 0) & np.signbit(values))
    yield "a negative element", np.flatnonzero(values < 0)
    yield "an element of the top binade", np.flatnonzero(abs(values) >= 2.0**format.max_exponent)
    yield "the most negative element", np.flatnonzero(values == values[np.isfinite(values)].min())


def _shared_products(sample: DotSample) -> list[int]:
    """The pairs of codes that meet in every one of the results, if they are few."""
    rows = sample.map(lambda pairs, _: np.array([set(row) for row in product_codes(pairs).tolist()]))
    shared = sorted(set.intersection(*rows))
    return shared if len(shared) <= _FEW else []
