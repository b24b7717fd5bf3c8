"""Says what the results that no accumulator gives have in common, and shows the smallest of them.

A kind of result is defined by the right result, by the classes and codes of the factors, by the scales, or by
a step of the adder. Lanes are named only if one and the same product is wrong in some lanes and right in
others. A limit such as "33 or more binades" is the mildest that the suite shows failing.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import Accumulator, DotProduct
from tosa_mx.diagnosis.addressing import Case, unequal, values_in
from tosa_mx.diagnosis.dot_products.error_patterns import error_patterns
from tosa_mx.diagnosis.dot_products.examples import smallest_failure
from tosa_mx.diagnosis.dot_products.result_kinds import ResultKinds
from tosa_mx.diagnosis.symptoms import Kind, covered
from tosa_mx.numerics import Array

_MOST_CONDITIONS, _MOST_ALTERNATIVES = 3, 4
_NARROWING = 0.6  # A further condition must leave at most this share of the explained results.
_MOST_CONFINED = 0.5  # A kind that holds a larger share of the explained results tells nothing.
_MOSTLY, _RARE = 0.9, 0.05
_NOTABLE = 0.1  # A pattern in a smaller share of the unexplained results would distract from the rest.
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
                if count(mask) >= _NOTABLE * count(wrong)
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
    # Some narrow kind holds any one result, so only the others are evidence.
    return bool(is_narrow and not is_most and share ** (count(wrong) - 1) <= _CHANCE)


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
