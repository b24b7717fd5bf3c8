"""Diagnoses one dot product: it checks the testbench, learns an accumulator, and words what is found.

Findings rest on the results that the fit gives bit for bit: all of them, or all but a kind that can be named.
"""

from collections.abc import Sequence

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import EXACT, Accumulator, DotProduct
from tosa_mx.diagnosis.addressing import locate, unequal
from tosa_mx.diagnosis.bench_mistakes import BenchMistake, misplaced_output, stuck_output
from tosa_mx.diagnosis.dot_products.account import Account
from tosa_mx.diagnosis.dot_products.learning import learn
from tosa_mx.diagnosis.dot_products.sample import DotEvidence, DotSample
from tosa_mx.diagnosis.dot_products.symptoms import symptoms_of
from tosa_mx.diagnosis.evidence import Evidence
from tosa_mx.diagnosis.fits import Diagnosis, Finding, Fit
from tosa_mx.numerics import Array, Tensor, decode


@np.errstate(all="ignore")
def examine(
    product: DotProduct,
    declared: Accumulator,
    cases: Sequence[DotEvidence],
    earlier: Sequence[Accumulator] = (),
    labels: Sequence[str] = (),
) -> Fit[Accumulator, DotSample]:
    """Fit an accumulator to the results of one dot product, and diagnose each case that is not exact.

    `earlier` holds the fits of the same unit's other dot products. `labels` is unused, and is here so that
    casts and dot products are examined by the same call.
    """
    sample = DotSample.of(product, cases)
    expected = np.concatenate([decode(case.expected.data, product.result).reshape(-1) for case in cases])
    if not (mismatched := unequal(expected, sample.actual)).any():
        return Fit(sample, declared, 0, (), [None] * len(cases))
    unit, findings, unexplained = declared, list[Finding](), count(mismatched)
    if mistake := _bench_mistake(product, cases):
        diagnosis = Diagnosis(f"found {mistake.description}")
    else:
        located, found = locate(product, declared, cases), None
        if (mismatched & located.usable).any():
            known = list(dict.fromkeys([declared, *reversed(earlier)]))
            account = _account(sample, cases, located.usable, known)
            unit, findings, found = account.unit, account.findings, account.diagnosis
            unexplained = account.unexplained + count(~located.usable)
        diagnosis = located.added_to(found)
    remarks = (diagnosis.text, *diagnosis.symptoms) if unexplained else diagnosis.symptoms
    diagnoses = [diagnosis if mismatches else None for mismatches in np.bincount(sample.cases, mismatched)]
    return Fit(sample, unit, unexplained, remarks, diagnoses, findings)


def _bench_mistake(product: DotProduct, cases: Sequence[DotEvidence]) -> BenchMistake | None:
    """Return the mistake if the output is stuck, late, early or transposed."""

    def transposed_back(case: Evidence) -> Evidence:
        return case._replace(expected=Tensor(case.expected.element, case.expected.data.swapaxes(-1, -2)))

    conversion, outputs = (
        product.result_cast,
        [Evidence(each.expected, each.expected, each.actual) for each in cases],
    )
    transposed = BenchMistake("transposed", "an output in which the results are transposed", transposed_back)
    return stuck_output(conversion, outputs, "result") or misplaced_output(
        conversion, outputs, "result", [transposed]
    )


def _account(
    sample: DotSample, cases: Sequence[DotEvidence], usable: Array, known: Sequence[Accumulator]
) -> Account:
    """Learn the unit from the usable results.

    If a fault spoils one kind of result, it may have misled the search, so the rest are fitted again.
    """
    results, declared = sample.where(usable), known[0]
    learnt = learn(results, known)
    if results.fits(learnt.unit):
        return Account(results, declared, learnt)
    if learnt.unit.sum == "aligned" and learnt.unit.presum == learnt.unit.group > 1:
        # A window over exact groups may only mimic a faulty adder, whose fault shows better without it.
        plain = EXACT.changed({"sum": "blocks", "group": learnt.unit.group})
        symptoms = symptoms_of(sample.product, plain, cases, sample.predicted(plain), usable)
        if symptoms.words and count(symptoms.confined) <= 2 * count(results.wrong(plain)):
            symptoms = symptoms._replace(confined=symptoms.confined[usable])
            return Account(results, declared, learnt._replace(unit=plain), symptoms)
    symptoms = symptoms_of(sample.product, learnt.unit, cases, sample.predicted(learnt.unit), usable)
    if symptoms.words and (rest := usable & ~symptoms.confined).any():
        revised = learn(sample.where(rest), [declared, learnt.unit], is_revision=True)
        wrong, revised_wrong = sample.wrong(learnt.unit), sample.wrong(revised.unit)
        if count(revised_wrong & rest) < count(wrong & rest) or count(revised_wrong) < 2 * count(wrong):
            learnt = revised
    return Account(results, declared, learnt, symptoms._replace(confined=symptoms.confined[usable]))
