"""Finds which lane of arg0 a unit multiplies by which lane of arg1.

A pairing is a matrix of 32 by 32 weights, one for each product of two lanes. The right one is the identity.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tosa_mx.designs import LANE_COUNT, LANES, lane_words, spread
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing.errors import Errors
from tosa_mx.diagnosis.addressing.matrices import Matrices
from tosa_mx.diagnosis.addressing.misreads import Misread
from tosa_mx.numerics import Array

LANES_LEFT_OUT = "lanes-left-out"  # the name of the one pairing that a design can state

_IDENTITY = np.eye(LANE_COUNT)
_RESULTS_MEASURED, _MOST_BLOCKS_MEASURED = 800, 40
_ROUNDS, _ADDED_IN_A_ROUND = 6, 12
_MOST_PAIRS_LISTED = 8


def lane_misreads(product: DotProduct, errors: Errors, wrong: Array) -> Iterator[Misread]:
    """Yield ways in which a unit may multiply the wrong lanes together, or drop or repeat some lanes.

    The usual permutations come first. Then comes the pairing of lanes that is solved for from the results
    marked `wrong`, if it is a new one. A pairing is a 32 by 32 array, in which `[i, j]` is how many times the
    unit counts lane i of arg0 times lane j of arg1. The correct one is the identity.
    """
    pairings = [(name, words, _IDENTITY[partners]) for name, words, partners in _usual_permutations(product)]
    measured = _measured_pairing(errors, wrong)
    if measured is not None:
        # Rows that are shorter than a block say nothing of the lanes beyond them.
        used = max(each.length for each in errors.matrices)
        measured[used:] = _IDENTITY[used:]
        # One factor on every lane only scales the whole sum, and is no misread of lanes.
        uniformly_scaled = measured[0, 0] * _IDENTITY
        known = [uniformly_scaled, *(weights for *_, weights in pairings)]
        if not any((measured == weights)[:used].all() for weights in known):
            pairings.append((*_described(measured), measured))
    for name, words, weights in pairings:
        # Sums cannot show which operand was rearranged, so both are tried under one name.
        yield from (Misread(name, words, partial(_paired, weights, side)) for side in "ab")


def _usual_permutations(product: DotProduct) -> Iterator[tuple[str, str, Array]]:
    """Yield the usual mix-ups of lanes: an identifier, words, and the lane of arg1 that each meets."""
    words = "swaps the even and odd lanes of one operand"
    if 4 in (product.a.bits, product.b.bits):
        words += ", as when the two nibbles of each byte are swapped"
    yield "lanes-swapped-in-pairs", words, LANES ^ 1
    for size in (4, 8, 16, 32):
        words = f"reverses the order of each {size} lanes of one operand"
        yield f"lanes-reversed-in-{size}", words, LANES ^ (size - 1)
        words = f"swaps the two halves of each {size} lanes of one operand"
        yield f"lane-halves-swapped-in-{size}", words, LANES ^ (size // 2)
    interleaved = LANES // 2 + LANES % 2 * (LANE_COUNT // 2)
    words = "takes lanes j and j + 16 of one operand for neighbours, or the reverse, as GGUF's packing does"
    yield "lanes-interleaved", words, interleaved
    yield "lanes-deinterleaved", words, np.argsort(interleaved)


def _measured_pairing(errors: Errors, wrong: Array) -> Array | None:
    """Return the weight that a unit gives to the product of each lane of arg0 with each lane of arg1.

    The 32 by 32 weights are solved for from the results marked `wrong`. The answer is None if there are too
    few of those, or if the weights are not all close to multiples of one half.
    """
    parts = [part for part in errors.by_case(wrong) if part.matrices.blocks <= _MOST_BLOCKS_MEASURED]
    if not parts:
        return None
    # Each result gives one equation: its 1024 products of two lanes, times the weights, add up to it.
    products, sums = [], []
    for _, matrices, results, start in parts:
        results = spread(results, 2 * _RESULTS_MEASURED // len(parts) + 1)
        a, b = matrices.rows_behind(results)  # by result, block and lane
        sizes = errors.size_of_terms[start + results]  # Dividing by these gives every result the same weight.
        products.append((a.swapaxes(1, 2) @ b).reshape(len(results), -1) / sizes[:, None])
        sums.append((errors.actual[start + results] - matrices.addends()[results]) / sizes)
    terms, targets = np.vstack(products), np.concatenate(sums)
    kept = spread(np.flatnonzero(np.isfinite(targets)), _RESULTS_MEASURED)
    if len(kept) < 2 * LANE_COUNT:
        return None
    # A few results have far larger terms across lanes than along them, and must not outweigh the rest.
    norms = np.linalg.norm(terms[kept], axis=1)
    weights = _sparse_solution(terms[kept] / norms[:, None], targets[kept] / norms)
    rounded = np.rint(2 * weights) / 2
    is_convincing = abs(weights - rounded).max() < 0.1 and rounded.any()
    return rounded.reshape(LANE_COUNT, LANE_COUNT) if is_convincing else None


def _sparse_solution(terms: Array, targets: Array) -> Array:
    """Return weights, few of them nonzero, such that `terms @ weights` is close to `targets`.

    `terms` has a column for each pair of lanes, which is more than there are equations. So least squares
    starts from the pairs of equal lanes, and each round adds the columns most like the remaining error.
    """
    chosen, weights = np.flatnonzero(_IDENTITY), np.zeros(LANE_COUNT**2)
    for _ in range(_ROUNDS):
        weights[chosen] = np.linalg.lstsq(terms[:, chosen], targets, rcond=None)[0]
        residuals = targets - terms[:, chosen] @ weights[chosen]
        likeness = abs(residuals @ terms) / (np.linalg.norm(terms, axis=0) + 1e-30)
        chosen = np.union1d(chosen, np.argsort(-likeness)[:_ADDED_IN_A_ROUND])
        if 2 * len(chosen) > len(targets):
            break
    return weights


def _described(weights: Array) -> tuple[str, str]:
    """Return an identifier for a measured pairing of lanes, and words that complete "the unit ...".

    `weights[i, j]` is how many times the unit counts lane i of arg0 times lane j of arg1.
    """
    diagonal = np.diag(weights)
    if (weights == np.diag(diagonal)).all():
        sentences = {
            0.0: "leaves out {}",
            -1.0: "changes the sign of each product in {}",
            2.0: "counts {} twice",
        }
        clauses = [
            sentences.get(weight, f"multiplies {{}} by {weight:g}").format(
                lane_words(LANES[diagonal == weight].tolist())
            )
            for weight in np.unique(diagonal[diagonal != 1]).tolist()
        ]
        name = LANES_LEFT_OUT if np.isin(diagonal, (0, 1)).all() else "lanes-weighted"
        return name, " and ".join(clauses)
    for shift in range(1, LANE_COUNT):
        if (weights == np.roll(_IDENTITY, shift, axis=1)).all():
            return "lanes-rotated", f"multiplies lane j of arg0 by lane j + {shift} of arg1, modulo 32"
    pairs = [f"{a} by {b}" for a, b in np.argwhere(weights * (1 - _IDENTITY)).tolist()]
    more = f", and {len(pairs) - _MOST_PAIRS_LISTED} more" if len(pairs) > _MOST_PAIRS_LISTED else ""
    listed = ", ".join(pairs[:_MOST_PAIRS_LISTED])
    return "lanes-crossed", f"multiplies lanes of arg0 by the wrong lanes of arg1: {listed}{more}"


def _paired(weights: Array, side: str, matrices: Matrices) -> Matrices:
    """Return matrices that give the sums of a unit which pairs its lanes wrongly.

    `weights[i, j]` is how many times the unit counts lane i of arg0 times lane j of arg1. The lanes of one
    operand, which `side` names as "a" or "b", are rearranged to have that effect.
    """
    operand, weights = (matrices.a, weights.T) if side == "a" else (matrices.b, weights)
    if np.count_nonzero(weights, axis=1).max() > 1:
        elements = operand.elements @ weights.T
    else:  # A lane that is only moved keeps its NaN to itself.
        factors = weights.sum(axis=1).astype(np.float32)
        elements = np.where(factors == 0, 0, operand.elements[..., abs(weights).argmax(axis=1)] * factors)
    return matrices.with_each(side, lambda each: each._replace(elements=elements))
