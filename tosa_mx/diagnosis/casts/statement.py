"""Puts a converter's fit into words. Only what is sure is worded as a finding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import count, lane_words
from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts.aspects import ROUNDING, SCALE_RULE, Aspects
from tosa_mx.diagnosis.casts.brackets import bracket_words, brackets
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.fits import AspectReport, Diagnosis, Finding
from tosa_mx.support.diagnostics import plural

_BRACKETED_KEYS = {SCALE_RULE: "scale_rule", ROUNDING: "tie_window"}  # by aspect
_ROWS_LISTED = 8


class LaneFault(NamedTuple):
    """A few lanes that hold every unexplained element, and what they do, if that is known."""

    lanes: tuple[int, ...]
    description: str | None = None


def statement(
    sample: Sample,
    choices: Choices,
    findings: Sequence[Finding],
    lane_fault: LaneFault | None,
    aspects: tuple[AspectReport, ...],
) -> Diagnosis:
    """Return the diagnosis, without remarks: its sentence, and the identifiers of its sure findings."""
    sure = [finding for finding in findings if finding.is_sure]
    parts, names = list(map(with_alternatives, sure)), tuple(finding.names for finding in sure)
    misses = sample.misses(choices)
    if parts and not misses.rows.any():
        but = ". The codes of NaN or Inf are unexplained" if any(each.unexplained for each in aspects) else ""
        return Diagnosis(f"matches {_together(parts)}{but}", names, (), names, aspects)

    found = f"found {_together(parts)}" if parts else "nothing is found for sure"
    if lane_fault:
        fault = f"in {lane_words(lane_fault.lanes)} alone, {lane_fault.description or 'an unknown fault'}"
        found = f"found {_together([*parts, fault])}" if parts else fault
    left = f"{count(misses.rows)} of {len(sample)} {plural(sample.conversion.row_noun, len(sample))}"
    text = f"no exact match: {found}. The closest design leaves {left} unexplained"
    if lane_fault and not misses.scales.any():
        text = f"the lanes differ: {found}{'' if parts else '; the other lanes are right'}"
    return Diagnosis(text, (), (), names, aspects)


def with_alternatives(finding: Finding) -> str:
    """Return the descriptions of a finding and of its alternatives, as one phrase."""
    caveat = " (these results cannot tell them apart)" if len(finding.descriptions) > 1 else ""
    return " OR ".join(finding.descriptions) + caveat


def _together(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{len(parts)} faults together: {'; and '.join(parts)}"


def aspect_reports(
    sample: Sample, choices: Choices, labels: Sequence[str], lanes_explain_elements: bool
) -> tuple[tuple[AspectReport, ...], list[str]]:
    """Return a report on each aspect, and the remarks that say which aspects are settled.

    `labels` names the sample's cases, if their names are known. Where a fault in some lanes explains the
    wrong elements, they get no remark, because it would read as a second fault.
    """
    aspects, misses, bounds = Aspects(sample, choices), sample.misses(choices), brackets(sample, choices)
    reports, bracketed, unsettled = [], [], []
    for noun, masks, wrong in (
        ("scale", aspects.scales, misses.scales),
        ("element", aspects.elements, misses.elements),
    ):
        for name, mask in masks.items():
            results, left = count(mask), count(mask & wrong)
            rows = (
                np.flatnonzero((mask & wrong).reshape(len(sample), -1).any(axis=1)) if left and labels else ()
            )
            places = tuple(_place(sample, labels, row) for row in rows[:_ROWS_LISTED])
            bracket = bounds.get(_BRACKETED_KEYS.get(name, "")) if results and not left else None
            reports.append(
                AspectReport(name, results > 0 and not (left or bracket), results, left, places, bracket)
            )
            if bracket:
                words = bracket_words(_BRACKETED_KEYS[name], bracket)
                bracketed.append(f"only bracketed: {words}. A suite from --save-design closes in")
            if left and not (lanes_explain_elements and noun == "element"):
                first = "".join(
                    f", first in {sample.conversion.row_noun} {n} of {case}" for case, n in places[:1]
                )
                share = f"{left} of {results} {plural(noun, results)}"
                unsettled.append(f"not settled: {name}, with {share} unexplained{first}")
    lists = {
        "settled": [report.name for report in reports if report.settled],
        "not reached by these cases": [report.name for report in reports if not report.results],
    }
    summaries = [f"{heading}: {', '.join(names)}" for heading, names in lists.items() if names]
    return tuple(reports), [*summaries, *bracketed, *unsettled]


def _place(sample: Sample, labels: Sequence[str], row: int) -> tuple[str, int]:
    """Return the name of the case that holds a row of the sample, and the row's number in that case."""
    starts = np.cumsum([0, *map(np.prod, sample.shapes)])
    case = int(np.searchsorted(starts, row, side="right")) - 1
    return labels[case], int(row - starts[case])
