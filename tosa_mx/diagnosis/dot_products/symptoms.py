"""Says what the results that no accumulator gives have in common, and shows the smallest of them.

A kind of result is defined by the right result, by the classes and codes of the factors, by the scales, or by
a step of the adder. Lanes are named only if one and the same product is wrong in some lanes and right in
others. A limit such as "33 or more binades" is the mildest that the suite shows failing.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import Accumulator, DotProduct
from tosa_mx.diagnosis.addressing import DotEvidence, JoinedCases, Positions, unequal
from tosa_mx.diagnosis.dot_products.error_patterns import error_pattern
from tosa_mx.diagnosis.dot_products.examples import smallest_failure
from tosa_mx.diagnosis.dot_products.result_kinds import ResultKinds
from tosa_mx.diagnosis.symptoms import Kind, covered
from tosa_mx.numerics import Array

_MOST_INTERSECTED, _MOST_UNITED = 3, 4  # kinds
_NARROWING_SHARE = 0.6  # A further condition must leave at most this share of the explained results.
_LARGEST_TELLING_SHARE = 0.5  # A kind that holds a larger share of the explained results tells nothing.
_MOSTLY = 0.9
_RARE_SHARE = 0.05  # A kind is rare if it holds at most this share of the explained results.
_OFTEN_FAILING_RATIO = 0.05  # A kind often fails if it has this many wrong results for each right one.
_NEGLIGIBLE_RATIO = 10  # A kind needs no narrowing if it has this many wrong results for each right one.
_NOTABLE_SHARE = 0.1  # A pattern in a smaller share of the unexplained results would distract from the rest.
_BY_CHANCE = 0.01  # Among so many kinds, only one that is this unlikely to hold the results is a clue.


class Symptoms(NamedTuple):
    """What the unexplained results have in common."""

    words: str  # They complete "the results that ...", and are empty if no kind holds all the unexplained.
    confined: Array  # a mask of the results of that kind, which marks none if there is no such kind
    remarks: tuple[str, ...]


class _Part(NamedTuple):
    """Some of the unexplained results, and the narrowest kind that holds them all, if any does."""

    wrong: Array
    kind: Kind | None


@np.errstate(all="ignore")
def symptoms_of(
    product: DotProduct, fit: Accumulator, cases: Sequence[DotEvidence], predicted: Array, usable: Array
) -> Symptoms:
    """Return what the `usable` results that differ from `predicted`, the fit's values, have in common.

    That is a kind of result which holds them all, such as those that "have a subnormal in arg0", if there is
    one. They may instead be split into parts by their outcome, such as "are NaN" and "should be zero", if
    that describes them better. Each part then has its own kind, and the kinds are joined by "or".

    `confined` marks every usable result of those kinds, right or wrong. It marks none, and there are no
    words, if some part has no kind. The remarks say how the results are wrong, and write out the smallest.
    """
    joined = JoinedCases(cases)
    wrong = usable & unequal(joined.actual, predicted)
    no_kind = Symptoms(words="", confined=np.zeros_like(wrong), remarks=())
    if not wrong.any():
        return no_kind
    kinds = ResultKinds(product, fit, joined, Positions(cases), predicted)
    by_outcome = dict(_split_by_outcome(joined.actual, predicted, wrong))
    parts = _as_one_part_or_by_outcome(kinds, wrong, usable & ~wrong, list(by_outcome.values()))
    pattern_of = partial(error_pattern, joined, product.result, predicted, usable=usable)
    example_of = partial(smallest_failure, joined, product.result, kinds.product_counts, predicted=predicted)
    remarks = []
    if len(parts) > 1:
        for part in parts:
            remarks += [_remark_on(part, usable, pattern_of(part.wrong)), example_of(part.wrong)]
    elif pattern := pattern_of(wrong):
        remarks += [f"measured: each unexplained result {pattern}", example_of(wrong)]
    else:
        for words, mask in by_outcome.items():
            if count(mask) >= _NOTABLE_SHARE * count(wrong) and (pattern := pattern_of(mask)):
                remarks.append(
                    f"measured: of the {count(mask)} unexplained results that {words}, each {pattern}"
                )
        remarks.append(example_of(wrong))
    found = [part.kind for part in parts if part.kind]
    if len(found) < len(parts):
        return no_kind._replace(remarks=tuple(remarks))
    words = ", or ".join(dict.fromkeys(kind.words for kind in found))
    return Symptoms(words, confined=covered(found) & usable, remarks=tuple(remarks))


def _remark_on(part: _Part, usable: Array, pattern: str | None) -> str:
    """Return a remark on some of the unexplained results: their number, their kind, and how each is wrong.

    `pattern` has the words for the last, if they are all wrong alike. Only `usable` results are counted.
    """
    text = f"measured: {count(part.wrong)} of the unexplained results"
    if part.kind:
        text += f" are among the {count(part.kind.mask & usable)} that {part.kind.words}"
    else:
        text += " have no kind of operand in common"
    return f"{text}; each {pattern}" if pattern else text


def _split_by_outcome(actual: Array, predicted: Array, wrong: Array) -> Iterator[tuple[str, Array]]:
    """Yield words and a mask for the `wrong` results that should be NaN, are NaN, should be zero, and so on.

    A unit may have a separate fault for each. `predicted` holds the fit's values. No mask is empty.
    """
    is_number = ~np.isnan(actual) & ~np.isnan(predicted)
    should_be_ordinary = np.isfinite(predicted) & (predicted != 0)
    masks = {
        "should be NaN": np.isnan(predicted),
        "are NaN": np.isnan(actual),
        "should be infinite": is_number & np.isinf(predicted),
        "should be zero": is_number & (predicted == 0),
        "are numbers, and should be finite and not zero": is_number & should_be_ordinary,
    }
    yield from ((words, wrong & mask) for words, mask in masks.items() if (wrong & mask).any())


def _as_one_part_or_by_outcome(
    kinds: ResultKinds, wrong: Array, right: Array, by_outcome: list[Array]
) -> list[_Part]:
    """Return the `wrong` results with the narrowest kind that holds them: as one part, or as several.

    A narrow kind holds few `right` results. `by_outcome` splits the wrong ones by how they went wrong, such
    as by being NaN. They are returned so split in three cases:

    - the whole has no kind, but some part has one in which at least half of the results are wrong;
    - the whole's kind only strings together those of the parts, as in "A or B";
    - the parts' kinds take in far fewer right results for each wrong one than the whole's does.
    """
    whole = [_Part(wrong, _narrowest_kind(kinds, wrong, right))]
    if len(by_outcome) == 1:
        return whole
    apart = [_Part(mask, _narrowest_kind(kinds, mask, right)) for mask in by_outcome]
    if (kind := whole[0].kind) is None:
        is_clearer = any(part.kind and count(part.kind.mask & right) <= count(part.wrong) for part in apart)
    else:
        words_of_parts = {part.kind.words for part in apart if part.kind}
        each_has_its_own_kind = len(words_of_parts) == len(apart)
        is_only_their_union = each_has_its_own_kind and all(words in kind.words for words in words_of_parts)
        is_clearer = is_only_their_union or 2 * _vagueness(apart, right) < _vagueness(whole, right)
    return apart if is_clearer else whole


def _vagueness(parts: Sequence[_Part], right: Array) -> float:
    """Return how loosely each part's kind fits its wrong results. It is 0 if no kind holds a `right` result.

    Each wrong result adds the logarithm of the size of its kind over the number of wrong results in it. A
    part without a kind is taken to hold all the right results.
    """
    vagueness = 0.0
    for part in parts:
        right_in_kind = count(right & part.kind.mask if part.kind else right)
        vagueness += count(part.wrong) * np.log(right_in_kind / count(part.wrong) + 1)
    return vagueness


def _narrowest_kind(kinds: ResultKinds, wrong: Array, right: Array) -> Kind | None:
    """Return a kind of result that holds all the `wrong` ones and few `right` ones, if one stands out.

    It may combine a few kinds with "and" or with "or". The kinds come in tiers, with the plainest to state
    first: values, classes of number and scales; then codes, lanes and widths of products; then steps of the
    adder; then positions. A later kind replaces the best so far only if it holds clearly fewer right results.

    The best stands out if it is rare or often fails, leaves out at least half of all the results, and is
    unlikely to hold all the wrong ones by chance.
    """
    best: Kind | None = None
    available: list[Kind] = []
    right_to_beat = _LARGEST_TELLING_SHARE * count(right)
    for tier in kinds.tiers(wrong, right):
        available += tier
        for option in (_intersection(available, wrong, right), _union(available, wrong, right)):
            if option and count(option.mask & right) < right_to_beat:
                best, right_to_beat = option, _NARROWING_SHARE * count(option.mask & right)
        if best and not (best.mask & right).any():
            break
    return best if best and _stands_out(best.mask, wrong, right) else None


def _stands_out(mask: Array, wrong: Array, right: Array) -> bool:
    """Return whether a kind of result, whose `mask` holds all the `wrong` ones, is worth reporting.

    It must be rare among the `right` results or often fail, must not hold most results, and must be unlikely
    to hold all the wrong ones by chance.
    """
    share_of_right = count(mask & right) / count(right)
    is_rare = share_of_right <= _RARE_SHARE
    fails_often = count(wrong) >= _OFTEN_FAILING_RATIO * count(mask & right)
    holds_most = count(mask & (wrong | right)) > _LARGEST_TELLING_SHARE * count(wrong | right)
    # This is the chance that results picked at random would all be of the kind. One wrong result is not
    # counted, because some kind can be found to fit any single result.
    chance = share_of_right ** (count(wrong) - 1)
    return bool((is_rare or fails_often) and not holds_most and chance <= _BY_CHANCE)


def _intersection(kinds: Sequence[Kind], wrong: Array, right: Array) -> Kind | None:
    """Return a kind "A and B ..." of a few kinds that each hold all the `wrong` results, or else None.

    Each step adds the kind that leaves the fewest `right` results.
    """
    indices = np.flatnonzero(wrong)
    holding_all = [kind for kind in kinds if kind.mask[indices].all()]
    chosen: list[Kind] = []
    while holding_all and len(chosen) < _MOST_INTERSECTED:
        right_left = [count(kind.mask & right) for kind in holding_all]
        share_left = min(right_left) / max(count(right), 1)
        # A further condition is worth stating only if it rules out many, and is unlikely to hold by chance.
        is_telling = share_left <= _NARROWING_SHARE and share_left ** len(indices) <= _BY_CHANCE
        is_narrow_enough = len(indices) >= _NEGLIGIBLE_RATIO * count(right)
        if chosen and (is_narrow_enough or not is_telling):
            break
        chosen.append(holding_all[int(np.argmin(right_left))])
        right = right & chosen[-1].mask
    if not chosen:
        return None
    return Kind(" and ".join(kind.words for kind in chosen), np.all([kind.mask for kind in chosen], axis=0))


def _union(kinds: Sequence[Kind], wrong: Array, right: Array) -> Kind | None:
    """Return a kind "A or B ..." of a few kinds that together hold all the `wrong` results, or else None.

    Only kinds whose results are mostly wrong are used, and each step adds the one that holds the most.
    """
    telling = [kind for kind in kinds if count(kind.mask & right) <= (1 - _MOSTLY) * count(kind.mask & wrong)]
    chosen: list[Kind] = []
    while telling and wrong.any() and len(chosen) < _MOST_UNITED:
        chosen.append(telling[int(np.argmax([count(kind.mask & wrong) for kind in telling]))])
        wrong = wrong & ~chosen[-1].mask
    return None if wrong.any() else Kind(" or ".join(kind.words for kind in chosen), covered(chosen))
