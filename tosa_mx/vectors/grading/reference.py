"""Diagnoses a unit whose expected results come from the user's own reference.

A diagnosis says how a unit differs from a design. So a design is first fitted to the reference, and the
unit is diagnosed against it, but only on the cases where that design gives every bit of the reference.
"""

from collections.abc import Mapping

from tosa_mx.designs import Conversion, Design, accumulators_of
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing import locate
from tosa_mx.diagnosis.casts import Diagnosis, symptoms
from tosa_mx.numerics import unequal_elements
from tosa_mx.vectors.grading.fitting import Fitter
from tosa_mx.vectors.grading.grade import Results
from tosa_mx.vectors.suite import result_of

_NOT_NAMED = "the difference is not named, since no design was found that gives the reference's bits here"


def diagnose_against_reference(
    design: Design, conversion: Conversion | DotProduct, cases: Mapping[str, Results]
) -> list[Diagnosis]:
    """Return a diagnosis for each of the named cases. It means nothing for a case that is exact."""
    of_reference = {
        name: Results(operands, result_of(design, conversion, operands), reference)
        for name, (operands, reference, _) in cases.items()
    }
    fitter = Fitter(design, keeps_fits=True)
    fitter.diagnose(conversion, of_reference)
    fitted, _ = fitter.fitted_design()

    modelled = {name: result_of(fitted, conversion, case.operands) for name, case in cases.items()}
    described = {
        name: case._replace(expected=modelled[name])
        for name, case in cases.items()
        if not unequal_elements(modelled[name], case.expected).any()
    }
    found = Fitter(fitted, keeps_fits=False).diagnose(conversion, described) if described else []
    named = {name: each for name, each in zip(described, found, strict=True) if each}

    shared: tuple[str, ...] = ()
    if isinstance(conversion, Conversion):
        shared = tuple(symptoms(conversion, [case.of_cast() for case in cases.values()]))
    unnamed = Diagnosis(_NOT_NAMED, remarks=shared, symptoms=shared)
    if isinstance(conversion, DotProduct) and len(described) < len(cases):
        # Where a unit reads the wrong operands can be found whatever the reference's arithmetic is.
        dots = [case.of_dot_product(conversion) for case in cases.values()]
        located = locate(conversion, accumulators_of(fitted).of(conversion), dots)
        if located.text:
            unnamed = _reworded(located.added_to(None), len(cases), len(cases))
            named = named if located.usable.all() else {}
    return [
        _reworded(named[name], len(described), len(cases)) if name in named else unnamed for name in cases
    ]


def _reworded(diagnosis: Diagnosis, described: int, total: int) -> Diagnosis:
    """Say what the unit was compared with. Faults explain every result, so they need every case."""
    scope = "against the reference"
    if described < total:
        scope += f", in the {described} of {total} cases where a design describes it"
        diagnosis = diagnosis._replace(faults=())
    summary = diagnosis.summary and f"{scope}: {diagnosis.summary}"
    return diagnosis._replace(text=f"{scope}: {diagnosis.text}", summary=summary)
