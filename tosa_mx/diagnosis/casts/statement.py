"""Puts what was found into words. Only what is sure is worded as a finding."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import count, lane_words
from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts.aspects import SCALE_RULE, Aspect
from tosa_mx.diagnosis.casts.bench_mistakes import Mistake
from tosa_mx.diagnosis.casts.brackets import Bracket, bracket_words, brackets
from tosa_mx.diagnosis.casts.findings import Finding
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.fits import AspectReport, Diagnosis
from tosa_mx.support.diagnostics import plural

_BRACKETED_ASPECTS = {"scale_rule": SCALE_RULE, "tie_window": "rounding"}


class LaneFault(NamedTuple):
    lanes: tuple[int, ...]
    description: str | None = None  # None if it is not known

    @staticmethod
    def of(lanes: tuple[int, ...], findings: Sequence[Finding]) -> "LaneFault":
        return LaneFault(lanes, " and ".join(_either(each, {}) for each in findings) or None)


class Outcome(NamedTuple):
    sample: Sample
    choices: Choices
    mistake: Mistake | None
    findings: Sequence[Finding]
    lane_fault: LaneFault | None
    aspects: Sequence[Aspect]
    labels: Sequence[str]  # of the sample's cases, if they are known


def statement(outcome: Outcome) -> Diagnosis:
    sample, mistake, lane_fault = outcome.sample, outcome.mistake, outcome.lane_fault
    unsettled = {aspect.name for aspect in outcome.aspects if not aspect.is_settled}
    bounds = brackets(sample, outcome.choices)
    bracketed = {key: each for key, each in bounds.items() if _BRACKETED_ASPECTS[key] not in unsettled}
    sure = [finding for finding in outcome.findings if finding.is_sure]
    parts, names = [_either(finding, bounds) for finding in sure], tuple(finding.names for finding in sure)
    if mistake:
        parts, names = [mistake.description, *parts], ((mistake.name,), *names)
    aspects = tuple(_report(aspect, outcome, bracketed) for aspect in outcome.aspects)
    remarks = tuple(_remarks(outcome, aspects, bracketed))
    misses = sample.misses(outcome.choices)
    if not misses.weight and parts:
        but = ". The codes of NaN or Inf are unexplained" if any(each.unexplained for each in aspects) else ""
        return Diagnosis(f"matches {_together(parts)}{but}", names, remarks, names, aspects)

    left = f"{count(misses.rows)} of {len(sample)} {plural(sample.conversion.row_noun, len(sample))}"
    found = f"found {_together(parts)}" if parts else "nothing is found for sure"
    if lane_fault:
        fault = f"in {lane_words(lane_fault.lanes)} alone, {lane_fault.description or 'an unknown fault'}"
        found = f"found {_together([*parts, fault])}" if parts else fault
        if not misses.scales.any():
            rest = "" if parts else "; the other lanes are right"
            return Diagnosis(f"the lanes differ: {found}{rest}", (), remarks, names, aspects)
    guesses = tuple(each.alternatives[0].description for each in outcome.findings if not each.is_sure)
    if guesses:
        remarks += (f"only a guess, since it does not fit throughout: {'; '.join(guesses)}",)
    text = f"no exact match: {found}. The closest design leaves {left} unexplained"
    return Diagnosis(text, (), remarks, names, aspects)


def of_one_case(whole: Diagnosis, alone: Diagnosis) -> Diagnosis:
    """What can still be said of a case, when nothing fits the conversion."""
    if len(alone.faults) != 1:
        return whole
    return whole._replace(
        text=f"this case alone {alone.text}, but other cases of the conversion do not", summary=whole.text
    )


def _together(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{len(parts)} faults together: {'; and '.join(parts)}"


def _either(finding: Finding, bracketed: dict[str, Bracket]) -> str:
    descriptions = []
    for departure in finding.alternatives:
        number = departure.name.startswith(("step-at-", "tie-window-"))
        key = next((key for key in departure.keys if key in bracketed), None)
        descriptions.append(_roughly(key, bracketed[key]) if number and key else departure.description)
    return " OR ".join(descriptions) + (
        " (these results cannot tell them apart)" if len(descriptions) > 1 else ""
    )


def _roughly(key: str, bracket: Bracket) -> str:
    between = f"between {bracket[0]:.9g} and {bracket[1]:.9g}"
    if key == "scale_rule":
        return f"a scale that steps up where the maximum's significand reaches a number {between}"
    return f"anything near a tie taken for a tie, up to a distance {between}"


def _report(aspect: Aspect, outcome: Outcome, bracketed: dict[str, Bracket]) -> AspectReport:
    bracket = next((each for key, each in bracketed.items() if _BRACKETED_ASPECTS[key] == aspect.name), None)
    places: tuple[tuple[str, int], ...] = ()
    if outcome.labels and len(aspect.rows):
        starts = np.cumsum([0, *map(np.prod, outcome.sample.shapes)])
        rows = aspect.rows
        cases = np.searchsorted(starts, rows, side="right") - 1
        places = tuple(
            (outcome.labels[case], int(row - starts[case])) for case, row in zip(cases, rows, strict=True)
        )
    return AspectReport(
        aspect.name, aspect.is_settled and not bracket, aspect.results, aspect.unexplained, places, bracket
    )


def _remarks(
    outcome: Outcome, reports: Sequence[AspectReport], bracketed: dict[str, Bracket]
) -> Iterator[str]:
    if settled := [report.name for report in reports if report.settled]:
        yield f"settled: {', '.join(settled)}"
    if unseen := [report.name for report in reports if not report.results]:
        yield f"not reached by these cases: {', '.join(unseen)}"
    for key, bracket in bracketed.items():
        yield f"only bracketed: {bracket_words(key, bracket)}. A suite from --save-design closes in"
    fault, noun = outcome.lane_fault, outcome.sample.conversion.row_noun
    for aspect, report in zip(outcome.aspects, reports, strict=True):
        # What a lane's fault accounts for would read as a second fault.
        if aspect.unexplained and not (fault and fault.description and aspect.noun == "element"):
            first = "".join(
                f", first in {noun} {number} of {case}" for case, number in report.first_unexplained[:1]
            )
            share = f"{aspect.unexplained} of {aspect.results} {plural(aspect.noun, aspect.results)}"
            yield f"not settled: {aspect.name}, with {share} unexplained{first}"
