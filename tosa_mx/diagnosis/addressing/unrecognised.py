"""Says what can be said of errors that are beyond rounding, but that no misread of the operands gives."""

import numpy as np

from tosa_mx.designs import count
from tosa_mx.diagnosis.addressing.errors import MOST_DISSENT, Errors
from tosa_mx.diagnosis.addressing.location import Location
from tosa_mx.diagnosis.addressing.matrices import unequal
from tosa_mx.diagnosis.addressing.positions import Positions, all_of
from tosa_mx.diagnosis.addressing.solved_scales import wrong_scales
from tosa_mx.diagnosis.fits import Finding
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.numerics import Array

_LEAST_SHARE_OF_EASY_WRONG = 0.4
_LEAST_CONTRAST = 16  # how much larger errors must be inside a region than outside, for it to be no rounding


def total_never_cleared(errors: Errors, wrong: Array) -> Location | None:
    """Return a report if most results marked `wrong` are their own sum plus the previous result, or None.

    The report leaves no result usable for a fit of the arithmetic.
    """
    previous_results = np.roll(errors.actual, 1)
    agrees, disagrees = errors.votes(errors.exact_sums + previous_results)
    most_agree = 2 * count(agrees & wrong) > count(wrong)
    if not most_agree or count(disagrees & wrong) > MOST_DISSENT * count(agrees):
        return None
    words = "each result is its own sum plus the result before it: is the total cleared between them?"
    finding = Finding(keys=(), names=("total-not-cleared",), descriptions=(words,), is_sure=True)
    return Location(usable=np.zeros_like(wrong), findings=(finding,), text=words)


def describe_unrecognised(errors: Errors, positions: Positions, wrong: Array) -> Location | None:
    """Return a report on the results marked `wrong`, which no listed misread of the operands explains.

    It says which rows, columns or shapes they keep to, and whether they are all one value, one multiple of
    the right result, or the results of other scales. It is None if they have no region and no such scales.
    The report marks the results outside the region as `usable` for a fit of the unit's arithmetic.
    """
    if 2 * count(wrong & errors.is_far_beyond_rounding) > count(wrong):
        wrong = wrong & errors.is_far_beyond_rounding  # The smaller errors may come from a coarse rounding.
    conditions = _conditions_if_region_stands_out(errors, positions, wrong)
    scales = wrong_scales(errors, wrong)
    if not (conditions or scales):
        return None
    region = positions.meeting(conditions)
    usable, clauses, findings, remarks = ~region, [], [], list[str]()
    if conditions:
        share = f"{count(wrong)} of those {count(region & errors.would_show_misreads)}"
        clauses.append(f"on dense data, only results that {all_of(conditions)} are grossly wrong ({share})")
    actual = errors.actual[wrong]
    if not unequal(actual, actual[:1]).any():
        clauses.append(f"each is {actual[0]:.9g}, as if it was never computed")
    elif np.ptp(ratios := actual / errors.expected[wrong]) == 0:
        clauses.append(f"each is {ratios[0]:.9g} times the right result")
    elif scales:
        description, remarks = f"the unit {scales.words}", scales.examples
        clauses.append(description)
        findings.append(Finding(keys=(), names=(scales.name,), descriptions=(description,), is_sure=True))
    else:
        remarks.append("not settled: no misread that was tried gives those results")
        on_lengths = {each.words for each in positions.on_lengths(wrong, errors.is_rightly_read)}
        if all(condition.words in on_lengths for condition in conditions):
            # A total with too few bits also fails from some length on, so the fit may yet explain these.
            usable = np.ones_like(wrong)
    return Location(usable, tuple(findings), tuple(remarks), text=": ".join(clauses))


def _conditions_if_region_stands_out(errors: Errors, positions: Positions, wrong: Array) -> list[Kind]:
    """Return conditions on position and shape that all the `wrong` results meet, if that region stands out.

    It does if even easy sums fail there, whose elements have few bits and similar sizes, and if its errors
    are far larger than those outside it. Otherwise the list is empty. The region is contrasted only with
    results that have many nonzero products, since one with few can be right although the unit misreads.
    """
    conditions = positions.separating_conditions(wrong, errors.is_rightly_read)
    region, relative_errors = positions.meeting(conditions), errors.error / errors.tolerance
    # Each case has its own kind of data, so a fault of arithmetic can seem to keep to a region too.
    # But it spares the easy results there.
    easy = errors.has_easy_arithmetic & region
    if not conditions or count(easy & errors.is_beyond_rounding) <= _LEAST_SHARE_OF_EASY_WRONG * count(easy):
        return []
    large_error_outside = np.quantile(relative_errors[errors.would_show_misreads & ~region], 0.9)
    typical_error = np.median(relative_errors[wrong])
    return conditions if typical_error >= _LEAST_CONTRAST * large_error_outside else []
