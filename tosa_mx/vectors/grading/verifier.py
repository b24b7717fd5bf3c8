"""Judges an implementation's results against a suite."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tosa_mx.designs import Design
from tosa_mx.diagnosis.casts import Evidence
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.support.diagnostics import plural
from tosa_mx.vectors.grading.cast_grading import CastGrader
from tosa_mx.vectors.grading.dot_grading import DotGrader
from tosa_mx.vectors.grading.grade import CaseResult, Grade
from tosa_mx.vectors.grading.result_files import read_case, refusal_grade
from tosa_mx.vectors.grading.review import Review
from tosa_mx.vectors.suite import Layout, ManifestEntry


def by_conversion(entries: Sequence[ManifestEntry]) -> list[list[ManifestEntry]]:
    groups: dict[str, list[ManifestEntry]] = {}
    for entry in entries:
        groups.setdefault(entry.group, []).append(entry)
    return list(groups.values())


class Verifier:
    """Grades one implementation against a design, a conversion or a dot product at a time.

    With `fits`, it keeps the results, so that `fitted_design` can be asked for.
    """

    def __init__(self, design: Design, fits: bool = False, review: Review | None = None) -> None:
        self._casts, self._dots, self._review = CastGrader(design, fits), DotGrader(design), review
        self._with_results = self._without_results = 0

    @property
    def has_results(self) -> bool:
        """Whether there is anything to fit a design to."""
        return self._with_results > 0

    def verify(
        self, suite: Path, results: Path, layout: Layout, entries: Sequence[ManifestEntry]
    ) -> list[Grade]:
        """The entries are all of one conversion, or of one dot product, or all refusals."""
        if entries[0].is_refusal:
            return [refusal_grade(results / entry.name, entry) for entry in entries]
        return self.grades({entry: read_case(suite, results, layout, entry) for entry in entries})

    def grades(self, results: Mapping[ManifestEntry, CaseResult]) -> list[Grade]:
        """Of one conversion or dot product, in the order given."""
        first = next(iter(results))
        casts = {entry: case for entry, case in results.items() if isinstance(case, Evidence)}
        dots = {entry: case for entry, case in results.items() if isinstance(case, DotEvidence)}
        grades = [Grade(entry, False, False, why) for entry, why in results.items() if isinstance(why, str)]
        self._with_results += len(casts) + len(dots)
        self._without_results += len(grades)
        if casts and first.conversion:
            grades += self._casts.grades(first.conversion, casts)
            if self._review:
                self._review.add(first.conversion, list(casts.values()))
        if dots and first.dot:
            grades += self._dots.grades(first.dot.product, dots)
            if self._review:
                self._review.add_dot(first.dot.product, list(dots.values()))
        by_entry = {grade.entry: grade for grade in grades}
        return [by_entry[entry] for entry in results]

    def fitted_design(self) -> tuple[Design, list[str]]:
        """The design that best fits all the results so far, and remarks on what it leaves open."""
        design, remarks = self._casts.fitted()
        if count := self._without_results:
            remarks.append(f"{count} {plural('case', count)} had no usable result, and played no part.")
        design, of_dots = self._dots.fitted(design)
        return design, remarks + of_dots
