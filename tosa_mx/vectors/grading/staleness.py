"""Notices a reference whose results were computed for another suite.

A file of results does not say which operands it came from. Without a reference, stale results differ from the
expected ones. But a stale unit and a stale reference agree with each other, and would pass.
"""

import numpy as np

from tosa_mx.designs import count
from tosa_mx.numerics import Tensor, real_values
from tosa_mx.vectors.suite import ManifestEntry

# The cases with these names have other data under another --seed or --inputs.
_VARYING_STIMULI = "gaussian", "heavy-tailed", "random", "inputs-"
_FEWEST_STEPS = 16  # In fewer, a sound reference could seem unrelated.
_LEAST_AGREEMENT = 1 / 2  # It is 1 if every step is in the design's direction, and about 0 by chance.
_LEAST_EQUAL_SHARE = 1 / 8  # This is counted on top of the results that are equal by chance.


def is_unrelated(entry: ManifestEntry, expected: Tensor, reference: Tensor) -> bool:
    """Return whether the reference's results seem not to have come from the case's operands.

    However a model rounds or scales, its results either rise and fall from one place to the next as the
    design's do, or equal the design's in many places. Results for other data do neither, even if that data
    is much alike, and nor do those of a bench that is out of step or stuck.
    """
    if not entry.stimulus.startswith(_VARYING_STIMULI):
        return False
    with np.errstate(all="ignore"):
        wanted, given = (real_values(each).reshape(-1).astype(float) for each in (expected, reference))
        wanted_steps, given_steps = (np.nan_to_num(np.sign(np.diff(each))) for each in (wanted, given))
    step_count = count(wanted_steps != 0)
    equal_count = count(given == wanted) - count(given == np.roll(wanted, 1))
    return (
        step_count >= _FEWEST_STEPS
        and float((wanted_steps * given_steps).sum()) < _LEAST_AGREEMENT * step_count
        and equal_count < _LEAST_EQUAL_SHARE * wanted.size
    )
