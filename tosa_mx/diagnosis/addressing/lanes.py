"""Finds which lane of arg0 a unit multiplies by which lane of arg1.

A pairing is a matrix of 32 by 32 weights, one for each product of two lanes. The right one is the identity.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tosa_mx.designs import LANE_COUNT, LANES, lane_words, spread
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing.cases import Matrices
from tosa_mx.diagnosis.addressing.errors import Errors
from tosa_mx.diagnosis.addressing.misreads import Misread
from tosa_mx.numerics import Array

LANES_LEFT_OUT = "lanes-left-out"  # the name of the one pairing that a design can state

_IDENTITY = np.eye(LANE_COUNT)
_RESULTS_MEASURED, _MOST_BLOCKS_MEASURED = 800, 40
_ROUNDS, _ADDED_IN_A_ROUND = 6, 12
_MOST_PAIRS_LISTED = 8


def lane_faults(product: DotProduct, errors: Errors, wrong: Array) -> Iterator[Misread]:
    """Yield the usual permutations of lanes, and the pairing that is measured from the wrong results."""
    known = dict(_known_pairings(product))
    pairings = [(name, words, _IDENTITY[partners]) for (name, words), partners in known.items()]
    measured = _measured_pairing(errors, wrong)
    if measured is not None:
        # Rows that are shorter than a block say nothing of the lanes beyond them.
        used = max(each.length for each in errors.matrices)
        measured[used:] = _IDENTITY[used:]
        others = [measured[0, 0] * _IDENTITY, *(weights for *_, weights in pairings)]
        if not any((measured == weights)[:used].all() for weights in others):
            pairings.append((*_described(measured), measured))
    for name, words, weights in pairings:
        # Sums cannot show which operand was rearranged, so both are tried under one name.
        yield from (Misread(name, words, partial(_paired, weights, side)) for side in "ab")


def _known_pairings(product: DotProduct) -> Iterator[tuple[tuple[str, str], Array]]:
    """Yield a name and words, with the lane of arg1 that each lane of arg0 meets."""
    words = "swaps the even and odd lanes of one operand"
    if 4 in (product.a.bits, product.b.bits):
        words += ", as when the two nibbles of each byte are swapped"
    yield ("lanes-swapped-in-pairs", words), LANES ^ 1
    for size in (4, 8, 16, 32):
        words = f"reverses the order of each {size} lanes of one operand"
        yield (f"lanes-reversed-in-{size}", words), LANES ^ (size - 1)
        words = f"swaps the two halves of each {size} lanes of one operand"
        yield (f"lane-halves-swapped-in-{size}", words), LANES ^ (size // 2)
    interleaved = LANES // 2 + LANES % 2 * (LANE_COUNT // 2)
    words = "takes lanes j and j + 16 of one operand for neighbours, or the reverse, as GGUF's packing does"
    yield ("lanes-interleaved", words), interleaved
    yield ("lanes-deinterleaved", words), np.argsort(interleaved)


def _measured_pairing(errors: Errors, wrong: Array) -> Array | None:
    """Solve for the weights by least squares. Few are nonzero, so the likeliest are added in rounds."""
    cases = [case for case in errors.by_case(wrong) if case[0].blocks <= _MOST_BLOCKS_MEASURED]
    products, sums = [], []
    for matrices, results, start in cases:
        results = spread(results, 2 * _RESULTS_MEASURED // len(cases) + 1)
        a, b = matrices.pairs(results)
        sizes = errors.sizes[start + results]
        products.append((a.swapaxes(1, 2) @ b).reshape(len(results), -1) / sizes[:, None])
        sums.append((errors.actual[start + results] - matrices.addends()[results]) / sizes)
    if not cases:
        return None
    terms, target = np.vstack(products), np.concatenate(sums)
    kept = spread(np.flatnonzero(np.isfinite(target)), _RESULTS_MEASURED)
    # A few results have far larger terms across lanes than along them, and must not outweigh the rest.
    norms = np.linalg.norm(terms[kept], axis=1)
    terms, target = terms[kept] / norms[:, None], target[kept] / norms
    if len(target) < 2 * LANE_COUNT:
        return None

    chosen, weights = np.flatnonzero(_IDENTITY), np.zeros(LANE_COUNT**2)
    for _ in range(_ROUNDS):
        solution = np.linalg.lstsq(terms[:, chosen], target, rcond=None)[0]
        weights[chosen] = solution
        fit = abs((target - terms[:, chosen] @ solution) @ terms) / (np.linalg.norm(terms, axis=0) + 1e-30)
        chosen = np.union1d(chosen, np.argsort(-fit)[:_ADDED_IN_A_ROUND])
        if 2 * len(chosen) > len(target):
            break
    rounded = np.rint(2 * weights) / 2
    pairing = rounded.reshape(LANE_COUNT, LANE_COUNT)
    is_plain = abs(weights - rounded).max() < 0.1 and pairing.any()
    return pairing if is_plain else None


def _described(weights: Array) -> tuple[str, str]:
    """Return a name and words for a measured pairing."""
    own = np.diag(weights)
    if (weights == np.diag(own)).all():
        sentences = {
            0.0: "leaves out {}",
            -1.0: "changes the sign of each product in {}",
            2.0: "counts {} twice",
        }
        clauses = [
            sentences.get(weight, f"multiplies {{}} by {weight:g}").format(
                lane_words(LANES[own == weight].tolist())
            )
            for weight in np.unique(own[own != 1]).tolist()
        ]
        return LANES_LEFT_OUT if np.isin(own, (0, 1)).all() else "lanes-weighted", " and ".join(clauses)
    for shift in range(1, LANE_COUNT):
        if (weights == np.roll(_IDENTITY, shift, axis=1)).all():
            return "lanes-rotated", f"multiplies lane j of arg0 by lane j + {shift} of arg1, modulo 32"
    pairs = [f"{a} by {b}" for a, b in np.argwhere(weights * (1 - _IDENTITY)).tolist()]
    more = f", and {len(pairs) - _MOST_PAIRS_LISTED} more" if len(pairs) > _MOST_PAIRS_LISTED else ""
    listed = ", ".join(pairs[:_MOST_PAIRS_LISTED])
    return "lanes-crossed", f"multiplies lanes of arg0 by the wrong lanes of arg1: {listed}{more}"


def _paired(weights: Array, side: str, matrices: Matrices) -> Matrices:
    """Return the matrices with one operand rearranged, so that the right pairing gives this one's sums."""
    operand, weights = (matrices.a, weights.T) if side == "a" else (matrices.b, weights)
    if np.count_nonzero(weights, axis=1).max() > 1:
        elements = operand.elements @ weights.T
    else:  # A lane that is only moved keeps its NaN to itself.
        factors = weights.sum(axis=1).astype(np.float32)
        elements = np.where(factors == 0, 0, operand.elements[..., abs(weights).argmax(axis=1)] * factors)
    return matrices.with_each(side, lambda each: each._replace(elements=elements))
