"""Works out which scales a unit applied, where no listed misread gives its results."""

import numpy as np

from tosa_mx.designs import E8M0, count, spread
from tosa_mx.diagnosis.addressing.cases import Matrices
from tosa_mx.diagnosis.addressing.errors import Errors
from tosa_mx.numerics import Array

_SPARE_RESULTS = 3  # beyond the number of unknown scales, so that a solution is also a test
_MOST_SPARE_RESULTS, _MOST_BLOCKS = 12, 16
_ROWS_FROM_A_CASE, _FEWEST_ROWS = 6, 3
_WIDEST_RANGE = 16  # in binades. Among scales further apart, the small ones leave no trace.
_NEARLY_ALL, _LARGE_SHARE = 0.8, 0.05


def other_scales(errors: Errors, wrong: Array) -> tuple[str, str, list[str]] | None:
    """Return a name, words and any example, if an operand's elements are right but its scales are not.

    The results of one row are linear in that row's scales, so with enough columns they can be solved for.
    """
    found = {side: each for side in (0, 1) if (each := _of_operand(errors, wrong, side)) is not None}
    if not found:
        return None
    operands = " and ".join(f"arg{side}" for side in found)
    name = f"wrong-scales-of-{''.join('ab'[side] for side in found)}"
    examples = [example for each in found.values() for example in each]
    return name, f"applies the wrong scales to the right elements of {operands}", examples


def _of_operand(errors: Errors, wrong: Array, side: int) -> list[str] | None:
    """Return an example or an empty list if other scales of this operand give the results, or else None."""
    tried, solved, examples = 0, [], []
    for matrices, results, start in errors.by_case(wrong):
        exponents = np.log2((matrices.a, matrices.b)[side].scales)
        if not np.ptp(exponents) <= _WIDEST_RANGE:
            continue
        if matrices.blocks > min(_MOST_BLOCKS, matrices.shape[2 - side] - _SPARE_RESULTS):
            continue
        # The results in each line of this array share one row of the operand.
        lines = np.moveaxis(np.arange(np.prod(matrices.shape)).reshape(matrices.shape), 1 + side, 1)
        # Only the start of each line is used, since the other operand may be wrong further on.
        length = matrices.blocks + _MOST_SPARE_RESULTS
        results = results[np.unravel_index(results, matrices.shape)[2 - side] < length]
        index = np.unravel_index(results, matrices.shape)
        for batch, row in spread(
            np.unique(np.c_[index[0], index[1 + side]], axis=0), _ROWS_FROM_A_CASE
        ).tolist():
            line = lines[batch, row, :length]
            line = line[errors.is_dense[start + line]]
            if len(line) >= matrices.blocks + _SPARE_RESULTS:
                tried += 1
                if (factors := _factors(errors, matrices, line, start)) is not None:
                    scales = (matrices.a, matrices.b)[side].scales
                    solved.append((row, scales[batch % len(scales), row], factors))
                    # A block's scale is known only if that block is a large part of some result.
                    shares = abs(matrices.block_sums(line) * factors / errors.actual[start + line, None])
                    if (np.median(shares, axis=0) > _LARGE_SHARE).all() and (factors != 1).any():
                        examples.append(solved[-1])
    if len(solved) < max(_FEWEST_ROWS, _NEARLY_ALL * tried):
        return None
    if len(np.unique(np.concatenate([factors for *_, factors in solved]))) < 2:
        return None  # One factor throughout is not a misread.
    return [
        f"in one case, row {row} of arg{side} has the scale bytes {_bytes(scales)}, "
        f"and its results are those of {_bytes(scales * factors)}"
        for row, scales, factors in sorted(examples, key=lambda each: abs(len(each[1]) - 3))[:1]
    ]


def _factors(errors: Errors, matrices: Matrices, line: Array, start: int) -> Array | None:
    """Return the powers of two by which the blocks must be multiplied to give these results, if any do."""
    sums, addends = matrices.block_sums(line), matrices.addends()[line]
    target, sizes = errors.actual[start + line] - addends, errors.sizes[start + line]
    if not np.isfinite(target).all():
        return None
    solution = np.linalg.lstsq(sums / sizes[:, None], target / sizes, rcond=None)[0]
    factors = np.exp2(np.rint(np.log2(abs(solution))))
    agrees, disagrees = errors.votes(sums @ factors + addends, start + line)
    return factors if count(agrees) > len(factors) and not disagrees.any() else None


def _bytes(scales: Array) -> str:
    return " ".join(f"{byte:.0f}" for byte in (np.log2(scales) + E8M0.bias).tolist())
