"""Says what a dot-product unit does, and how sure that is.

A choice is a *finding* only on results that the fitted unit reproduces bit for bit, and only if no other
value of it does so too. Those are all the results, or all but a kind that can be named.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import ACCUMULATOR_CHOICES, Accumulator, DotProduct
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.diagnosis.dot_products.moves import DETAILS, STRUCTURE
from tosa_mx.diagnosis.dot_products.phrases import phrase
from tosa_mx.diagnosis.dot_products.sample import DotEvidence, DotSample, unequal
from tosa_mx.diagnosis.dot_products.search import Search, Witnesses
from tosa_mx.diagnosis.dot_products.traits import Trait, confinement, covered
from tosa_mx.diagnosis.fits import Diagnosis, Fit
from tosa_mx.numerics import Array, decode

_FEWEST_WITNESSES = 100  # fewer results could fit by chance


class DotDiagnosis(NamedTuple):
    unit: Accumulator  # the best fit
    unexplained: int  # the results that it does not give
    text: str
    faults: tuple[tuple[str, ...], ...] = ()  # each departure, as `key=value` for the values that fit
    remarks: tuple[str, ...] = ()


def examine(
    product: DotProduct,
    declared: Accumulator,
    cases: Sequence[DotEvidence],
    earlier: Sequence[Accumulator] = (),
    labels: Sequence[str] = (),
) -> Fit[Accumulator, DotSample]:
    """Fit an accumulator to the results of one dot product, and diagnose each case that is not exact."""
    sample = DotSample.of(product, cases)
    expected = np.concatenate([decode(case.expected.data, product.result).reshape(-1) for case in cases])
    failing = np.bincount(sample.cases, unequal(expected, sample.actual))
    if not failing.any():
        return Fit(sample, declared, 0, (), [None] * len(cases))
    found = diagnose_dot(product, declared, cases, earlier)
    diagnosis = Diagnosis(found.text, found.faults, found.remarks, found.faults, (), found.remarks)
    remarks = (found.text, *found.remarks) if found.unexplained else found.remarks
    return Fit(sample, found.unit, found.unexplained, remarks, [diagnosis if n else None for n in failing])


def diagnose_dot(
    product: DotProduct,
    declared: Accumulator,
    cases: Sequence[DotEvidence],
    earlier: Sequence[Accumulator] = (),
) -> DotDiagnosis:
    """Of results that are not all as declared. What fitted other dot products is tried first."""
    sample = DotSample.of(product, cases)
    if mistake := _bench_mistake(sample, cases):
        return DotDiagnosis(declared, count(sample.wrong(declared)), mistake)
    measures = Measures(sample)
    search = Search(sample, measures, declared)
    unit = search.best(earlier)
    if measures.unsound_lanes and not sample.fits(unit) and not measures.use_unsound_lanes.all():
        rest = sample.take(np.flatnonzero(~measures.use_unsound_lanes))  # which still show how it adds
        unit = Search(rest, Measures(rest), declared).best([*earlier, unit, declared])
    traits: list[Trait] = []
    if (wrong := sample.wrong(unit)).any():
        traits = confinement(sample, measures, sample.predicted(unit), wrong)
    clear = ~covered(traits) if traits else np.full(len(sample), not wrong.any())
    if count(clear) < _FEWEST_WITNESSES:
        text = f"not settled: the closest accumulator gives {count(~wrong)} of {len(sample)} results"
        remarks = (*_measured(measures), _guess(unit, declared))
        return DotDiagnosis(unit, count(wrong), text, remarks=tuple(filter(None, remarks)))

    witnesses = Witnesses(sample.take(np.flatnonzero(clear)) if traits else sample, unit, search.moves)
    plain = witnesses.plainest(declared)
    keys = _departures(plain, declared)
    if traits and measures.term_counts[clear].max() <= 1:  # which says nothing of adding
        keys = [key for key in keys if key not in ("sum", *STRUCTURE, *DETAILS)]
    rivals = {key: witnesses.rivals(plain, key) for key in keys}
    findings = "; ".join(phrase(plain, key) for key in keys if not rivals[key])
    doubts = tuple(
        f"not settled: {key} may be {_either([getattr(plain, key), *values])}"
        for key, values in rivals.items()
        if values
    )
    if not traits:
        faults = tuple(
            tuple(_name(key, value) for value in (getattr(plain, key), *rivals[key])) for key in keys
        )
        text = f"{findings or 'no one choice is settled'}. The fitted design gives every result"
        return DotDiagnosis(plain, 0, text, faults, doubts)

    kinds = " or ".join(trait.words for trait in traits)
    text = f"{count(wrong)} of {len(sample)} results are unexplained"
    text += f", all among the {count(~clear)} that {kinds}" if kinds else ""
    text += f". On the other {count(clear)}: {findings or _no_finding(plain, declared)}"
    if 2 * count(wrong) < count(~clear):
        doubts += (f"not settled: most results that {kinds} are explained, so that may not be the cause",)
    remarks = (*doubts, *_errors(sample, unit, wrong), *_measured(measures), _guess(unit, plain))
    return DotDiagnosis(unit, count(wrong), text, remarks=tuple(filter(None, remarks)))


def _departures(unit: Accumulator, declared: Accumulator) -> list[str]:
    is_new = {key: ACCUMULATOR_CHOICES[key].is_main and declared.idled_by(key) for key in ACCUMULATOR_CHOICES}
    return [key for key, value in unit.choices().items() if value != getattr(declared, key) or is_new[key]]


def _no_finding(unit: Accumulator, declared: Accumulator) -> str:
    return "as the design says" if unit == declared else "no one choice is settled"


def _name(key: str, value: object) -> str:
    return f"{key}={','.join(map(str, value)) if isinstance(value, tuple) else value}"


def _either(values: list[object]) -> str:
    """Only some numbers near the first were tried."""
    if all(isinstance(value, int) for value in values):
        return f"{', '.join(map(str, sorted(values)))}, or a number that was not tried"  # type: ignore[type-var]
    return " or ".join(map(json.dumps, values))


def _guess(unit: Accumulator, known: Accumulator) -> str:
    choices = ", ".join(f"{key} = {json.dumps(getattr(unit, key))}" for key in _departures(unit, known))
    return choices and f"only a guess, the closest fit: {choices}"


def _measured(measures: Measures) -> Iterator[str]:
    return (f"measured: {sentence}" for sentence in measures.sentences())


def _errors(sample: DotSample, unit: Accumulator, wrong: Array) -> Iterator[str]:
    actual, predicted = sample.actual[wrong], sample.take(np.flatnonzero(wrong))
    fit = predicted.predicted(unit)
    with np.errstate(all="ignore"):
        ulps = abs(predicted.actual - fit) / np.ldexp(1.0, np.frexp(fit)[1] - sample.product.result.precision)
    if not unequal(actual, actual[:1]).any() and len(actual) > 1:
        yield f"measured: each unexplained result is {actual[0]:.9g}"
    elif (predicted.actual == -fit).all():
        yield "measured: each unexplained result differs from the fit in its sign alone"
    elif (ulps <= 1).all():
        yield "measured: each unexplained result is within one unit in the last place of the fit"


def _bench_mistake(sample: DotSample, cases: Sequence[DotEvidence]) -> str | None:
    """Results in the wrong places. Few sums are alike, so even a unit that is not as declared shows this."""
    if len(sample) > 1 and not unequal(sample.actual, sample.actual[:1]).any() and len(cases) > 1:
        return f"every result is {sample.actual[0]:.9g}: is the output stuck?"
    wanted = [decode(case.expected.data[0], sample.product.result) for case in cases]
    mistakes = {
        "in place": [each.reshape(-1) for each in wanted],
        "transposed": [each.T.reshape(-1) for each in wanted],
    }
    for step in range(1, 9):
        mistakes[f"late by {step}"] = [np.roll(each, step).reshape(-1) for each in wanted]
        mistakes[f"early by {step}"] = [np.roll(each, -step).reshape(-1) for each in wanted]
    moved = {name: np.concatenate(parts) for name, parts in mistakes.items()}
    right = {name: count(~unequal(values, sample.actual)) for name, values in moved.items()}
    best = max(right, key=right.__getitem__)
    if 2 * (right[best] - right["in place"]) <= len(sample) - right["in place"]:
        return None
    return (
        f"the results are {best}: so read, {right[best]} of {len(sample)} are right, not {right['in place']}"
    )
