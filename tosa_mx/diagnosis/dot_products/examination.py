"""Diagnoses one dot product: it checks the testbench, learns an accumulator, and words what is found.

Findings rest on the results that the fit gives bit for bit: all of them, or all but a kind that can be named.
"""

from collections.abc import Sequence

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import Accumulator, DotProduct
from tosa_mx.diagnosis.addressing import DotEvidence, locate, unequal, values_in
from tosa_mx.diagnosis.bench_mistakes import BenchMistake, misplaced_output, stuck_output
from tosa_mx.diagnosis.dot_products.account import Account
from tosa_mx.diagnosis.dot_products.learning import learn
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.dot_products.symptoms import Symptoms, symptoms_of
from tosa_mx.diagnosis.evidence import Evidence
from tosa_mx.diagnosis.fits import Diagnosis, Finding, Fit
from tosa_mx.numerics import Array, Tensor


@np.errstate(all="ignore")
def examine(
    product: DotProduct,
    declared: Accumulator,
    cases: Sequence[DotEvidence],
    earlier: Sequence[Accumulator] = (),
) -> Fit[Accumulator, DotSample]:
    """Fit an accumulator to the results of one dot product, and diagnose each case that is not exact.

    Bench mistakes are looked for first, then operands that are read from the wrong place, and last the
    arithmetic. `declared` is the design's accumulator, and `earlier` holds the fits of the same unit's other
    dot products, which are tried as starts.
    """
    sample = DotSample.of(product, cases)
    mismatched = unequal(values_in(case.expected for case in cases), sample.actual)
    if not mismatched.any():
        return Fit(sample, declared, unexplained=0, remarks=(), diagnoses=[None] * len(cases))
    fit, findings, unexplained = declared, list[Finding](), count(mismatched)
    if mistake := _bench_mistake(product, cases):
        diagnosis = Diagnosis(f"found {mistake.description}")
    else:
        location, of_arithmetic = locate(product, declared, cases), None
        if (mismatched & location.usable).any():  # The usable results are those that no misread spoils.
            known = list(dict.fromkeys([declared, *reversed(earlier)]))
            account = _account_of_arithmetic(sample, cases, location.usable, known)
            fit, findings, of_arithmetic = account.fit, account.findings, account.diagnosis
            unexplained = account.unexplained + count(~location.usable)
        diagnosis = location.added_to(of_arithmetic)
    remarks = (diagnosis.text, *diagnosis.symptoms) if unexplained else diagnosis.symptoms
    mismatches_by_case = np.bincount(sample.cases, weights=mismatched)
    diagnoses = [diagnosis if mismatches else None for mismatches in mismatches_by_case]
    return Fit(sample, fit, unexplained, remarks, diagnoses, findings)


def _bench_mistake(product: DotProduct, cases: Sequence[DotEvidence]) -> BenchMistake | None:
    """Return the bench mistake if a dot product's output is stuck, late, early or transposed, or None."""
    # The checks were written for casts. So each case is passed as a cast to the result's type, with its
    # expected results standing in for the operand.
    as_cast = product.result_cast
    outputs = [Evidence(operand=case.expected, expected=case.expected, actual=case.actual) for case in cases]
    transposed = BenchMistake("transposed", "an output in which the results are transposed", _transposed)
    stuck = stuck_output(as_cast, outputs, noun="result")
    return stuck or misplaced_output(as_cast, outputs, noun="result", others=[transposed])


def _transposed(case: Evidence) -> Evidence:
    """Return the case with its expected results transposed, to match a bench that writes them by columns."""
    return case._replace(expected=Tensor(case.expected.element, case.expected.data.swapaxes(-1, -2)))


def _account_of_arithmetic(
    sample: DotSample, cases: Sequence[DotEvidence], usable: Array, known: Sequence[Accumulator]
) -> Account:
    """Fit an accumulator to the results that `usable` marks, and return the findings and their diagnosis.

    `known` has the design's accumulator, and then others to start from. If the unexplained results are all of
    one kind, their fault may have misled the search, so the fit is revised on the results of other kinds.
    """
    results, declared = sample.where(usable), known[0]
    learnt = learn(results, known)
    if results.fits(learnt.fit):
        no_symptoms = Symptoms(words="", confined=np.zeros(len(results), bool), remarks=())
        return Account(results, declared, learnt, no_symptoms)
    symptoms = symptoms_of(sample.product, learnt.fit, cases, sample.predicted(learnt.fit), usable)
    # If a kind holds all the unexplained results, `words` names it and `confined` marks all its results.
    if symptoms.words and (rest := usable & ~symptoms.confined).any():
        revised = learn(sample.where(rest), [declared, learnt.fit], is_revision=True)
        wrong, revised_wrong = sample.wrong(learnt.fit), sample.wrong(revised.fit)
        # The revision must explain more of the rest, or at least not be far worse on the whole.
        if count(revised_wrong & rest) < count(wrong & rest) or count(revised_wrong) < 2 * count(wrong):
            if revised.fit != learnt.fit:  # The symptoms must be those of the fit that is reported.
                symptoms = symptoms_of(
                    sample.product, revised.fit, cases, sample.predicted(revised.fit), usable
                )
            learnt = revised
    return Account(results, declared, learnt, symptoms._replace(confined=symptoms.confined[usable]))
