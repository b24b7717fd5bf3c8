"""Says what can be said of gross errors that no misread of the operands gives."""

import numpy as np

from tosa_mx.designs import count
from tosa_mx.diagnosis.addressing.cases import unequal
from tosa_mx.diagnosis.addressing.errors import Errors
from tosa_mx.diagnosis.addressing.location import Location
from tosa_mx.diagnosis.addressing.positions import Positions, all_of
from tosa_mx.diagnosis.addressing.solved_scales import other_scales
from tosa_mx.diagnosis.fits import Finding
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.numerics import Array

_LEAST_WRONG_IN_A_REGION = 0.4  # a share of its easy results
_CONTRAST = 16  # how much larger errors must be inside a region than outside, for it to be no rounding
_MOST_DISSENT = 0.02


def never_cleared(errors: Errors, wrong: Array) -> Location | None:
    """Return the fault if the wrong results each start from the result before them."""
    agrees, disagrees = errors.votes(errors.exact + np.roll(errors.actual, 1))
    if 2 * count(agrees & wrong) <= count(wrong) or count(disagrees & wrong) > _MOST_DISSENT * count(agrees):
        return None
    words = "each result is its own sum plus the result before it: is the total cleared between them?"
    return Location(np.zeros_like(wrong), (Finding((), ("total-not-cleared",), (words,), True),), (), words)


def by_position_alone(errors: Errors, positions: Positions, wrong: Array) -> Location | None:
    """Describe the wrong results, if they keep to a region or come from other scales."""
    if 2 * count(wrong & errors.is_severe) > count(wrong):
        wrong = wrong & errors.is_severe  # The others may be of a coarse rounding.
    conditions, scales = _sharp_region(errors, positions, wrong), other_scales(errors, wrong)
    if not (conditions or scales):
        return None
    region = positions.meeting(conditions)
    clauses, findings, remarks = [], [], list[str]()
    if conditions:
        share = f"{count(wrong)} of those {count(region & errors.is_dense)}"
        clauses.append(f"on dense data, only results that {all_of(conditions)} are grossly wrong ({share})")
    actual = errors.actual[wrong]
    if not unequal(actual, actual[:1]).any():
        clauses.append(f"each is {actual[0]:.9g}, as if it was never computed")
    elif np.ptp(ratios := actual / errors.expected[wrong]) == 0:
        clauses.append(f"each is {ratios[0]:.9g} times the right result")
    elif scales:
        name, words, remarks = scales
        clauses.append(f"the unit {words}")
        findings.append(Finding((), (name,), (clauses[-1],), True))
    else:
        remarks.append("not settled: no misread that was tried gives those results")
        of_lengths = {kind.words for kind in positions.of_lengths(wrong, errors.is_dense & ~errors.is_gross)}
        if all(kind.words in of_lengths for kind in conditions):
            # A narrow total also fails by length, so the fit may yet explain these results.
            region = np.zeros_like(wrong)
    return Location(~region, tuple(findings), tuple(remarks), ": ".join(clauses))


def _sharp_region(errors: Errors, positions: Positions, wrong: Array) -> list[Kind]:
    """Return the conditions of a region that has all the wrong results, if it stands out from the rest."""
    conditions = positions.region(wrong, errors.is_dense & ~errors.is_gross)
    region, relative = positions.meeting(conditions), errors.error / errors.tolerance
    # Each case has its own kind of data, so a fault of arithmetic can seem to keep to a region too.
    # But it spares the easy results there.
    easy = errors.is_easy & region
    if not conditions or count(easy & errors.is_gross) <= _LEAST_WRONG_IN_A_REGION * count(easy):
        return []
    outside = np.quantile(relative[errors.is_dense & ~region], 0.9)
    return conditions if np.median(relative[wrong]) >= _CONTRAST * outside else []
