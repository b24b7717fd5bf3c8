"""Judges a unit's dot products, and keeps what it takes to fit a design to them."""

from collections.abc import Mapping
from dataclasses import replace

from tosa_mx.designs import Design, accumulators_of, differences
from tosa_mx.designs.accumulator import EXACT, Accumulator, DotProduct
from tosa_mx.diagnosis.casts import Diagnosis
from tosa_mx.diagnosis.dot_products import DotEvidence, DotFit, diagnose_dot, fitted_accumulators
from tosa_mx.support.diagnostics import plural
from tosa_mx.vectors.grading.dot_failures import dot_failure
from tosa_mx.vectors.grading.dot_tolerance import conformance
from tosa_mx.vectors.grading.grade import Grade
from tosa_mx.vectors.suite import ManifestEntry


class DotGrader:
    def __init__(self, design: Design) -> None:
        self._declared = accumulators_of(design)
        self._fits: list[DotFit] = []
        self._remarks: dict[str, list[str]] = {}  # each with the dot products that it is about

    def grades(self, product: DotProduct, cases: Mapping[ManifestEntry, DotEvidence]) -> list[Grade]:
        unit, evidence = self._declared.of(product), list(cases.values())
        grades = [_judge(entry, unit, case) for entry, case in cases.items()]
        if not all(grade.exact for grade in grades):
            found = diagnose_dot(product, unit, evidence, [fit.unit for fit in self._fits])
            diagnosis, unit = Diagnosis(found.text, found.faults, found.remarks, found.faults), found.unit
            grades = [
                grade if grade.exact else replace(grade, diagnosis=diagnosis, symptoms=found.remarks)
                for grade in grades
            ]
            for remark in (found.text, *found.remarks) if found.unexplained else found.remarks:
                self._remarks.setdefault(remark, []).append(product.name)
        self._fits.append(DotFit(product, evidence, unit))
        return grades

    def fitted(self, design: Design) -> tuple[Design, list[str]]:
        """The design with the accumulators that fit best, and remarks on what they leave open."""
        remarks = [f"{_some(names)}: {remark}" for remark, names in self._remarks.items()]
        accumulators = fitted_accumulators(self._declared, self._fits)
        if accumulators == self._declared:
            return design, remarks
        return Design(design.as_dict() | {"accumulator": accumulators.table()}), remarks


def _some(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"


def _judge(entry: ManifestEntry, unit: Accumulator, case: DotEvidence) -> Grade:
    assert entry.dot is not None
    product = entry.dot.product
    wrong = differences(product.result_cast, case.expected, case.actual).reshape(-1)
    if not wrong.any() and unit == EXACT:
        return Grade(entry, True, True)
    forbidden, broken = conformance(product, case.operands, case.actual, entry.dot.test_set)
    conforms = not (forbidden.any() or broken)
    if not wrong.any():
        return Grade(entry, True, conforms)
    reason = f"{wrong.sum()} of {len(wrong)} results differ, {forbidden.sum()} beyond the tolerance"
    if broken:
        reason += f"; the errors break the {plural('limit', len(broken))} on {' and '.join(broken)}"
    number = int((wrong & forbidden if (wrong & forbidden).any() else wrong).argmax())
    return Grade(entry, False, conforms, reason, dot_failure(case, number, not forbidden[number]))
