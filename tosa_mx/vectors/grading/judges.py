"""Judges one case: whether its results are exact, whether they conform, and where they first fail."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tosa_mx.designs import Conversion, Design, accumulators_of, choices_of, violations
from tosa_mx.designs.accumulator import EXACT
from tosa_mx.designs.converter import TOSA, deviations
from tosa_mx.diagnosis.casts import first_failure
from tosa_mx.numerics import unequal_elements
from tosa_mx.support.diagnostics import plural
from tosa_mx.vectors.dot_stimulus import is_shape_case
from tosa_mx.vectors.grading.dot_errors import DotErrors
from tosa_mx.vectors.grading.dot_failures import dot_failure
from tosa_mx.vectors.grading.grade import Grade, Results
from tosa_mx.vectors.suite import DotForm, ManifestEntry


def judge(entry: ManifestEntry, results: Results, design: Design | None) -> Grade:
    """Return the grade of a case. The design is None if the expected result is a reference's."""
    assert entry.form is not None
    if isinstance(entry.form, DotForm):
        return _judge_dot_product(entry, entry.form, results, design)
    return _judge_cast(entry, entry.form.conversion, results, design)


def _judge_cast(entry: ManifestEntry, cast: Conversion, results: Results, design: Design | None) -> Grade:
    evidence = results.of_cast()
    choices = choices_of(design, cast) if design else TOSA  # TOSA's choices leave no result open
    wrong = deviations(choices, cast, *evidence)
    if design and choices == TOSA and not wrong.any():
        return Grade(entry, True, True)
    forbidden = violations(cast, evidence.operand, evidence.actual)
    if not wrong.any():
        return Grade(entry, True, not forbidden.any())
    differing, beyond = (mask.any(axis=1).sum() for mask in (wrong, forbidden))
    reason = f"{differing} of {len(wrong)} {cast.row_noun}s differ, {beyond} beyond the tolerance"
    return Grade(entry, False, not beyond, reason, first_failure(cast, evidence, wrong, forbidden & wrong))


def _judge_dot_product(entry: ManifestEntry, form: DotForm, results: Results, design: Design | None) -> Grade:
    product = form.conversion
    accumulator = accumulators_of(design).of(product) if design else None
    wrong = unequal_elements(results.expected, results.actual).reshape(-1)
    is_open = design is not None and accumulators_of(design).is_open(product)
    if accumulator == EXACT and not wrong.any():
        return Grade(entry, True, True, sum_is_open=is_open)
    errors = DotErrors(form, results)
    forbidden, broken = errors.beyond_tolerance(), errors.broken_limits()
    conforms = not (forbidden.any() or broken)
    if not wrong.any():
        return Grade(entry, True, conforms, sum_is_open=is_open)

    reason = f"{wrong.sum()} of {len(wrong)} results differ, {forbidden.sum()} beyond the tolerance"
    if broken:
        reason += f"; the errors break the {plural('limit', len(broken))} on {' and '.join(broken)}"
    shown, is_undecided = wrong & forbidden, False
    if is_open and conforms:
        # The sums of a shape case need no rounding, so they must be exact under any design.
        shown = wrong if is_shape_case(entry.stimulus) else wrong & errors.beyond_any_order()
        if shown.any():
            reason += f"; the sum is left open, but rounding cannot explain {shown.sum()} of the errors"
        else:
            shown, is_undecided = wrong & errors.far_off(), True
            if not shown.any():
                return Grade(entry, True, True, sum_is_open=True)
            reason += (
                f'; {shown.sum()} are far off, and sum = "any" cannot tell that from rounding without shape '
                "cases of this length; state the accumulator in the design, which --save-design can find"
            )
    number = int(np.argmax(shown if shown.any() else wrong))
    failure = dot_failure(form, results, number, not forbidden[number])
    return Grade(entry, False, conforms, reason, failure, is_undecided=is_undecided)


def with_undecided_excused(grades: Collection[Grade]) -> list[Grade]:
    """Return one conversion's grades, after passing the undecided cases that its shape cases decide for.

    A sound unit with a narrow total can be far off on a long row, just as a faulty one is. So such a case
    gives no verdict, and the verdict is that of the shape cases, if some have rows at least half as long.
    """

    def length(grade: Grade) -> int:
        return grade.entry.form.length if isinstance(grade.entry.form, DotForm) else 0

    longest = max((length(grade) for grade in grades if is_shape_case(grade.entry.stimulus)), default=0)
    return [
        replace(grade, exact=True, reason=None, failure=None, sum_is_open=True)
        if grade.is_undecided and length(grade) <= 2 * longest
        else grade
        for grade in grades
    ]
