"""Judges a converter's casts, and keeps what it takes to fit a design to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tosa_mx.designs import Conversion, Design, choices_of, violations
from tosa_mx.designs.converter import TOSA, Choices, deviations
from tosa_mx.diagnosis.casts import Diagnosis, Evidence, Examination, examine, first_failure, fitted_design
from tosa_mx.vectors.grading.grade import Grade
from tosa_mx.vectors.suite import ManifestEntry


class CastGrader:
    def __init__(self, design: Design, fits: bool) -> None:
        self._design, self._fits = design, fits
        self._fitted: dict[Conversion, Choices] = {}
        self._examinations: list[Examination] = []

    def grades(self, conversion: Conversion, cases: Mapping[ManifestEntry, Evidence]) -> list[Grade]:
        choices = choices_of(self._design, conversion)
        grades = [_judge(conversion, choices, entry, case) for entry, case in cases.items()]
        if all(grade.exact for grade in grades) and not self._fits:
            return grades
        return [
            replace(grade, diagnosis=diagnosis, symptoms=diagnosis.symptoms) if diagnosis else grade
            for grade, diagnosis in zip(grades, self._diagnoses(conversion, choices, cases), strict=True)
        ]

    def fitted(self) -> tuple[Design, list[str]]:
        """The design with the choices that fit best, and remarks on what they leave open."""
        return fitted_design(self._design, self._examinations)

    def _diagnoses(
        self, conversion: Conversion, declared: Choices, evidence: Mapping[ManifestEntry, Evidence]
    ) -> Sequence[Diagnosis | None]:
        earlier = [
            choices
            for other, choices in reversed(self._fitted.items())
            if other.kind is conversion.kind and choices_of(self._design, other) == declared
        ]
        names = [entry.name for entry in evidence]
        examination = examine(
            conversion, declared, list(evidence.values()), list(dict.fromkeys(earlier)), names
        )
        self._fitted[conversion] = examination.choices
        if self._fits:
            self._examinations.append(examination)
        return examination.diagnoses


def _judge(conversion: Conversion, choices: Choices, entry: ManifestEntry, evidence: Evidence) -> Grade:
    wrong = deviations(choices, conversion, *evidence)
    if not wrong.any() and choices == TOSA:
        return Grade(entry, True, True)
    forbidden = violations(conversion, evidence.operand, evidence.actual)
    conforms = not forbidden.any()
    if not wrong.any():
        return Grade(entry, True, conforms)
    differing, beyond = (mask.any(axis=1).sum() for mask in (wrong, forbidden))
    reason = f"{differing} of {len(wrong)} {conversion.row_noun}s differ, {beyond} beyond the tolerance"
    return Grade(
        entry, False, conforms, reason, first_failure(conversion, evidence, wrong, forbidden & wrong)
    )
