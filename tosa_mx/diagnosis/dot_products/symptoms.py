"""Says what the results that no accumulator gives have in common, and shows the smallest of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, count, every_value, lane_words, smallest_normal, spread
from tosa_mx.designs.accumulator import (
    LENGTH,
    NO_FLOOR,
    ROW_BLOCKS,
    Accumulator,
    DotProduct,
    RowPairs,
    Terms,
    leading_bit,
)
from tosa_mx.diagnosis.addressing import Case, unequal, values_in
from tosa_mx.diagnosis.dot_products.error_patterns import error_patterns
from tosa_mx.diagnosis.dot_products.examples import smallest_failure
from tosa_mx.diagnosis.dot_products.measures import CODE_COUNT, Measures, product_codes
from tosa_mx.diagnosis.dot_products.result_kinds import ResultKinds
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.symptoms import Kind, covered
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array

_MOST_CONDITIONS, _MOST_ALTERNATIVES = 3, 4
_NARROWING = 0.6  # A further condition must leave at most this share of the explained results.
_MOST_CONFINED = 0.5  # A kind that holds a larger share of the explained results tells nothing.
_MOSTLY, _RARE = 0.9, 0.05
_CHANCE = 0.01  # Among so many kinds, only one that is this unlikely to hold the results is a clue.


class Symptoms(NamedTuple):
    """What the unexplained results have in common."""

    words: str  # They complete "the results that ...", and are empty if no kind holds all the unexplained.
    confined: Array  # a mask of the results of that kind
    remarks: tuple[str, ...]


class _Part(NamedTuple):
    """Some of the unexplained results, and the narrowest kind that holds them all, if any does."""

    wrong: Array
    kind: Kind | None


def symptoms_of(
    product: DotProduct, unit: Accumulator, cases: Sequence[Case], predicted: Array, usable: Array
) -> Symptoms:
    """Describe the usable results that differ from `predicted`, which holds the values that `unit` gives."""
    actual = values_in(case.actual for case in cases)
    wrong = usable & unequal(actual, predicted)
    if not wrong.any():
        return Symptoms("", wrong, ())
    with np.errstate(all="ignore"):
        kinds = ResultKinds(product, unit, cases, predicted)
        outcomes = dict(_outcomes(actual, predicted, wrong))
        parts = _parts(kinds, wrong, usable & ~wrong, list(outcomes.values()))

        def patterns(mask: Array) -> list[str]:
            return list(error_patterns(product, kinds.exact, predicted, actual, mask, usable))

        def example(mask: Array) -> str:
            return smallest_failure(cases, kinds.product_counts, mask, predicted, actual)

        if len(parts) > 1:
            remarks = [
                x
                for part in parts
                for x in (_summary(part, usable, patterns(part.wrong)), example(part.wrong))
            ]
        else:
            remarks = [f"measured: each unexplained result {pattern}" for pattern in patterns(wrong)] or [
                f"measured: of the {count(mask)} unexplained results that {words}, each {pattern}"
                for words, mask in outcomes.items()
                for pattern in patterns(mask)
            ]
            remarks.append(example(wrong))
    found = [part.kind for part in parts if part.kind]
    if len(found) < len(parts):
        return Symptoms("", np.zeros_like(wrong), tuple(remarks))
    words = ", or ".join(dict.fromkeys(kind.words for kind in found))
    return Symptoms(words, covered(found) & usable, tuple(remarks))


def _summary(part: _Part, usable: Array, patterns: Sequence[str]) -> str:
    """Return a remark on one of several parts of the unexplained results."""
    text = f"measured: {count(part.wrong)} of the unexplained results"
    if part.kind:
        text += f" are among the {count(part.kind.mask & usable)} that {part.kind.words}"
    else:
        text += " have no kind of operand in common"
    return "; ".join([text, *(f"each {pattern}" for pattern in patterns)])


def _outcomes(actual: Array, predicted: Array, wrong: Array) -> Iterator[tuple[str, Array]]:
    """Split the wrong results by what went wrong, since a unit may have a separate fault for each."""
    is_number = ~np.isnan(actual) & ~np.isnan(predicted)
    masks = {
        "should be NaN": np.isnan(predicted),
        "are NaN": np.isnan(actual),
        "should be infinite": is_number & np.isinf(predicted),
        "should be zero": is_number & (predicted == 0),
        "are numbers, and should be finite and not zero": is_number
        & np.isfinite(predicted)
        & (predicted != 0),
    }
    yield from ((words, wrong & mask) for words, mask in masks.items() if (wrong & mask).any())


def _parts(kinds: ResultKinds, wrong: Array, right: Array, outcomes: list[Array]) -> list[_Part]:
    """Return the wrong results as one part, unless their outcomes are described far better apart."""
    whole = [_Part(wrong, _narrowest(kinds, wrong, right))]
    if len(outcomes) == 1:
        return whole

    def looseness(parts: list[_Part]) -> float:
        return sum(
            count(each.wrong)
            * np.log(count(right & each.kind.mask if each.kind else right) / count(each.wrong) + 1)
            for each in parts
        )

    apart = [_Part(each, _narrowest(kinds, each, right)) for each in outcomes]
    kind = whole[0].kind
    if kind is None:
        is_clearer = any(part.kind and count(part.kind.mask & right) <= count(part.wrong) for part in apart)
    else:  # The whole may be only the union of the parts.
        own = {part.kind.words for part in apart if part.kind and part.kind.words in kind.words}
        is_clearer = len(own) == len(apart) or 2 * looseness(apart) < looseness(whole)
    return apart if is_clearer else whole


def _narrowest(kinds: ResultKinds, wrong: Array, right: Array) -> Kind | None:
    """Return a kind that holds every wrong result and few right ones, from the plainest tier that has one."""
    best: Kind | None = None
    candidates: list[Kind] = []
    for tier in kinds.tiers(wrong, right):
        candidates += tier
        for option in (_intersection(candidates, wrong, right), _union(candidates, wrong, right)):
            to_beat = _NARROWING * count(best.mask & right) if best else _MOST_CONFINED * count(right)
            if option and count(option.mask & right) < to_beat:
                best = option
        if best and not (best.mask & right).any():
            break
    return best if best and _is_a_clue(best.mask, wrong, right) else None


def _is_a_clue(mask: Array, wrong: Array, right: Array) -> bool:
    """Return whether a kind that holds all the wrong results sets them apart, and not by chance."""
    share = count(mask & right) / count(right)
    is_narrow = share <= _RARE or count(wrong) >= _RARE * count(mask & right)
    is_most = count(mask & (wrong | right)) > _MOST_CONFINED * count(wrong | right)
    return bool(is_narrow and not is_most and share ** count(wrong) <= _CHANCE)


def _intersection(kinds: Sequence[Kind], wrong: Array, right: Array) -> Kind | None:
    """Return the results that are of a few kinds at once, each of which holds every wrong result."""
    numbers = np.flatnonzero(wrong)
    holding = [kind for kind in kinds if kind.mask[numbers].all()]
    chosen: list[Kind] = []
    while holding and len(chosen) < _MOST_CONDITIONS:
        left = [count(kind.mask & right) for kind in holding]
        share = min(left) / max(count(right), 1)
        # A further condition is worth stating only if it rules out many, and is unlikely to hold by chance.
        if chosen and (
            share > _NARROWING or share ** len(numbers) > _CHANCE or count(right) * 10 <= len(numbers)
        ):
            break
        chosen.append(holding[int(np.argmin(left))])
        right = right & chosen[-1].mask
    if not chosen:
        return None
    return Kind(" and ".join(kind.words for kind in chosen), np.all([kind.mask for kind in chosen], axis=0))


def _union(kinds: Sequence[Kind], wrong: Array, right: Array) -> Kind | None:
    """Return the results that are of any of a few kinds, each of whose results are mostly wrong."""
    telling = [kind for kind in kinds if count(kind.mask & right) <= (1 - _MOSTLY) * count(kind.mask & wrong)]
    chosen: list[Kind] = []
    while telling and wrong.any() and len(chosen) < _MOST_ALTERNATIVES:
        chosen.append(telling[int(np.argmax([count(kind.mask & wrong) for kind in telling]))])
        wrong = wrong & ~chosen[-1].mask
    return None if wrong.any() else Kind(" or ".join(kind.words for kind in chosen), covered(chosen))


_MOST_SHARED_PRODUCTS = 3


def kinds_of_result(sample: DotSample, measures: Measures, unit: Accumulator) -> list[Kind]:
    """Return the kinds of result to which a fault that this unit does not explain may be confined."""
    return [
        *_of_results(sample, sample.predicted(unit)),
        *_of_operands(sample, measures, sample.wrong(unit)),
        *_of_places(sample, measures),
        Kind("add several products", measures.term_counts > 1),
    ]


def shared_errors(sample: DotSample, unit: Accumulator) -> Iterator[str]:
    """Yield a sentence if every result that the unit does not give is wrong in the same simple way."""
    wrong = sample.wrong(unit)
    actual, fit = sample.actual[wrong], sample.predicted(unit)[wrong]
    if len(actual) > 1 and not unequal(actual, actual[:1]).any():
        yield f"each unexplained result is {actual[0]:.9g}"
    elif len(actual) and (actual == -fit).all():
        yield "each unexplained result differs from the fit in its sign alone"
    elif (
        len(actual)
        and (abs(actual - fit) <= np.ldexp(1.0, np.frexp(fit)[1] - sample.product.result.precision)).all()
    ):
        yield "each unexplained result is within one unit in the last place of the fit"


def _of_results(sample: DotSample, predicted: Array) -> Iterator[Kind]:
    """Yield kinds by the value that the fit predicts, and by the length of the rows."""
    format, sizes = sample.product.result, abs(predicted)
    yield Kind("should be zero", predicted == 0)
    yield Kind("should be NaN", np.isnan(predicted))
    yield Kind("should be infinite", np.isinf(predicted))
    yield Kind("should be subnormal", (sizes > 0) & (sizes < 2.0**format.min_exponent))
    yield Kind("should be in the top binade or beyond", sizes >= 2.0**format.max_exponent)
    yield Kind("should be negative", predicted < 0)
    yield Kind("should be positive", predicted > 0)
    for length in np.unique(sample.lengths)[:-1].tolist():
        yield Kind(f"have rows of more than {length}", sample.lengths > length)
    yield Kind("have an odd number of blocks", sample.lengths // LANE_COUNT % 2 == 1)


def _of_places(sample: DotSample, measures: Measures) -> Iterator[Kind]:
    """Yield kinds by the lanes and blocks in which a result has nonzero products."""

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
        yield Kind(f"have a product in {place}", mask)
    if lanes := measures.faulty_lanes:
        yield Kind(f"have an element of arg0 in {lane_words(lanes)}", measures.uses_faulty_lanes)


def _of_operands(sample: DotSample, measures: Measures, wrong: Array) -> Iterator[Kind]:
    """Yield kinds by the elements and scales of the operands."""
    yield Kind("have a NaN scale", measures.has_nan_scale)
    yield Kind("have a NaN element", measures.has_nan_element)
    product = sample.product
    first, second = sample.map(lambda pairs, _: np.stack([_present(pairs.a), _present(pairs.b)]))
    for (kind, in_a), (_, in_b) in zip(_classes_of_code(product.a), _classes_of_code(product.b), strict=True):
        masks = first[in_a].any(axis=0), second[in_b].any(axis=0)
        yield Kind(f"have {kind}", masks[0] | masks[1])
        yield from (Kind(f"have {kind} in arg{side}", mask) for side, mask in enumerate(masks))
    for side, present in enumerate((first, second)):
        for code in np.flatnonzero(present[:, wrong].all(axis=1)).tolist():
            yield Kind(f"have code 0x{code:02x} in arg{side}", present[code])
    for code in _shared_products(sample.take(spread(np.flatnonzero(wrong), 100))):
        mask = sample.map(lambda pairs, _, code=code: (product_codes(pairs) == code).any(axis=1))  # type: ignore[misc]
        yield Kind(f"multiply code 0x{code // CODE_COUNT:02x} by 0x{code % CODE_COUNT:02x}", mask)
    yield from _of_scales(sample, wrong)
    yield from _of_block_sums(sample, wrong)


def _of_block_sums(sample: DotSample, wrong: Array) -> Iterator[Kind]:
    """Yield the kind with large block sums, since a narrow adder tree fails from some power of two up."""

    def largest(pairs: RowPairs, terms: Terms) -> Array:
        sums = terms.unscaled.reshape(-1, LANE_COUNT, len(pairs.a)).sum(axis=1)
        return leading_bit(abs(np.where(np.isfinite(sums), sums, 0)).max(axis=0))

    exponents, product = sample.map(largest), sample.product
    least = exponents[wrong].min()
    if 2.0**least > product.a.largest * product.b.largest:  # No single product is so large.
        yield Kind(f"have a block whose unscaled sum is of size 2^{least} or more", exponents >= least)


def _of_scales(sample: DotSample, wrong: Array) -> Iterator[Kind]:
    """Yield kinds whose scales or products are at least as extreme as those of the wrong results."""

    def extremes(pairs: RowPairs, terms: Terms) -> Array:
        """Return the highest and the negated lowest exponent of the scale sums, scales and products."""
        sums = pairs.a_scales.astype(int) + pairs.b_scales - 2 * E8M0.bias
        scales = np.hstack([pairs.a_scales, pairs.b_scales]).astype(int) - E8M0.bias
        sizes = abs(np.where(np.isfinite(terms.products), terms.products, 0))
        least = leading_bit(np.where(sizes == 0, 2.0**-NO_FLOOR, sizes).min(axis=0))
        ends = [end for each in (sums, scales) for end in (each.max(axis=1), -each.min(axis=1))]
        return np.stack([*ends, leading_bit(sizes.max(axis=0)), -least])

    nouns = [noun for noun in ("scales that multiply to", "a scale of", "a product of order") for _ in "+-"]
    for noun, sign, values in zip(nouns, (1, -1) * 3, sample.map(extremes), strict=True):
        # The limit is the mildest among all wrong results, or among those that are far to this side.
        for limit in {values[wrong].min(), values[wrong & (values > 64)].min(initial=-NO_FLOOR)}:
            if limit > 0:
                yield Kind(
                    f"have {noun} 2^{sign * limit} or {'more' if sign > 0 else 'less'}", values >= limit
                )


def _present(codes: Array) -> Array:
    """Return a mask with a row for each code, which marks the rows of operands that contain it."""
    present = np.zeros((CODE_COUNT, len(codes)), bool)
    present[codes, np.arange(len(codes))[:, None]] = True
    return present


def _classes_of_code(format: NumberFormat) -> Iterator[tuple[str, Array]]:
    """Yield the words for each notable class of element, with its codes."""
    values = every_value(format)
    yield "a subnormal element", np.flatnonzero((values != 0) & (abs(values) < smallest_normal(format)))
    yield "an infinite element", np.flatnonzero(np.isinf(values))
    yield "a negative zero", np.flatnonzero((values == 0) & np.signbit(values))
    yield "a negative element", np.flatnonzero(values < 0)
    yield "an element of the top binade", np.flatnonzero(abs(values) >= 2.0**format.max_exponent)
    yield "the most negative element", np.flatnonzero(values == values[np.isfinite(values)].min())


def _shared_products(sample: DotSample) -> list[int]:
    """Return the pairs of codes that are multiplied in every one of the results, if they are few."""
    rows = sample.map(lambda pairs, _: np.array([set(row) for row in product_codes(pairs).tolist()]))
    shared = sorted(set.intersection(*rows))
    return shared if len(shared) <= _MOST_SHARED_PRODUCTS else []
