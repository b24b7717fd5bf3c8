"""Notices a reference whose results were computed for another suite.

A file of results does not say which operands it came from. Without a reference, stale results differ from the
expected ones. But a stale unit and a stale reference agree with each other, and would pass.
"""

import math

import numpy as np

from tosa_mx.designs import count
from tosa_mx.numerics import Tensor, real_values
from tosa_mx.vectors.suite import ManifestEntry

# The cases with these names have other data under another --seed or --inputs.
_VARYING_STIMULI = "gaussian", "heavy-tailed", "random", "inputs-"
_FEWEST_OPPOSITE = 10  # Fewer could be the errors of a sound reference.
_STANDARD_DEVIATIONS = 3


def is_unrelated(entry: ManifestEntry, expected: Tensor, reference: Tensor) -> bool:
    """Return whether the reference's results show no sign of having come from the case's operands.

    However a model rounds or scales, its results either rise and fall from one place to the next as the
    design's do, or equal the design's in many places. The results for other data do both only by chance.
    """
    if not entry.stimulus.startswith(_VARYING_STIMULI):
        return False
    with np.errstate(all="ignore"):
        wanted, given = (real_values(each).reshape(-1).astype(float) for each in (expected, reference))
        agreement = np.sign(np.diff(wanted)) * np.sign(np.diff(given))
    return (
        count(agreement < 0) >= _FEWEST_OPPOSITE
        and _differ_by_chance(count(agreement > 0), count(agreement < 0))
        and _differ_by_chance(count(given == wanted), count(given == np.roll(wanted, 1)))
    )


def _differ_by_chance(heads: int, tails: int) -> bool:
    """Return whether tossing a fair coin could well give these two counts."""
    return abs(heads - tails) <= _STANDARD_DEVIATIONS * math.sqrt(heads + tails)
