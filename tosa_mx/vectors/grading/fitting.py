"""Hands results to the diagnosis, and keeps its fits so that one design can be made from them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tosa_mx.designs import Conversion, Design, accumulators_of, choices_of
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis import Fit, fitted_design
from tosa_mx.diagnosis.casts import Diagnosis, examine
from tosa_mx.diagnosis.dot_products import examine as examine_dot_product
from tosa_mx.vectors.grading.grade import Results


class Fitter:
    """Fits one unit, a conversion at a time. With `keeps_fits`, `fitted_design` may be called afterwards."""

    def __init__(self, design: Design, keeps_fits: bool) -> None:
        self._design, self._keeps_fits = design, keeps_fits
        self._earlier: dict[Conversion | DotProduct, Any] = {}  # the fitted choices, which are tried first
        self._fits: list[Fit[Any, Any]] = []

    def diagnose(
        self, conversion: Conversion | DotProduct, cases: Mapping[str, Results]
    ) -> Sequence[Diagnosis | None]:
        """Return a diagnosis for each of the named cases. It means nothing for a case that is exact."""
        fit = self._fit(conversion, cases)
        self._earlier[conversion] = fit.choices
        if self._keeps_fits:
            self._fits.append(fit)
        return fit.diagnoses

    def _fit(self, conversion: Conversion | DotProduct, cases: Mapping[str, Results]) -> Fit[Any, Any]:
        if isinstance(conversion, DotProduct):
            dots = [case.of_dot_product(conversion) for case in cases.values()]
            units = [unit for other, unit in self._earlier.items() if isinstance(other, DotProduct)]
            return examine_dot_product(conversion, accumulators_of(self._design).of(conversion), dots, units)
        declared = choices_of(self._design, conversion)
        earlier = dict.fromkeys(
            choices
            for other, choices in reversed(self._earlier.items())
            if isinstance(other, Conversion) and other.kind is conversion.kind
            if choices_of(self._design, other) == declared
        )
        evidence = [case.of_cast() for case in cases.values()]
        return examine(conversion, declared, evidence, list(earlier), list(cases))

    def fitted_design(self, remarks: Sequence[str] = ()) -> tuple[Design, list[str]]:
        """Return the design that best fits all the results so far, and remarks on what it leaves open."""
        return fitted_design(self._design, self._fits, remarks)
