"""Grades a unit, a conversion at a time, and records what the sign-off rests on."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tosa_mx import __version__
from tosa_mx.designs import Conversion, Design, accumulators_of, choices_of, relevant_part, unused_choices
from tosa_mx.designs.accumulator import DotOperands, DotProduct
from tosa_mx.diagnosis.casts import Diagnosis, gathered
from tosa_mx.spec import specification_commit
from tosa_mx.support.diagnostics import plural
from tosa_mx.vectors.grading.coverage import coverage_of
from tosa_mx.vectors.grading.dot_coverage import dot_coverage_of
from tosa_mx.vectors.grading.fitting import Fitter
from tosa_mx.vectors.grading.grade import Grade, NoResultError, Results
from tosa_mx.vectors.grading.judges import judge, with_undecided_excused
from tosa_mx.vectors.grading.reference import diagnose_against_reference
from tosa_mx.vectors.suite import ManifestEntry, result_of


def by_conversion(entries: Sequence[ManifestEntry]) -> list[list[ManifestEntry]]:
    groups: dict[str, list[ManifestEntry]] = {}
    for entry in entries:
        groups.setdefault(entry.group, []).append(entry)
    return list(groups.values())


class Verifier:
    """Grades one unit against a design, or against a reference, which `reference` then names.

    `fitted_design` may be called only if `fits` is set, and `record` only if `covers` is. Each costs time.
    """

    def __init__(
        self, design: Design, fits: bool = False, covers: bool = False, reference: str | None = None
    ) -> None:
        self._design, self._fits, self._covers, self.reference = design, fits, covers, reference
        self._fitter = Fitter(design, fits)
        # With a reference, grading needs no fit of the unit, so that waits until it is asked for.
        self._not_yet_fitted: list[tuple[Conversion | DotProduct, dict[str, Results]]] = []
        self._coverage: dict[str, dict[str, object]] = {}
        # A dot product's bins take longer to count than its grading does, so they wait for `record`.
        self._not_yet_counted: list[tuple[DotProduct, list[DotOperands]]] = []
        self.has_results = False  # whether there is anything to fit a design to
        self._without_results = 0

    def grades(
        self, entries: Sequence[ManifestEntry], results_of: Callable[[ManifestEntry], Results]
    ) -> list[Grade]:
        """Grade the cases of one conversion. `results_of` raises `NoResultError` if a case has none."""
        grades: dict[str, Grade] = {}
        cases: dict[str, Results] = {}
        for entry in entries:
            try:
                cases[entry.name] = results = results_of(entry)
                grades[entry.name] = judge(entry, results, None if self.reference else self._design)
            except NoResultError as error:
                grades[entry.name] = Grade(entry, False, False, str(error))
                self._without_results += 1
        grades = {grade.entry.name: grade for grade in with_undecided_excused(grades.values())}
        if cases and entries[0].form:
            self.has_results = True
            self._diagnose(entries[0].form.conversion, cases, grades)
            if self._covers:
                self._add_coverage(entries[0].form.conversion, list(cases.values()), grades.values())
        return list(grades.values())

    def fitted_design(self) -> tuple[Design, list[str]]:
        """Return the design that best fits the unit's results so far, and remarks on what it leaves open."""
        while self._not_yet_fitted:  # a reference's results play no part in the unit's design
            conversion, cases = self._not_yet_fitted.pop(0)
            for name, case in cases.items():
                cases[name] = case._replace(expected=result_of(self._design, conversion, case.operands))
            self._fitter.diagnose(conversion, cases)
        count = self._without_results
        remark = f"{count} {plural('case', count)} had no usable result, and played no part."
        return self._fitter.fitted_design([remark] if count else [])

    def design_notes(self, suite: Sequence[ManifestEntry]) -> list[str]:
        """Return a sentence for each of the design's choices that has no effect on the suite."""
        return list(unused_choices(self._design, (entry.form.conversion for entry in suite if entry.form)))

    def record(self, seed: int, suite: Sequence[ManifestEntry]) -> dict[str, object]:
        """Return the part of the JSON report that identifies the suite and says what was covered."""
        while self._not_yet_counted:
            product, operands = self._not_yet_counted.pop()
            self._coverage[product.name] |= dot_coverage_of(product, operands)
        lines = sorted(f"{entry.name} {entry.digest}\n" for entry in suite)
        # A conversion that was never judged is listed too, so that its absence shows.
        unjudged = {entry.group: {"cases": 0, "elements": 0} for entry in suite if entry.form}
        return {
            "version": __version__,
            "specification_commit": specification_commit(),
            "seed": seed,
            "design": relevant_part(self._design, (entry.form.conversion for entry in suite if entry.form)),
            "design_notes": self.design_notes(suite),
            "reference": self.reference,
            "suite_digest": hashlib.sha256("".join(lines).encode()).hexdigest(),
            "suite_cases": len(suite),
            "coverage": unjudged | self._coverage,
        }

    def _diagnose(
        self, conversion: Conversion | DotProduct, cases: dict[str, Results], grades: dict[str, Grade]
    ) -> None:
        """Add a diagnosis to each grade that is not exact."""
        all_exact = all(grades[name].exact for name in cases)
        diagnoses: Sequence[Diagnosis | None] = []
        if self.reference:
            self._not_yet_fitted += [(conversion, cases)] if self._fits else []
            diagnoses = [] if all_exact else diagnose_against_reference(self._design, conversion, cases)
        elif self._fits or not all_exact:
            diagnoses = self._fitter.diagnose(conversion, cases)
        for name, diagnosis in zip(cases, diagnoses, strict=False):
            if not grades[name].exact:
                grades[name] = replace(grades[name], diagnosis=diagnosis)

    def _add_coverage(
        self, conversion: Conversion | DotProduct, cases: Sequence[Results], grades: Iterable[Grade]
    ) -> None:
        elements = sum(case.actual.data.size for case in cases)
        coverage = self._coverage[conversion.name] = dict[str, object](cases=len(cases), elements=elements)
        if isinstance(conversion, Conversion):
            choices = choices_of(self._design, conversion)
            operand, expected, _ = gathered([case.of_cast() for case in cases], conversion.lanes)
            coverage["left_open"] = [] if self.reference else sorted(choices.open)
            coverage |= coverage_of(conversion, choices, operand, expected)
            return
        self._not_yet_counted.append(
            (conversion, [case.of_dot_product(conversion).operands for case in cases])
        )
        if not self.reference and accumulators_of(self._design).is_open(conversion):
            coverage["left_open"] = ["sum"]
            coverage["undecided"] = [grade.entry.name for grade in grades if grade.is_undecided]
