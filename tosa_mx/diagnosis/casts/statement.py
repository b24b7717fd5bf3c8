"""Puts a converter's fit into words. Only what is sure is worded as a finding."""

from collections.abc import Iterator, Sequence

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts.aspects import ROUNDING, SCALE_ASPECTS, SCALE_RULE, Aspects
from tosa_mx.diagnosis.casts.brackets import bracket_words, brackets
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.fits import AspectReport, Diagnosis, Finding
from tosa_mx.support.diagnostics import plural

_BRACKETED_KEYS = {SCALE_RULE: "scale_rule", ROUNDING: "tie_window"}  # by aspect
_ROWS_LISTED = 8


def statement(
    sample: Sample,
    choices: Choices,
    findings: Sequence[Finding],
    lane_clauses: Sequence[str],
    aspects: tuple[AspectReport, ...],
) -> Diagnosis:
    """Return a converter's diagnosis, without remarks: one sentence, and the identifiers of sure findings.

    The sentence begins "matches" if there is a sure finding, and the fit, `choices`, gives every judged
    result in `sample`. It begins "the lanes differ" if the scales are all explained and there are
    `lane_clauses`, which say what only some lanes do. Otherwise it begins "no exact match", and counts the
    rows that are left unexplained. Only a match gives the identifiers as `faults` as well as `findings`.
    """
    sure = [finding for finding in findings if finding.is_sure]
    clauses, names = [*map(with_alternatives, sure), *lane_clauses], tuple(finding.names for finding in sure)
    listed = "; and ".join(clauses)
    if len(clauses) > 1:
        listed = f"{len(clauses)} faults together: {listed}"
    misses = sample.misses(choices)
    if sure and not misses.rows.any():
        but = ". The codes of NaN or Inf are unexplained" if any(each.unexplained for each in aspects) else ""
        return Diagnosis(f"matches {listed}{but}", faults=names, findings=names, aspects=aspects)

    is_only_in_lanes = len(lane_clauses) == len(clauses) == 1
    found = listed if is_only_in_lanes else f"found {listed}" if clauses else "nothing is found for sure"
    left = f"{count(misses.rows)} of {len(sample)} {plural(sample.conversion.row_noun, len(sample))}"
    text = f"no exact match: {found}. The closest design leaves {left} unexplained"
    if lane_clauses and not misses.scales.any():
        text = f"the lanes differ: {found}{'; the other lanes are right' if is_only_in_lanes else ''}"
    return Diagnosis(text, findings=names, aspects=aspects)


def with_alternatives(finding: Finding) -> str:
    """Return one phrase that describes a finding, joined by "OR" to any alternatives that it has."""
    caveat = " (these results cannot tell them apart)" if len(finding.descriptions) > 1 else ""
    return " OR ".join(finding.descriptions) + caveat


def aspect_reports(sample: Sample, choices: Choices, labels: Sequence[str]) -> tuple[AspectReport, ...]:
    """Return a report on each aspect of a converter: how many results test it, and how many the fit misses.

    `choices` is the fit. An aspect is not settled if no result tests it, or if its threshold is only known
    to lie in a range. `labels` names the cases, if known, so that the first unexplained rows can be listed.
    """
    aspects, misses, ranges = Aspects(sample, choices), sample.misses(choices), brackets(sample, choices)
    reports = []
    for masks, wrong in ((aspects.scales, misses.scales), (aspects.elements, misses.elements)):
        for name, mask in masks.items():
            results, left, places = count(mask), count(mask & wrong), []
            if left and labels:
                rows = np.flatnonzero((mask & wrong).reshape(len(sample), -1).any(axis=1))
                places = [_place(sample, labels, row) for row in rows[:_ROWS_LISTED]]
            bracket = ranges.get(_BRACKETED_KEYS.get(name, "")) if results and not left else None
            is_settled = results > 0 and not (left or bracket)
            reports.append(AspectReport(name, is_settled, results, left, tuple(places), bracket))
    return tuple(reports)


def aspect_remarks(reports: Sequence[AspectReport], row_noun: str, omits_elements: bool) -> Iterator[str]:
    """Yield remarks that say which aspects are settled, untested, only bracketed, or partly unexplained.

    An aspect is bracketed if the results only show a range in which its threshold lies. `row_noun` is the
    word for a row of results, such as "block". `omits_elements` leaves out the remarks on unexplained
    elements. That is for when a fault in some lanes accounts for them, and they would read as a second fault.
    """
    for heading, names in (
        ("settled", [report.name for report in reports if report.settled]),
        ("not reached by these cases", [report.name for report in reports if not report.results]),
    ):
        if names:
            yield f"{heading}: {', '.join(names)}"
    for report in reports:
        if report.bracket:
            words = bracket_words(_BRACKETED_KEYS[report.name], report.bracket)
            yield f"only bracketed: {words}. A suite for the saved design narrows the range"
    for report in reports:
        noun = "scale" if report.name in SCALE_ASPECTS else "element"
        if report.unexplained and not (omits_elements and noun == "element"):
            share = f"{report.unexplained} of {report.results} {plural(noun, report.results)}"
            first = "".join(
                f", first in {row_noun} {n} of {case}" for case, n in report.first_unexplained[:1]
            )
            yield f"not settled: {report.name}, with {share} unexplained{first}"


def _place(sample: Sample, labels: Sequence[str], row: int) -> tuple[str, int]:
    """Return the name of the case that holds a row of the sample, and the row's number within that case.

    The sample holds the rows of all its cases one after another, and `labels` names those cases.
    """
    row_counts = map(np.prod, sample.shapes)  # Each case's shape is counted in rows, and not in elements.
    starts = np.cumsum([0, *row_counts])
    case = int(np.searchsorted(starts, row, side="right")) - 1
    return labels[case], int(row - starts[case])
