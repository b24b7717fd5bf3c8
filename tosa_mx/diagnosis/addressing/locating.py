"""Finds the addressing faults of one dot product, and words them: first where, and then what."""

from collections.abc import Sequence

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import Accumulator, DotProduct, all_results
from tosa_mx.diagnosis.addressing.blocks import DOUBLED
from tosa_mx.diagnosis.addressing.cases import Case, unequal
from tosa_mx.diagnosis.addressing.errors import Errors
from tosa_mx.diagnosis.addressing.lanes import LANES_LEFT_OUT
from tosa_mx.diagnosis.addressing.location import Location
from tosa_mx.diagnosis.addressing.misreads import Misread
from tosa_mx.diagnosis.addressing.positions import Positions, all_of
from tosa_mx.diagnosis.addressing.recognition import FEWEST_WRONG, Recognised, recognise
from tosa_mx.diagnosis.addressing.unrecognised import by_position_alone, never_cleared
from tosa_mx.diagnosis.fits import Finding
from tosa_mx.numerics import Array

_OF_DESIGNS = (LANES_LEFT_OUT, DOUBLED)  # A design can state these, so they are left to the fit.
_LEAST_USABLE = 0.1  # A smaller share of the results is too odd a sample for a fit of the arithmetic.
_MOST_FAULTS = 3
_MOST_UNEXPLAINED = 0.05  # the share of severe errors that the recognised faults may leave


def locate(product: DotProduct, declared: Accumulator, cases: Sequence[Case]) -> Location:
    """Say which results are grossly wrong by position, and what the unit read for them."""
    with np.errstate(all="ignore"):
        errors = Errors(product, cases)
        wrong = errors.is_gross & errors.is_dense
        nothing = Location(np.ones_like(wrong))
        if count(wrong) < FEWEST_WRONG:
            return nothing
        if uncleared := never_cleared(errors, wrong):
            return uncleared
        positions = Positions(cases)
        faults = _recognised_faults(product, errors, positions, wrong)
        left = wrong & errors.is_severe & ~np.any([~wrong, *(fault.region for fault in faults)], axis=0)
        is_partial = not faults or count(left) > _MOST_UNEXPLAINED * count(wrong & errors.is_severe)
        # A hypothesis that holds only in part may be a special case of some other fault.
        general = by_position_alone(errors, positions, wrong) if is_partial else None
        if general and (general.findings or not faults or 2 * count(left) > count(wrong)):
            return general
        if all(not each.conditions and each.misreads[0].name in _OF_DESIGNS for each in faults):
            return nothing
        location = _of_faults(product, declared, cases, errors, faults)
        return _with_other_errors(location, positions, errors, left)


def _recognised_faults(
    product: DotProduct, errors: Errors, positions: Positions, wrong: Array
) -> list[Recognised]:
    """Return a few faults, each of which explains wrong results outside the regions of those before it."""
    faults = list[Recognised]()
    while len(faults) < _MOST_FAULTS and count(wrong) >= FEWEST_WRONG:
        if (fault := recognise(product, errors, positions, wrong)) is None:
            break
        faults.append(fault)
        wrong = wrong & ~fault.region
    return faults


def _with_other_errors(location: Location, positions: Positions, errors: Errors, left: Array) -> Location:
    """Add a remark on the gross errors that the recognised faults leave, and keep the fit away from them."""
    if count(left) < FEWEST_WRONG:
        return location
    conditions = positions.region(left, errors.is_dense & ~left)
    where = f", all of which {all_of(conditions)}" if conditions else ""
    remark = f"not settled: that leaves {count(left)} grossly wrong results{where}"
    usable = location.usable & ~positions.meeting(conditions) if conditions else location.usable
    return location._replace(usable=usable, remarks=(*location.remarks, remark))


def _of_faults(
    product: DotProduct,
    declared: Accumulator,
    cases: Sequence[Case],
    errors: Errors,
    faults: list[Recognised],
) -> Location:
    findings, sentences, remarks = [], [], []
    touched = np.zeros(len(errors.actual), bool)
    for fault in faults:
        words = {misread.name: f"the unit {misread.words}" for misread in fault.misreads}
        findings.append(Finding((), tuple(words), tuple(words.values()), True))
        first, *others = dict.fromkeys(words.values())
        sentences.append(
            f"in the results that {all_of(fault.conditions)}, {first}" if fault.conditions else first
        )
        remarks += [f"not settled: the same results follow if {other}" for other in others]
        for misread in fault.misreads:
            changed = [each.changed_by(misread.read(each)) for each in errors.matrices]
            touched |= fault.region & np.concatenate(changed)
    text = "; ".join(sentences)
    is_complete = len(faults) == 1 and any(
        _gives_every_result(product, declared, cases, errors, faults[0].region, misread)
        for misread in faults[0].misreads
    )
    if not is_complete:
        if unknown := sum(count(fault.unknown) for fault in faults):
            remarks.append(
                f"not checked: {unknown} results, for which it would read outside an operand, or a NaN"
            )
        explained = count(np.any([fault.explained for fault in faults], axis=0))
        remarks.append(
            f"the misread gives {explained} wrong results to within rounding; fix it first, and verify again"
        )
    is_worth_fitting = not is_complete and (~touched).mean() >= _LEAST_USABLE
    usable = ~touched & is_worth_fitting
    return Location(usable, tuple(findings), tuple(remarks), text, is_complete)


def _gives_every_result(
    product: DotProduct,
    unit: Accumulator,
    cases: Sequence[Case],
    errors: Errors,
    region: Array,
    misread: Misread,
) -> bool:
    """Return whether the accumulator gives the unit's bits, when it misreads so throughout the region."""
    if unequal(errors.actual[~region], errors.expected[~region]).any():
        return False
    for case, matrices, start, end in zip(
        cases, errors.matrices, errors.starts, errors.starts[1:], strict=False
    ):
        if (inside := region[start:end]).any():
            read = misread.read(matrices)
            values = all_results(unit, product, read.stored_as(case.operands))
            if unequal(values[inside], errors.actual[start:end][inside]).any():
                return False
    return True
