"""Works out which scales a unit applied, where no listed misread gives its results."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, count, spread
from tosa_mx.diagnosis.addressing.cases import CasePart
from tosa_mx.diagnosis.addressing.errors import Errors
from tosa_mx.numerics import Array

_FEWEST_SPARE_RESULTS = 3  # beyond the number of unknown scales, so that a solution is also a test
_MOST_SPARE_RESULTS, _MOST_BLOCKS = 12, 16
_ROWS_FROM_A_CASE, _FEWEST_ROWS = 6, 3
_MOST_BINADES_APART = 16  # Among scales further apart, the small ones leave no trace.
_NEARLY_ALL, _LARGE_SHARE = 0.8, 0.05


class _Row(NamedTuple):
    """One row of an operand, with some of the results that it goes into."""

    number: int
    scales: Array
    part: CasePart


class WrongScales(NamedTuple):
    """A report that a unit applies the wrong scales to the right elements."""

    name: str  # the identifier in the JSON report
    words: str  # They complete "the unit ...".
    examples: list[str]  # remarks that show a row's right and wrong scale bytes


def wrong_scales(errors: Errors, wrong: Array) -> WrongScales | None:
    """Return a report if the results marked `wrong` come from the right elements under other scales, or None.

    The scales of each operand are solved for in turn. Side 0 is arg0, and side 1 is arg1.
    """
    found = {side: each for side in (0, 1) if (each := _wrong_scales_of(side, errors, wrong)) is not None}
    if not found:
        return None
    operands = " and ".join(f"arg{side}" for side in found)
    name = f"wrong-scales-of-{''.join('ab'[side] for side in found)}"
    examples = [example for each in found.values() for example in each]
    return WrongScales(name, f"applies the wrong scales to the right elements of {operands}", examples)


def _wrong_scales_of(side: int, errors: Errors, wrong: Array) -> list[str] | None:
    """Return None unless other scales of one operand (`side` is 0 or 1) give the results marked `wrong`.

    If they do, for nearly every row that is tried, return a list with a sentence that shows one row's right
    and wrong scale bytes. The list is empty if no row shows all its scales clearly.
    """
    rows = [row for part in errors.by_case(wrong) for row in _solvable_rows(side, errors, part)]
    solved = [(row, factors) for row in rows if (factors := _block_factors(errors, row.part)) is not None]
    if len(solved) < max(_FEWEST_ROWS, _NEARLY_ALL * len(rows)):
        return None
    if len(np.unique(np.concatenate([factors for _, factors in solved]))) < 2:
        return None  # One factor throughout is not a misread.
    examples = [(row, factors) for row, factors in solved if _is_clear_example(errors, row.part, factors)]
    examples.sort(key=lambda each: abs(len(each[0].scales) - 3))  # A row of three blocks reads best.
    return [
        f"in one case, row {row.number} of arg{side} has the scale bytes {_scale_bytes(row.scales)}, "
        f"and its results are those of {_scale_bytes(row.scales * factors)}"
        for row, factors in examples[:1]
    ]


def _solvable_rows(side: int, errors: Errors, wrong: CasePart) -> Iterator[_Row]:
    """Yield a few rows of one operand (`side` is 0 or 1) that go into the `wrong` results of a case.

    The results of one row are linear in its scales. So each row comes with more results than it has scales,
    from which the scales that the unit used can be solved for.
    """
    matrices = wrong.matrices
    # The results have the axes batch, row of arg0, and row of arg1.
    operand, own_axis, other_axis = (matrices.a, 1, 2) if side == 0 else (matrices.b, 2, 1)
    # Where scales lie far apart, the blocks under the small ones are lost in rounding. A NaN scale fails too.
    are_scales_close = np.ptp(np.log2(operand.scales)) <= _MOST_BINADES_APART
    most_blocks = min(_MOST_BLOCKS, matrices.shape[other_axis] - _FEWEST_SPARE_RESULTS)
    if not are_scales_close or matrices.blocks > most_blocks:
        return
    results_by_row = np.moveaxis(np.arange(np.prod(matrices.shape)).reshape(matrices.shape), own_axis, 1)
    # Only a row's first results are used, since the other operand may be wrong further on.
    most_results = matrices.blocks + _MOST_SPARE_RESULTS
    index = np.unravel_index(wrong.results, matrices.shape)
    batches_and_rows = np.column_stack([index[0], index[own_axis]])
    wrong_rows = np.unique(batches_and_rows[index[other_axis] < most_results], axis=0)
    for batch, row in spread(wrong_rows, _ROWS_FROM_A_CASE).tolist():
        results = results_by_row[batch, row, :most_results]
        # A result with few nonzero products says little about the scales.
        results = results[errors.would_show_misreads[wrong.start + results]]
        if len(results) >= matrices.blocks + _FEWEST_SPARE_RESULTS:
            scales = operand.scales[batch % len(operand.scales), row]  # One batch of arg1 may serve for all.
            yield _Row(row, scales, wrong._replace(results=results))


def _block_factors(errors: Errors, part: CasePart) -> Array | None:
    """Return a power of two for each block, such that the blocks' sums times these give the unit's results.

    `part` holds results that share one row of an operand. The factors are fitted by least squares, and
    rounded to powers of two. The answer is None if a result is then further off than rounding can explain, or
    unless the results that clearly agree, and are wrong without the factors, outnumber the factors.
    """
    sums, addends = part.matrices.block_sums(part.results), part.matrices.addends()[part.results]
    targets, sizes = errors.actual[part.joined_indices] - addends, errors.size_of_terms[part.joined_indices]
    if not np.isfinite(targets).all():
        return None
    # Dividing by the size of its terms gives every result the same weight.
    solution = np.linalg.lstsq(sums / sizes[:, None], targets / sizes, rcond=None)[0]
    factors = np.exp2(np.rint(np.log2(abs(solution))))
    agrees, disagrees = errors.votes(sums @ factors + addends, part.joined_indices)
    return factors if count(agrees) > len(factors) and not disagrees.any() else None


def _is_clear_example(errors: Errors, part: CasePart, factors: Array) -> bool:
    """Return whether the factors by which a row's scales seem to be off are all certain, and not all 1.

    A block's factor is certain only if that block is a large share of most of the row's results, in `part`.
    """
    shares = abs(part.matrices.block_sums(part.results) * factors / errors.actual[part.joined_indices, None])
    return bool((np.median(shares, axis=0) > _LARGE_SHARE).all() and (factors != 1).any())


def _scale_bytes(scales: Array) -> str:
    """Return the bytes that encode these scales, as decimal numbers with spaces between them."""
    return " ".join(f"{byte:.0f}" for byte in (np.log2(scales) + E8M0.bias).tolist())
