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
_WIDEST_RANGE = 16  # in binades. Among scales further apart, the small ones leave no trace.
_NEARLY_ALL, _LARGE_SHARE = 0.8, 0.05


class _Row(NamedTuple):
    """One row of an operand, with some of the results that it goes into."""

    number: int
    scales: Array
    part: CasePart


def wrong_scales(errors: Errors, wrong: Array) -> tuple[str, str, list[str]] | None:
    """Return a report if the results marked `wrong` come from the right elements under other scales, or None.

    The report is an identifier, words that complete "the unit ...", and remarks that give examples.
    """
    found = {side: each for side in (0, 1) if (each := _wrong_scales_of(side, errors, wrong)) is not None}
    if not found:
        return None
    operands = " and ".join(f"arg{side}" for side in found)
    name = f"wrong-scales-of-{''.join('ab'[side] for side in found)}"
    examples = [example for each in found.values() for example in each]
    return name, f"applies the wrong scales to the right elements of {operands}", examples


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
    matrices, own_axis, other_axis = wrong.matrices, 1 + side, 2 - side
    scales = (matrices.a, matrices.b)[side].scales
    most_blocks = min(_MOST_BLOCKS, matrices.shape[other_axis] - _FEWEST_SPARE_RESULTS)
    if not np.ptp(np.log2(scales)) <= _WIDEST_RANGE or matrices.blocks > most_blocks:
        return
    results_by_row = np.moveaxis(np.arange(np.prod(matrices.shape)).reshape(matrices.shape), own_axis, 1)
    # Only a row's first results are used, since the other operand may be wrong further on.
    most_results = matrices.blocks + _MOST_SPARE_RESULTS
    index = np.unravel_index(wrong.results, matrices.shape)
    wrong_rows = np.unique(np.c_[index[0], index[own_axis]][index[other_axis] < most_results], axis=0)
    for batch, row in spread(wrong_rows, _ROWS_FROM_A_CASE).tolist():
        results = results_by_row[batch, row, :most_results]
        results = results[errors.is_dense[wrong.start + results]]
        if len(results) >= matrices.blocks + _FEWEST_SPARE_RESULTS:
            yield _Row(row, scales[batch % len(scales), row], wrong._replace(results=results))


def _block_factors(errors: Errors, part: CasePart) -> Array | None:
    """Return a power of two for each block, such that the blocks' sums times these give the unit's results.

    `part` holds results that share one row of an operand. The answer is None if no such factors give them.
    """
    sums, addends = part.matrices.block_sums(part.results), part.matrices.addends()[part.results]
    targets, sizes = errors.actual[part.joined_indices] - addends, errors.term_sizes[part.joined_indices]
    if not np.isfinite(targets).all():
        return None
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
