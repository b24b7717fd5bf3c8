"""Hands results to the diagnosis, and keeps its fits so that one design can be made from them."""

from collections.abc import Mapping, Sequence

from tosa_mx.designs import Conversion, Design, accumulators_of, choices_of
from tosa_mx.designs.accumulator import DotOperands, DotProduct
from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts import Diagnosis, Evidence, Examination, examine, fitted_design
from tosa_mx.diagnosis.dot_products import DotEvidence, DotFit, fitted_accumulators
from tosa_mx.diagnosis.dot_products import examine as examine_dot_product
from tosa_mx.vectors.grading.grade import Results


class Fitter:
    """Fits one unit, a conversion at a time. With `keeps_fits`, `fitted_design` may be called afterwards."""

    def __init__(self, design: Design, keeps_fits: bool) -> None:
        self._design, self._keeps_fits = design, keeps_fits
        self._cast_fits: dict[Conversion, Choices] = {}
        self._examinations: list[Examination] = []
        self._dot_fits: list[DotFit] = []
        self._dot_remarks: dict[str, list[str]] = {}  # each with the dot products that it is about

    def diagnose(
        self, conversion: Conversion | DotProduct, cases: Mapping[str, Results], all_exact: bool
    ) -> Sequence[Diagnosis | None]:
        """Return a diagnosis for each of the named cases. It means nothing for a case that is exact."""
        if all_exact and not self._keeps_fits:
            return [None] * len(cases)
        if isinstance(conversion, DotProduct):
            dots = [DotEvidence(DotOperands(*operands), *results) for operands, *results in cases.values()]
            unit = accumulators_of(self._design).of(conversion)
            fit = examine_dot_product(conversion, unit, dots, [each.unit for each in self._dot_fits])
            self._dot_fits.append(DotFit(conversion, dots, fit.choices))
            for remark in fit.remarks:
                self._dot_remarks.setdefault(remark, []).append(conversion.name)
            return fit.diagnoses
        declared = choices_of(self._design, conversion)
        earlier = dict.fromkeys(
            choices
            for other, choices in reversed(self._cast_fits.items())
            if other.kind is conversion.kind and choices_of(self._design, other) == declared
        )
        evidence = [Evidence(operands[0], expected, actual) for operands, expected, actual in cases.values()]
        examination = examine(conversion, declared, evidence, list(earlier), list(cases))
        self._cast_fits[conversion] = examination.choices
        if self._keeps_fits:
            self._examinations.append(examination)
        return examination.diagnoses

    def fitted_design(self) -> tuple[Design, list[str]]:
        """Return the design that best fits all the results so far, and remarks on what it leaves open."""
        design, remarks = fitted_design(self._design, self._examinations)
        for remark, (first, *others) in self._dot_remarks.items():
            remarks.append(f"{first} and {len(others)} more: {remark}" if others else f"{first}: {remark}")
        declared = accumulators_of(self._design)
        if (fitted := fitted_accumulators(declared, self._dot_fits)) != declared:
            design = Design(design.as_dict() | {"accumulator": fitted.table()})
        return design, remarks
