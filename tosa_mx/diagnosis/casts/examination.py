"""Examines one conversion: the bench first, then the fit, then how much of the fit is sure."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np

from tosa_mx.designs import LANE_COUNT, LANES, Conversion, count, differences
from tosa_mx.designs.converter import TOSA, Choices, convert, deviations
from tosa_mx.diagnosis.casts.aspects import Sorting
from tosa_mx.diagnosis.casts.bench_mistakes import Mistake, bench_mistake, stuck_bit
from tosa_mx.diagnosis.casts.departures import departures
from tosa_mx.diagnosis.casts.evidence import Evidence
from tosa_mx.diagnosis.casts.findings import Finding, findings
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.search import fit, fit_elements
from tosa_mx.diagnosis.casts.settings import undone
from tosa_mx.diagnosis.casts.statement import LaneFault, Outcome, of_one_case, statement
from tosa_mx.diagnosis.casts.symptoms import symptoms
from tosa_mx.diagnosis.fits import Diagnosis, Fit

_MOST_LANES = LANE_COUNT // 2  # that are called faulty
_FOR_EACH_LANE = 4  # wrong elements; fewer may share a lane by chance
_SHARE_OF_A_MISTAKE = 1 / 8  # of the rows; a bench's mistake spoils more
_SHARE_LEFT_BY_A_MISTAKE = 0.95  # of what is unexplained without it
_MOST_CASES_ALONE = 2
_PROBE_STRIDE = 37


Examination = Fit[Choices, Sample]


def diagnose(
    conversion: Conversion, cases: Sequence[Evidence], declared: Choices = TOSA
) -> list[Diagnosis | None]:
    """One for each case; None where it is exact."""
    return list(examine(conversion, declared, cases).diagnoses)


def examine(
    conversion: Conversion,
    declared: Choices,
    cases: Sequence[Evidence],
    earlier: Sequence[Choices] = (),
    labels: Sequence[str] = (),
) -> Examination:
    """`earlier` has the fits of the same converter's other conversions, and `labels` the cases' names."""
    with np.errstate(all="ignore"):
        given = _Results(conversion, declared, cases, earlier)
        if not any(given.failing):
            return Examination(given.sample.bare(), given.fitted, given.unexplained, (), [None] * len(cases))
        is_mostly_wrong = _SHARE_OF_A_MISTAKE * len(given.departing) < count(given.departing)
        mistake = bench_mistake(conversion, declared, cases) if is_mostly_wrong else None
        if mistake and mistake.mended is None:
            return _of_stuck_output(given, mistake)
        if mistake and mistake.mended:
            kept = [each for each in map(mistake.mended, cases) if each.operand.data.size]
            mended = _Results(conversion, declared, kept, earlier)
        elif given.unexplained and (stuck := stuck_bit(given.sample, given.fitted)):
            mended = _Results(conversion, declared, cases, earlier)
            mistake, mended.sample.stuck_bits = stuck
        else:
            return _of_converter(given, labels)
        if mended.unexplained and mended.unexplained >= _SHARE_LEFT_BY_A_MISTAKE * given.unexplained:
            return _of_converter(given, labels)
        diagnosis, choices = _diagnosis(mended, mistake)
        diagnoses = given.for_each_failing(diagnosis._replace(symptoms=given.symptoms))
        remark = f"measured as it would be without {mistake.description}"
        remarks = remark, *_on_guesses(diagnosis)
        return Examination(mended.sample.bare(), choices, mended.unexplained, remarks, diagnoses)


class _Results:
    """Those of one conversion, with what is worked out from them as it is needed."""

    def __init__(
        self, conversion: Conversion, declared: Choices, cases: Sequence[Evidence], earlier: Sequence[Choices]
    ) -> None:
        self.conversion, self.declared, self.cases, self.earlier = conversion, declared, cases, earlier
        wrong = [deviations(declared, conversion, *case).any(axis=1) for case in cases]
        self.failing = [bool(rows.any()) for rows in wrong]
        self.departing = np.concatenate(wrong)  # the rows that the design does not allow
        self.sample = Sample.of(conversion, cases)

    @cached_property
    def fitted(self) -> Choices:
        unequal = self.departing
        if self.declared.open:
            masks = (differences(self.conversion, case.expected, case.actual) for case in self.cases)
            unequal = np.concatenate([mask.any(axis=1) for mask in masks])
        return fit(self.sample, self.declared, unequal, self.earlier) if unequal.any() else self.declared

    @cached_property
    def unexplained(self) -> int:
        if not (any(self.failing) or self.declared.open):
            return 0
        return count(self.sample.misses(self.fitted).rows)

    @cached_property
    def symptoms(self) -> tuple[str, ...]:
        return tuple(symptoms(self.conversion, self.cases))

    def for_each_failing(self, diagnosis: Diagnosis) -> list[Diagnosis | None]:
        return [diagnosis if failed else None for failed in self.failing]


def _of_stuck_output(given: _Results, mistake: Mistake) -> Examination:
    names = ((mistake.name,),)
    diagnosis = Diagnosis(f"matches {mistake.description}", names, given.symptoms, names, (), given.symptoms)
    remark = f"nothing could be measured, because of {mistake.description}"
    diagnoses = given.for_each_failing(diagnosis)
    return Examination(given.sample, given.declared, count(given.departing), (remark,), diagnoses)


def _of_converter(given: _Results, labels: Sequence[str]) -> Examination:
    diagnosis, choices = _diagnosis(given, labels=labels)
    diagnoses = given.for_each_failing(
        diagnosis if diagnosis.faults else diagnosis._replace(symptoms=given.symptoms)
    )
    are_few = sum(given.failing) <= min(_MOST_CASES_ALONE, len(given.cases) / 2)
    if are_few and not (diagnosis.findings or diagnosis.text.startswith("the lanes")):
        for index in np.flatnonzero(given.failing).tolist():
            alone, _ = _diagnosis(_Results(given.conversion, given.declared, [given.cases[index]], ()))
            diagnoses[index] = of_one_case(diagnoses[index] or diagnosis, alone)
    return Examination(given.sample.bare(), choices, given.unexplained, _on_guesses(diagnosis), diagnoses)


def _on_guesses(diagnosis: Diagnosis) -> tuple[str, ...]:
    return tuple(remark for remark in diagnosis.remarks if remark.startswith("only a guess"))


def _diagnosis(
    results: _Results, mistake: Mistake | None = None, labels: Sequence[str] = ()
) -> tuple[Diagnosis, Choices]:
    """And the choices that it speaks of, which may be a simpler form of the fit."""
    sample, choices, declared = results.sample, results.fitted, results.declared
    bound = _without_what_is_open(sample, choices, results.cases)
    # No name says which code a NaN or Inf gets, once its block has a finite scale.
    judged = bound.ignoring(~np.isfinite(sample.numbers)) if sample.encodes else bound
    if judged is not bound and not (mistake or judged.misses(declared).rows[results.departing].any()):
        judged = bound  # unless nothing else is wrong
    lanes, sorting = _faulty_lanes(judged, choices), Sorting(sample, choices)
    clear = judged.ignoring(np.isin(LANES, lanes)) if lanes else judged
    found = findings(clear, choices, declared, results.departing, sorting)
    while (simpler := _simpler(sample, choices, declared, found)) is not choices:
        choices, found = simpler, findings(clear, simpler, declared, results.departing, sorting)
    lane_fault = _lane_fault(judged, choices, lanes, sorting) if lanes else None
    aspects = sorting.aspects(bound.misses(choices))
    diagnosis = statement(Outcome(judged, choices, mistake, found, lane_fault, aspects, labels))
    remarks = [*diagnosis.remarks, *_seen_only_in_specials(bound, judged, choices, declared, found)]
    is_accounted_for = any(sample.stuck_bits) or (
        diagnosis.text.startswith("the lanes") and lane_fault and lane_fault.description
    )
    if judged.loss(choices) and not is_accounted_for:
        remarks += _leftovers(results, choices)
    return diagnosis._replace(remarks=tuple(remarks)), choices


def _seen_only_in_specials(
    bound: Sample, judged: Sample, choices: Choices, declared: Choices, found: Sequence[Finding]
) -> list[str]:
    """The departures that the saved design will hold, though they are too slight a basis for a finding."""
    named = {each.name for finding in found for each in finding.alternatives}
    slight = [
        each.description
        for each in departures(bound.conversion, choices, declared)
        if each.name not in named
        and not declared.open.issuperset(each.keys)
        and judged.loss(without := undone(choices, each.keys, declared)) == judged.loss(choices)
        and bound.loss(without) > bound.loss(choices)
    ]
    return [f"seen only in the code of a NaN or Inf: {'; '.join(slight)}"] if slight else []


def _simpler(sample: Sample, choices: Choices, declared: Choices, found: Sequence[Finding]) -> Choices:
    """An alternative to one departure may make another needless."""
    rivals = [rival for finding in found for rival in finding.rivals]
    if len(found) < 2 or not rivals:
        return choices
    listed, loss = departures(sample.conversion, choices, declared), sample.loss(choices)
    probe = sample.take(np.flatnonzero(sample.misses(declared).rows)[::_PROBE_STRIDE])
    for rival, keys in product(rivals, [(), *(each.keys for each in listed)]):
        trial = undone(rival, keys, declared)
        is_shorter = probe.loss(trial) <= loss and len(departures(sample.conversion, trial, declared)) < len(
            listed
        )
        if is_shorter and sample.loss(trial) <= loss:
            return trial
    return choices


def _modelled(conversion: Conversion, choices: Choices, cases: Sequence[Evidence]) -> list[Evidence]:
    return [case._replace(expected=convert(choices, conversion, case.operand)) for case in cases]


def _without_what_is_open(sample: Sample, choices: Choices, cases: Sequence[Evidence]) -> Sample:
    """What the design leaves open needs no explaining."""
    conversion = sample.conversion
    if not (choices.open and sample.loss(choices)):
        return sample
    breaks = np.concatenate(
        [deviations(choices, conversion, *case) for case in _modelled(conversion, choices, cases)]
    )
    allowed = sample.misses(choices).rows & ~breaks.any(axis=1)
    return sample.ignoring(allowed[:, None], rows=allowed)


def _faulty_lanes(sample: Sample, choices: Choices) -> tuple[int, ...]:
    """The few lanes that hold every unexplained element, if it is so."""
    counts = sample.misses(choices).elements.sum(axis=0)
    lanes = np.flatnonzero(counts)
    are_few = 0 < len(lanes) <= _MOST_LANES and counts[lanes].min() >= _FOR_EACH_LANE
    return tuple(lanes.tolist()) if are_few and len(counts) == LANE_COUNT else ()


def _lane_fault(sample: Sample, choices: Choices, lanes: tuple[int, ...], sorting: Sorting) -> LaneFault:
    """Those lanes are fitted apart."""
    alone = sample.ignoring(~np.isin(LANES, lanes), rows=sample.misses(choices).scales)
    codes = np.unique(alone.results(choices)[:, lanes])
    if len(codes) == 1:
        return LaneFault(lanes, f"an output stuck at code {int(codes[0]):#x}")
    if stuck := stuck_bit(alone, choices, lanes):
        mistake, trial = stuck[0], alone.bare()
        trial.stuck_bits, trial.ignored = stuck[1], alone.ignored
        if not trial.loss(choices):
            return LaneFault(lanes, mistake.description)
    theirs = fit_elements(alone, choices)
    if alone.loss(theirs):
        return LaneFault(lanes)
    return LaneFault.of(
        lanes, findings(alone, theirs, choices, alone.misses(choices).rows, sorting, in_brief=True)
    )


def _leftovers(results: _Results, choices: Choices) -> Sequence[str]:
    """What the unexplained results have in common."""
    if choices == results.declared:
        return results.symptoms
    lines = symptoms(results.conversion, _modelled(results.conversion, choices, results.cases))
    return ["against the closest design:", *(f"  {line}" for line in lines)]
