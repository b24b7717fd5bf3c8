"""Diagnoses one dot product: it checks the testbench, fits an accumulator, and words what is found.

Findings rest on the results that the fit gives bit for bit: all of them, or all but a kind that can be named.
"""

import json
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import KEYS, Accumulator, DotProduct
from tosa_mx.diagnosis.bench_mistakes import BenchMistake, misplaced_output, stuck_output
from tosa_mx.diagnosis.certainty import is_sure
from tosa_mx.diagnosis.dot_products.measurements import ADDING_KEYS, DotMeasurements
from tosa_mx.diagnosis.dot_products.phrases import phrase
from tosa_mx.diagnosis.dot_products.sample import DotEvidence, DotSample, unequal
from tosa_mx.diagnosis.dot_products.symptoms import kinds_of_result, shared_errors
from tosa_mx.diagnosis.evidence import Evidence
from tosa_mx.diagnosis.fits import Diagnosis, Finding, Fit
from tosa_mx.diagnosis.search import AsGoodAs, alternatives, best_fit, minimise, score
from tosa_mx.diagnosis.symptoms import confining_kinds, covered
from tosa_mx.numerics import Array, Tensor, decode

_FEWEST_EXPLAINED = 100  # Fewer results could fit by chance.
_NEGLIGIBLE = 0.001  # a share of unexplained results that need not be of a named kind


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
    with np.errstate(all="ignore"):
        if mistake := _bench_mistake(product, cases):
            unit, findings, diagnosis = declared, list[Finding](), Diagnosis(f"found {mistake.description}")
        else:
            measurements = DotMeasurements(sample, declared)
            unit = _fitted(measurements, list(dict.fromkeys(reversed(earlier))), mismatched)
            findings, diagnosis = _diagnosed(measurements, unit)
    unexplained = count(sample.wrong(unit))
    remarks = (diagnosis.text, *diagnosis.remarks) if unexplained else diagnosis.remarks
    diagnosis = diagnosis._replace(symptoms=diagnosis.remarks)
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


def _fitted(measurements: DotMeasurements, earlier: Sequence[Accumulator], mismatched: Array) -> Accumulator:
    """Return the best fit. If a fault in some lanes has no key, fit the results that avoid those lanes."""
    sample, declared, measures = measurements.sample, measurements.declared, measurements.measures
    unit = best_fit(sample, measurements, [declared, *earlier], mismatched)
    if measures.faulty_lanes and not sample.fits(unit) and not measures.uses_faulty_lanes.all():
        sample = sample.take(np.flatnonzero(~measures.uses_faulty_lanes))
        unit = best_fit(
            sample, DotMeasurements(sample, declared), [declared, unit, *earlier], sample.wrong(declared)
        )
    # Among so many candidates, one always explains a few more results by chance.
    return unit if 2 * score(sample, unit) < score(sample, declared) else declared


def _diagnosed(measurements: DotMeasurements, unit: Accumulator) -> tuple[list[Finding], Diagnosis]:
    """Return a finding for each key in which the fit differs from the design, and the diagnosis."""
    sample, declared, measures = measurements.sample, measurements.declared, measurements.measures
    wrong = sample.wrong(unit)
    kinds = confining_kinds(wrong, kinds_of_result(sample, measures, unit)) if wrong.any() else []
    judged = ~covered(kinds) if kinds else np.ones(len(sample), bool)
    explained = judged & ~wrong
    plain, others = declared, dict[str, list[object]]()
    is_settled = count(explained) >= _FEWEST_EXPLAINED and (judged & wrong).mean() <= _NEGLIGIBLE
    if is_settled:
        plain, others = _with_alternatives(measurements, unit, explained)

    findings = []
    for key in dict.fromkeys([*others, *_changed_keys(unit, declared)]):
        source = plain if key in others else unit
        sure = key in others and (not wrong.any() or _is_sure(measurements, plain, key, judged))
        names = tuple(_name(key, value) for value in (getattr(source, key), *others.get(key, ())))
        findings.append(Finding((key,), names, (phrase(source, key),), sure))
    sure_findings = [finding for finding in findings if finding.is_sure]
    sure_names = tuple(finding.names for finding in sure_findings)
    found = "; ".join(finding.descriptions[0] for finding in sure_findings if len(finding.names) == 1)
    found = found or ("as the design says" if plain == declared else "no one choice is settled")
    remarks = [
        f"not settled: {key} may be {_either([getattr(plain, key), *values])}"
        for key, values in others.items()
        if values
    ]
    if is_settled and not wrong.any():
        return findings, Diagnosis(
            f"{found}. The fitted design gives every result", sure_names, tuple(remarks), sure_names
        )

    text = f"not settled: the closest accumulator gives {count(~wrong)} of {len(sample)} results"
    if is_settled:
        words = " or ".join(kind.words for kind in kinds)
        text = f"{count(wrong)} of {len(sample)} results are unexplained"
        text += f", all among the {count(~judged)} that {words}" if kinds else ""
        text += f". On the other {count(explained)}: {found}"
        if 2 * count(wrong) < count(~judged):
            remarks.append(
                f"not settled: most results that {words} are explained, so that may not be the cause"
            )
    remarks += [f"measured: {sentence}" for sentence in (*shared_errors(sample, unit), *measures.sentences())]
    if guessed := [finding.keys[0] for finding in findings if not finding.is_sure]:
        choices = ", ".join(f"{key} = {json.dumps(getattr(unit, key))}" for key in guessed)
        remarks.append(f"only a guess, the closest fit: {choices}")
    return findings, Diagnosis(text, (), tuple(remarks), sure_names)


def _with_alternatives(
    measurements: DotMeasurements, unit: Accumulator, explained: Array
) -> tuple[Accumulator, dict[str, list[object]]]:
    """Return the simplest unit that gives the explained results, and its changed keys' other values."""
    sample = measurements.sample if explained.all() else measurements.sample.take(np.flatnonzero(explained))
    plain = minimise(AsGoodAs(unit, sample, np.ones(len(sample), bool)), measurements.simplifications)
    keys = _changed_keys(plain, measurements.declared)
    if not explained.all() and measurements.measures.term_counts[explained].max() <= 1:
        keys = [key for key in keys if key not in ADDING_KEYS]  # Lone products say nothing of adding.
    is_as_good, others = AsGoodAs(plain, sample, np.ones(len(sample), bool)), {}
    for key in keys:
        candidates = (move(plain) for move in measurements.moves.of_keys([key], plain))
        others[key] = [getattr(other, key) for other in alternatives(is_as_good, candidates, attrgetter(key))]
    return plain, others


def _is_sure(measurements: DotMeasurements, unit: Accumulator, key: str, judged: Array) -> bool:
    """Return whether the unit's choice for a key is sure, on the results that `judged` marks."""
    sample, declared = measurements.sample, measurements.declared
    without = measurements.moves.applied({key: getattr(declared, key)}, unit)
    changed = judged & unequal(
        sample.predicted(unit), sample.predicted(declared if without == unit else without)
    )
    return is_sure(changed, sample.wrong(unit), judged)


def _changed_keys(unit: Accumulator, declared: Accumulator) -> list[str]:
    """Return the keys that differ from the design's, and the main keys that had no effect in the design."""
    is_new = {name: key.is_main and key.idled_by(declared) for name, key in KEYS.items()}
    return [key for key, value in unit.choices().items() if value != getattr(declared, key) or is_new[key]]


def _name(key: str, value: object) -> str:
    """Return the identifier of a choice in the JSON report, such as `bits=25`."""
    return f"{key}={','.join(map(str, value)) if isinstance(value, tuple) else value}"


def _either(values: list[object]) -> str:
    """Return a key's possible values as a phrase. Of numbers, only some near the fitted one were tried."""
    if all(isinstance(value, int) for value in values):
        return f"{', '.join(map(str, sorted(values)))}, or a number that was not tried"  # type: ignore[type-var]
    return " or ".join(map(json.dumps, values))
