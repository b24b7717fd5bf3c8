"""Tests the known misreads against a unit's results, and finds where the best one holds."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import count, spread
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing.blocks import listed_block_misreads, measured_block_misreads
from tosa_mx.diagnosis.addressing.cases import CasePart
from tosa_mx.diagnosis.addressing.errors import FEWEST_WRONG, MOST_DISSENT, Errors
from tosa_mx.diagnosis.addressing.lanes import lane_misreads
from tosa_mx.diagnosis.addressing.matrices import Matrices, Operand
from tosa_mx.diagnosis.addressing.misreads import Misread, addend_misreads, address_misreads
from tosa_mx.diagnosis.addressing.positions import Positions
from tosa_mx.diagnosis.addressing.scale_values import scale_misreads
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.numerics import Array

_CASES_IN_AN_EXCERPT, _RESULTS_FROM_A_CASE, _BLOCKS_FROM_A_CASE = 8, 16, 1024
_PROMISING_SHARE = 0.2  # of one case's results, which a misread must explain to be tried on later cases
_MOST_SHORTLISTED, _SHORTLISTED_SHARE_OF_BEST = 8, 0.7
_ABOUT_AS_MANY = 0.995


class AddressingFault(NamedTuple):
    """What a unit reads in one region of its results."""

    misreads: list[Misread]  # The results cannot tell these apart. The likeliest is first.
    conditions: list[Kind]
    region: Array  # a mask of the results that meet the conditions
    explained: Array  # a mask of the results that are clearly the misread's
    reads_unknown_data: Array  # a mask of the results for which it reads outside an operand, or a NaN


class _Votes(NamedTuple):
    """Masks of the results that a misread clearly gives, and that it clearly does not."""

    misread: Misread
    agrees: Array
    disagrees: Array
    reads_unknown_data: Array  # a mask of the results for which it reads outside an operand, or a NaN


def recognise(
    product: DotProduct, errors: Errors, positions: Positions, wrong: Array
) -> AddressingFault | None:
    """Return the misread that explains the most of the results marked `wrong`, and the region where it holds.

    A region is the results that meet a condition on their position, such as those from row 16 on. Each
    result votes on each misread: it agrees if the misread clearly gives its value, disagrees if it clearly
    does not, and otherwise abstains. `errors` has the operands and the unit's results.

    The fault may be two misreads at once. The answer is None if no misread holds throughout a region.
    """
    votes = [_votes_on(misread, errors) for misread in _shortlist(product, errors, wrong)]
    if (fault := _best_fault(errors, positions, wrong, votes)) or not votes:
        return fault
    # The closest misread may be one of two faults, so others are tried on top of it. That needs enough
    # results that support it, whether right or wrong, and enough wrong ones that it leaves unexplained.
    closest = max(votes, key=lambda each: count(each.agrees & wrong))
    unexplained = wrong & closest.disagrees
    if min(count(closest.agrees), count(unexplained)) < FEWEST_WRONG:
        return None
    pairs = _shortlist(product, errors, unexplained, on_top_of=closest.misread)
    return _best_fault(errors, positions, wrong, [_votes_on(pair, errors) for pair in pairs])


def _best_fault(
    errors: Errors, positions: Positions, wrong: Array, all_votes: list[_Votes]
) -> AddressingFault | None:
    """Return the misread that explains the most results marked `wrong`, with the region that it spoils.

    `all_votes` says which results agree and disagree with each misread, and for which it reads unknown data
    from outside an operand. The region is described by rows, columns and shapes. The fault also lists any
    other misreads that get the very same votes. The answer is None if each of the best misreads is
    contradicted inside its region.
    """

    def credit(votes: _Votes) -> float:
        """Count the wrong results that a misread gives. Those for which it reads unknown data count half."""
        return count(votes.agrees & wrong) + count(votes.reads_unknown_data & wrong) / 2

    supported = [votes for votes in all_votes if count(votes.agrees & wrong) >= FEWEST_WRONG]
    most_credit = max(map(credit, supported), default=0)
    best = [votes for votes in supported if credit(votes) >= _ABOUT_AS_MANY * most_credit]
    # Among those that explain about as much, the best needs the fewest conditions.
    best.sort(key=lambda votes: len(positions.separating_conditions(votes.agrees, votes.disagrees)))
    for votes in best:
        affected = votes.agrees | (votes.reads_unknown_data & wrong)
        spared = votes.disagrees | ~errors.over_cases(partial(_could_change, votes.misread))
        # A right result cannot have come from outside an operand.
        spared |= votes.reads_unknown_data & errors.is_rightly_read
        conditions = positions.separating_conditions(affected, spared & ~affected)
        region = positions.meeting(conditions)
        if _is_hardly_contradicted(errors, votes.agrees, votes.disagrees & region):
            alike = [each.misread for each in best if _are_alike(each, votes)]
            unchecked = votes.reads_unknown_data & region & errors.would_show_misreads
            return AddressingFault(
                alike, conditions, region, explained=votes.agrees, reads_unknown_data=unchecked
            )
    return None


def _is_hardly_contradicted(errors: Errors, agrees: Array, disagrees: Array) -> bool:
    """Return whether few results contradict a misread, and few whole cases do, however small those are.

    The masks mark the results that the misread clearly gives, and those that it clearly does not. A case
    takes the side of most of its results, counting only those with enough nonzero products to show nearly any
    misread. So a case of sparse sums, which tests the arithmetic, takes no side.
    """
    in_favour, against = (
        errors.count_by_case(mask & errors.would_show_misreads) for mask in (agrees, disagrees)
    )
    few_results_against = count(disagrees) <= MOST_DISSENT * count(agrees)
    few_cases_against = count(against > in_favour) <= MOST_DISSENT * count(in_favour)
    return few_results_against and few_cases_against


def _are_alike(first: _Votes, second: _Votes) -> bool:
    """Return whether the same results agree, and the same results disagree, with two misreads."""
    return bool((first.agrees == second.agrees).all() and (first.disagrees == second.disagrees).all())


def _shortlist(
    product: DotProduct, errors: Errors, wrong: Array, on_top_of: Misread | None = None
) -> list[Misread]:
    """Return the few misreads that best explain a small excerpt of the results marked `wrong`, best first.

    If `on_top_of` is given, each misread is tried together with that one, and the pairs are returned.
    """
    if count(wrong & errors.is_far_beyond_rounding) >= FEWEST_WRONG:
        wrong = wrong & errors.is_far_beyond_rounding  # The smaller errors may come from a coarse rounding.
    excerpt = _excerpt(errors, wrong)
    misreads = [
        *listed_block_misreads(),
        *lane_misreads(product, errors, wrong),
        *(scale_misreads() if product.has_scales else ()),
        *address_misreads(product),
        *(addend_misreads() if product.has_addend else ()),
        *_measured_misreads(errors, excerpt),
    ]
    if on_top_of:
        misreads = [on_top_of.then(misread) for misread in misreads]
    supports = [(_support_for(misread, errors, excerpt), misread) for misread in misreads]
    supports.sort(key=lambda each: -each[0])
    best_support, _ = supports[0]
    to_beat = _SHORTLISTED_SHARE_OF_BEST * best_support
    return [misread for support, misread in supports[:_MOST_SHORTLISTED] if support > to_beat]


def _measured_misreads(errors: Errors, excerpt: Sequence[CasePart]) -> Iterable[Misread]:
    """Return the ways of dropping or repeating blocks that the errors of these results suggest, each once."""
    by_name: dict[str, Misread] = {}
    for part in excerpt:
        # Dividing by the size of its terms gives every result the same weight.
        sizes = errors.size_of_terms[part.joined_indices]
        excess = (errors.actual - errors.exact_sums)[part.joined_indices] / sizes
        block_sums = part.matrices.block_sums(part.results) / sizes[:, None]
        by_name |= {misread.name: misread for misread in measured_block_misreads(block_sums, excess)}
    return by_name.values()


def _excerpt(errors: Errors, wrong: Array) -> list[CasePart]:
    """Return a few of the results marked `wrong` from each of a few cases, to try many misreads on quickly.

    Cases with rows of different lengths come first. The best have several wrong results and several blocks,
    and are small.
    """
    parts = sorted(
        errors.by_case(wrong),
        key=lambda part: (
            len(part.results) < FEWEST_WRONG,
            part.matrices.blocks < 3,
            part.matrices.a.scales.size + part.matrices.b.scales.size,
        ),
    )
    best_of_each_length: dict[int, CasePart] = {}
    others = []
    for part in parts:
        if best_of_each_length.setdefault(part.matrices.blocks, part) is not part:
            others.append(part)
    excerpt = []
    for part in [*best_of_each_length.values(), *others][:_CASES_IN_AN_EXCERPT]:
        most_results = min(_RESULTS_FROM_A_CASE, _BLOCKS_FROM_A_CASE // part.matrices.blocks + 2)
        excerpt.append(part._replace(results=spread(part.results, most_results)))
    return excerpt


def _support_for(misread: Misread, errors: Errors, excerpt: Sequence[CasePart]) -> float:
    """Return the share of each case's results in the excerpt that a misread gives, summed over the cases.

    A result agrees if it is within rounding of the misread's sum, and far nearer to that than to the design's
    result. It disagrees if rounding cannot explain its distance from the sum, and any other abstains. To save
    time, the answer is 0 as soon as more than a case's worth disagree with a misread that has explained
    hardly any.
    """
    support = contradicted = 0.0
    for part in excerpt:
        read = misread.read(part.matrices)
        sums = read.block_sums(part.results).sum(axis=1) + read.addends()[part.results]
        agrees, disagrees = errors.votes(sums, part.joined_indices)
        support, contradicted = support + agrees.mean(), contradicted + disagrees.mean()
        if contradicted > 1 and support < _PROMISING_SHARE:
            return 0
    return support


def _votes_on(misread: Misread, errors: Errors) -> _Votes:
    """Recompute every result as the misread would give it, and return which of the unit's results agree.

    A result agrees if it is within rounding of the misread's sum, and is itself wrong by more than rounding.
    A sum becomes NaN where the misread goes outside an operand or meets a NaN, and is then unknown.
    """
    sums = errors.over_cases(lambda matrices: misread.read(matrices).sums())
    agrees, disagrees = errors.votes(sums)
    # Where a case is mostly wrong in some other way, a few of its results agree by chance.
    in_favour, against = (
        errors.count_by_case(mask & errors.is_beyond_rounding) for mask in (agrees, disagrees)
    )
    agrees &= errors.is_beyond_rounding & np.repeat(in_favour >= against, errors.case_sizes)
    return _Votes(
        misread, agrees, disagrees, reads_unknown_data=np.isnan(sums) & ~np.isnan(errors.exact_sums)
    )


def _could_change(misread: Misread, matrices: Matrices) -> Array:
    """Return a mask of the results that a misread could change in a case of this shape, whatever its data.

    The misread is tried on stand-in operands in which all the numbers differ.
    """
    if min(matrices.blocks, *matrices.shape[1:]) == 1:
        # One block or one row cannot be mistaken for another. That goes without saying, so the case is marked
        # as a whole, lest the report state it as a condition.
        return np.ones(math.prod(matrices.shape), bool)

    def distinct(like: Array) -> Array:
        """Return an array of the given one's shape and type, filled with the square roots of 2, 3, 4, ..."""
        return np.asarray(np.sqrt(np.arange(2, like.size + 2, dtype=like.dtype)).reshape(like.shape))

    a, b = (Operand(distinct(each.elements), distinct(each.scales)) for each in (matrices.a, matrices.b))
    stand_in = Matrices(a, b, None if matrices.addend is None else distinct(matrices.addend), matrices.length)
    return np.asarray(misread.read(stand_in).sums() != stand_in.sums())
