"""Finds the addressing faults of one dot product, and words them: first where, and then what."""

from collections.abc import Sequence

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import Accumulator, DotProduct, all_results
from tosa_mx.diagnosis.addressing.blocks import DOUBLED
from tosa_mx.diagnosis.addressing.cases import DotEvidence
from tosa_mx.diagnosis.addressing.errors import FEWEST_WRONG, Errors
from tosa_mx.diagnosis.addressing.lanes import LANES_LEFT_OUT
from tosa_mx.diagnosis.addressing.location import Location
from tosa_mx.diagnosis.addressing.matrices import unequal
from tosa_mx.diagnosis.addressing.misreads import Misread
from tosa_mx.diagnosis.addressing.positions import Positions, all_of
from tosa_mx.diagnosis.addressing.recognition import AddressingFault, recognise
from tosa_mx.diagnosis.addressing.unrecognised import describe_unrecognised, total_never_cleared
from tosa_mx.diagnosis.fits import Finding
from tosa_mx.numerics import Array

_STATED_BY_DESIGNS = (LANES_LEFT_OUT, DOUBLED)
_LEAST_USABLE_SHARE = 0.1  # A smaller share of the results is too odd a sample for a fit of the arithmetic.
_MOST_FAULTS = 3
_MOST_UNEXPLAINED_SHARE = 0.05  # of the largest errors, which the recognised faults may leave


@np.errstate(all="ignore")
def locate(product: DotProduct, declared: Accumulator, cases: Sequence[DotEvidence]) -> Location:
    """Return where a unit's results are wrong by far more than rounding, and what it read for them.

    `declared` is the design's accumulator. The location also marks the results that these faults do not
    touch, to which the unit's arithmetic can be fitted. If there is no such fault, it marks them all.

    A total that is carried over from the previous result is looked for first, and then the listed misreads.
    If those leave many of the largest errors, the report may only say which rows, columns or shapes fail.
    """
    errors = Errors(product, cases)
    wrong = errors.is_beyond_rounding & errors.would_show_misreads
    no_fault = Location(usable=np.ones_like(wrong))
    if count(wrong) < FEWEST_WRONG:
        return no_fault
    if uncleared := total_never_cleared(errors, wrong):
        return uncleared
    positions = Positions(cases)
    faults = _recognised_faults(product, errors, positions, wrong)
    far_off = unexplained = wrong & errors.is_far_beyond_rounding
    for fault in faults:
        unexplained = unexplained & ~fault.region
    if not faults:
        return describe_unrecognised(errors, positions, wrong) or no_fault
    if count(unexplained) > _MOST_UNEXPLAINED_SHARE * count(far_off):
        # A misread that holds only in part may be a special case of some other fault. So a general
        # description wins if it names a fault of its own, or if the misreads leave most of the wrong results.
        general = describe_unrecognised(errors, positions, wrong)
        if general and (general.findings or 2 * count(unexplained) > count(wrong)):
            return general
    # A design has keys for a few misreads, if no condition confines them to some rows, columns or shapes. The
    # fit of the arithmetic will name those.
    if all(not fault.conditions and fault.misreads[0].name in _STATED_BY_DESIGNS for fault in faults):
        return no_fault
    is_complete = len(faults) == 1 and any(
        _gives_every_result(product, declared, errors, faults[0].region, misread)
        for misread in faults[0].misreads
    )
    return _with_other_errors(_location_of(faults, errors, is_complete), positions, errors, unexplained)


def _recognised_faults(
    product: DotProduct, errors: Errors, positions: Positions, wrong: Array
) -> list[AddressingFault]:
    """Return up to a few faults that explain the results marked `wrong`, each with the region that it spoils.

    Each fault is sought among the wrong results that lie outside the regions of those before it.
    """
    faults = list[AddressingFault]()
    while len(faults) < _MOST_FAULTS and count(wrong) >= FEWEST_WRONG:
        if (fault := recognise(product, errors, positions, wrong)) is None:
            break
        faults.append(fault)
        wrong = wrong & ~fault.region
    return faults


def _location_of(faults: Sequence[AddressingFault], errors: Errors, is_complete: bool) -> Location:
    """Return the findings, text and remarks that report these faults, and the results left for a fit.

    A fault is a region of results, with the misreads that explain it equally well, the likeliest first.
    `is_complete` says that the design gives every bit once the misread is allowed for. No result is then
    left for a fit of the arithmetic, and nor is any if the faults touch nearly all of them.
    """
    findings, sentences, remarks = [], [], []
    for fault in faults:
        descriptions = {misread.name: f"the unit {misread.words}" for misread in fault.misreads}
        names, words = tuple(descriptions), tuple(descriptions.values())
        findings.append(Finding(keys=(), names=names, descriptions=words, is_sure=True))
        likeliest, *alternatives = dict.fromkeys(words)
        where = f"in the results that {all_of(fault.conditions)}, " if fault.conditions else ""
        sentences.append(where + likeliest)
        remarks += [f"not settled: the same results follow if {each}" for each in alternatives]
    if not is_complete:
        if unchecked := sum(count(fault.reads_unknown_data) for fault in faults):
            remarks.append(
                f"not checked: {unchecked} results, for which it would read outside an operand, or a NaN"
            )
        explained = count(np.any([fault.explained for fault in faults], axis=0))
        remarks.append(
            f"the misread gives {explained} wrong results to within rounding; fix it first, and verify again"
        )
    untouched = ~_touched_by(faults, errors)
    is_worth_fitting = not is_complete and untouched.mean() >= _LEAST_USABLE_SHARE
    usable = untouched & is_worth_fitting
    return Location(
        usable, tuple(findings), tuple(remarks), text="; ".join(sentences), is_complete=is_complete
    )


def _touched_by(faults: Sequence[AddressingFault], errors: Errors) -> Array:
    """Return a mask of the results that lie in a fault's region, and have a term that its misread changes."""
    touched = np.zeros(len(errors.actual), bool)
    for fault in faults:
        for misread in fault.misreads:
            changed = [matrices.changed_by(misread.read(matrices)) for matrices in errors.matrices]
            touched |= fault.region & np.concatenate(changed)
    return touched


def _with_other_errors(
    location: Location, positions: Positions, errors: Errors, unexplained: Array
) -> Location:
    """Return the location with a remark on the large errors that its faults leave, which `unexplained` marks.

    If those keep to some rows, columns or shapes, no result there stays usable for a fit of the arithmetic.
    """
    if count(unexplained) < FEWEST_WRONG:
        return location
    conditions = positions.separating_conditions(unexplained, errors.would_show_misreads & ~unexplained)
    where = f", all of which {all_of(conditions)}" if conditions else ""
    remark = f"not settled: that leaves {count(unexplained)} grossly wrong results{where}"
    usable = location.usable & ~positions.meeting(conditions) if conditions else location.usable
    return location._replace(usable=usable, remarks=(*location.remarks, remark))


def _gives_every_result(
    product: DotProduct, declared: Accumulator, errors: Errors, region: Array, misread: Misread
) -> bool:
    """Return whether one misread of the operands accounts for every bit of the unit's results.

    The results that `region` marks must be what the design's accumulator gives from the misread operands,
    and all the others must be exact.
    """
    if unequal(errors.actual[~region], errors.expected[~region]).any():
        return False
    for part in errors.by_case(region):
        values = all_results(declared, product, misread.read(part.matrices).encoded_like(part.operands))
        if unequal(values[part.results], errors.actual[part.joined_indices]).any():
            return False
    return True
