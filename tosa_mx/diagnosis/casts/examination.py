"""Diagnoses one conversion: it checks the testbench, fits the converter, and words what is found."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tosa_mx.designs import LANES, Conversion, count, differences
from tosa_mx.designs.converter import TOSA, Choices, convert, deviations
from tosa_mx.diagnosis.bench_mistakes import BenchMistake
from tosa_mx.diagnosis.casts.bench import bench_mistake, stuck_bit
from tosa_mx.diagnosis.casts.changes import undone
from tosa_mx.diagnosis.casts.element_measures import divides_by_unrounded_scale
from tosa_mx.diagnosis.casts.findings import findings
from tosa_mx.diagnosis.casts.lane_faults import dissenting_lanes, split_by_lanes
from tosa_mx.diagnosis.casts.measurements import best_fit
from tosa_mx.diagnosis.casts.naming import named_changes
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.statement import aspect_remarks, aspect_reports, statement
from tosa_mx.diagnosis.casts.symptoms import rounding_table_lines, symptoms
from tosa_mx.diagnosis.evidence import Evidence
from tosa_mx.diagnosis.fits import Diagnosis, Finding, Fit
from tosa_mx.diagnosis.search import score

_SPOILED_BY_A_BENCH_MISTAKE = 1 / 8  # the least share of the rows
_MOST_LEFT_AFTER_CORRECTION = 0.95  # A bench mistake is believed only if correcting it explains more.
_MOST_CASES_ALONE = 2  # failing cases that are also fitted one by one


def diagnose(
    conversion: Conversion, cases: Sequence[Evidence], declared: Choices = TOSA
) -> list[Diagnosis | None]:
    """Return a diagnosis for each case of one conversion, or None for a case that is exact.

    The cases are fitted together, as the results of one converter whose design is `declared`.
    """
    return list(examine(conversion, declared, cases).diagnoses)


@np.errstate(all="ignore")
def examine(
    conversion: Conversion,
    declared: Choices,
    cases: Sequence[Evidence],
    earlier: Sequence[Choices] = (),
    labels: Sequence[str] = (),
) -> Fit[Choices, Sample]:
    """Fit a converter to the results of one conversion, and diagnose each case that is not exact.

    `declared` is the design, `earlier` holds the fits of the same converter's other conversions, and
    `labels` names the cases. The fit's `diagnoses` has an entry for each case, which is None if the case is
    exact. The failing cases share one diagnosis, unless they are very few, when each may get its own.
    """
    as_given = _Attempt(conversion, declared, cases, earlier)
    if not any(as_given.case_fails):
        sample, no_diagnoses = as_given.sample.uncached(), [None] * len(cases)
        return Fit(sample, as_given.fitted_choices, as_given.unexplained, remarks=(), diagnoses=no_diagnoses)
    fit, shared = _fit_of_all_cases(as_given, labels)
    are_few = sum(as_given.case_fails) <= min(_MOST_CASES_ALONE, len(cases) / 2)
    diagnoses = [
        None if not failed else _of_case_alone(as_given, case, shared) if are_few else shared
        for case, failed in zip(cases, as_given.case_fails, strict=True)
    ]
    return replace(fit, diagnoses=diagnoses)


class _Attempt:
    """An attempt to explain a conversion's results, as they were given or with a bench mistake corrected."""

    def __init__(
        self, conversion: Conversion, declared: Choices, cases: Sequence[Evidence], earlier: Sequence[Choices]
    ) -> None:
        """Gather the cases of one conversion, and find which of them break the design, `declared`.

        `case_fails` then says so for each case, and `mismatched` for each block or plain result.
        `earlier` holds the fits of the converter's other conversions. A caller that has corrected a bench
        mistake records it in `mistake`.
        """
        self.conversion, self.declared, self.cases, self.earlier = conversion, declared, cases, earlier
        wrong = [deviations(declared, conversion, *case).any(axis=1) for case in cases]
        self.case_fails = [bool(rows.any()) for rows in wrong]
        self.mismatched = np.concatenate(wrong)
        self.sample = Sample.of(conversion, cases)
        self.mistake: BenchMistake | None = None

    @cached_property
    def is_scale_unrounded(self) -> bool:
        """Return whether this is an encoder that divides its elements by a scale that it has not rounded."""
        return self.sample.encodes and divides_by_unrounded_scale(self.sample)

    @cached_property
    def fitted_choices(self) -> Choices:
        """Return the fit: the choices that explain most of this conversion's results.

        The keys that the design leaves open are fitted too, so every difference from the expected bits
        counts, even one that the design allows. The search may start from the design, an earlier fit or TOSA.
        """
        wrong, sample = self.mismatched, self.sample
        if self.declared.open:
            masks = (differences(self.conversion, case.expected, case.actual) for case in self.cases)
            wrong = np.concatenate([mask.any(axis=1) for mask in masks])
        if not wrong.any():
            return self.declared
        if self.is_scale_unrounded:
            # The elements were divided by the scale before it was rounded to a power of two. No key models
            # that, so all the elements are ignored, and only the scales are fitted.
            sample = sample.ignoring(elements=True)
        known = [self.declared, *self.earlier, TOSA.changed({"open": self.declared.open})]
        return best_fit(sample, self.declared, known, wrong)

    @cached_property
    def unexplained(self) -> int:
        """Return the number of blocks, or of plain results, that the fit does not give."""
        # This is a shortcut. If no case breaks the design and no key is open, the design gives every result.
        # An open key lets a case pass with other bits than the design's, which the fit may still miss.
        if not any(self.case_fails) and not self.declared.open:
            return 0
        return count(self.sample.misses(self.fitted_choices).rows)

    @cached_property
    def symptoms(self) -> tuple[str, ...]:
        """Return lines of text that count the mismatches, and say what they have in common."""
        return tuple(symptoms(self.conversion, self.cases))

    def diagnosed(self, labels: Sequence[str] = ()) -> tuple[Fit[Choices, Sample], Diagnosis]:
        """Return the fit of this conversion's results, and one diagnosis that speaks of all its cases.

        Three ever smaller sets of the results are used. `binding` lacks those that an "any" in the design
        allows, `judged` also lacks the codes of NaN and Inf, and `agreeing` also lacks any lanes that do not
        follow the fit. The findings come from the last. The remarks go in the report, and the caveats in a
        saved design. `labels` names the cases.
        """
        binding = self._binding_results()
        judged = self._without_special_codes(binding)
        dissent = dissenting_lanes(judged, self.fitted_choices, self.declared)
        agreeing = judged.ignoring(elements=np.isin(LANES, dissent.lanes)) if dissent else judged
        choices, found = findings(agreeing, self.fitted_choices, self.declared, self.mismatched)
        # If whole ranges of input are rounded in a way that no key states, the report tabulates them. The
        # table says what the elements really do, so it takes the place of any guesses about them.
        if table_lines := rounding_table_lines(self.sample, choices, self.declared):
            choices, found = _without_guessed_elements(agreeing, choices, self.declared, found)
        found = [*self._faults_without_a_key(), *found]
        findings_in_every_lane, lane_clauses = split_by_lanes(found, dissent)

        lanes_are_explained = dissent is not None and dissent.fault is not None
        aspects = aspect_reports(binding, choices, labels)
        guesses = "; ".join(finding.descriptions[0] for finding in found if not finding.is_sure)
        caveats = [f"only a guess, since it does not fit throughout: {guesses}"] if guesses else []
        remarks = [*aspect_remarks(aspects, self.conversion.row_noun, lanes_are_explained), *caveats]
        remarks += self._seen_only_in_specials(binding, judged, choices, found)
        unexplained_rows = (agreeing if lanes_are_explained else judged).misses(choices).rows
        if unexplained_rows.any() and not any(self.sample.stuck_bits):
            remarks += [*table_lines, *self._symptoms_left(choices)]
        if self.mistake:
            caveats.insert(0, f"measured as it would be without {self.mistake.description}")

        # A saved design marks a choice that only some lanes make as a guess.
        marked = [
            finding._replace(is_sure=finding.is_sure and finding in findings_in_every_lane)
            for finding in found
        ]
        unexplained = count(self.sample.misses(choices).rows)
        fit = Fit(
            self.sample.uncached(),
            choices,
            unexplained,
            remarks=tuple(caveats),
            diagnoses=(),
            findings=marked,
        )
        diagnosis = statement(judged, choices, findings_in_every_lane, lane_clauses, aspects)
        return fit, diagnosis._replace(remarks=tuple(remarks))

    def _without_special_codes(self, results: Sample) -> Sample:
        """Return an encoder's results, with the codes that it gave for NaN and Inf inputs left unjudged.

        So are those for a zero under a scale byte that the fit reads as zero, since 0 / 0 is NaN too.
        Encoders often leave such codes to chance, so they must not stand in the way of a finding. They stay
        judged if nothing else breaks the design, and in the other kinds of cast.
        """
        if not results.encodes:
            return results
        quotients = results.unrounded(self.fitted_choices)  # each input divided by its scale
        without_them = results.ignoring(elements=~np.isfinite(results.input_values) | np.isnan(quotients))
        # A row can differ from the design's bits and yet be allowed by an open key, so it must be both.
        breaks_design = without_them.misses(self.declared).rows & self.mismatched
        has_bench_mistake = self.mistake is not None
        return without_them if has_bench_mistake or breaks_design.any() else results

    def _faults_without_a_key(self) -> list[Finding]:
        """Return a sure finding for each known fault that no key of a design can state.

        There are two: the bench mistake that was corrected, and a division by an unrounded scale.
        """
        faults = {self.mistake.name: self.mistake.description} if self.mistake else {}
        if self.is_scale_unrounded:
            faults["unrounded-scale"] = (
                f"elements divided by the unrounded scale, maximum / {self.conversion.result.largest:.9g}, "
                "and not by the power of two that is stored"
            )
        return [
            Finding(keys=(), names=(name,), descriptions=(description,), is_sure=True)
            for name, description in faults.items()
        ]

    def _cases_expecting(self, choices: Choices) -> list[Evidence]:
        """Return the cases, with what a converter with these choices gives as their expected results."""
        return [
            case._replace(expected=convert(choices, self.conversion, case.operand)) for case in self.cases
        ]

    def _binding_results(self) -> Sample:
        """Return the results that need explaining, with the others marked to be ignored.

        The fit has one value for each key, even for those that the design leaves as "any". A row that the fit
        does not give needs no explaining if other values of those open keys would allow it.
        """
        fit = self.fitted_choices
        if not (fit.open and self.unexplained):
            return self.sample
        # This marks, by row and lane, the results that differ from the fit's whatever the open keys are.
        forbidden = np.concatenate(
            [
                deviations(fit, self.conversion, case.operand, case.expected, case.actual)
                for case in self._cases_expecting(fit)
            ]
        )
        missed_but_allowed = self.sample.misses(fit).rows & ~forbidden.any(axis=1)
        return self.sample.ignoring(rows=missed_but_allowed)

    def _seen_only_in_specials(
        self, binding: Sample, judged: Sample, choices: Choices, found: Sequence[Finding]
    ) -> list[str]:
        """Return a remark that lists the fit's changes which show only in the codes of NaN or Inf, if any do.

        Such a change to the design is in `choices` but not among the findings, `found`. It makes no
        difference to the results in `judged`, which leave those codes out, but helps with `binding`, which
        has them.
        """
        reported = {key for finding in found for key in finding.keys} | self.declared.open
        unreported = [
            change.description
            for change in named_changes(self.conversion, choices, self.declared)
            if not reported.issuperset(change.keys)
            and score(judged, without := undone(choices, change.keys, self.declared))
            == score(judged, choices)
            and score(binding, without) > score(binding, choices)
        ]
        return [f"seen only in the code of a NaN or Inf: {'; '.join(unreported)}"] if unreported else []

    def _symptoms_left(self, choices: Choices) -> list[str]:
        """Return remarks on what the results that the fit, `choices`, does not give have in common."""
        if choices == self.declared:
            return list(self.symptoms)
        lines = symptoms(self.conversion, self._cases_expecting(choices))
        return ["against the closest design:", *(f"  {line}" for line in lines)]


def _fit_of_all_cases(as_given: _Attempt, labels: Sequence[str]) -> tuple[Fit[Choices, Sample], Diagnosis]:
    """Return the fit of a conversion's results, `as_given`, and one diagnosis for all the cases together.

    A bench mistake is looked for first, and corrected if that is possible. If there is none, a bit that is
    stuck in every result may still be found and allowed for, once the fit is known. Unless the fit explains
    the results just as they were given, the diagnosis also lists their symptoms. `labels` names the cases.
    """
    is_widespread = as_given.mismatched.mean() > _SPOILED_BY_A_BENCH_MISTAKE
    mistake = bench_mistake(as_given.conversion, as_given.declared, as_given.cases) if is_widespread else None
    if mistake and not mistake.can_be_undone:
        names = ((mistake.name,),)
        remark = f"nothing could be measured, because of {mistake.description}"
        fit = Fit(
            as_given.sample,
            as_given.declared,
            unexplained=count(as_given.mismatched),
            remarks=(remark,),
            diagnoses=(),
        )
        text = f"matches {mistake.description}"
        return fit, Diagnosis(
            text, faults=names, remarks=as_given.symptoms, findings=names, symptoms=as_given.symptoms
        )
    second_attempt = _without_bench_mistake(as_given, mistake)
    # A correction can shift rows and drop cases, so the second attempt does not say where its rows are.
    fit, diagnosis = second_attempt.diagnosed() if second_attempt else as_given.diagnosed(labels)
    if not diagnosis.faults or mistake or second_attempt:
        diagnosis = diagnosis._replace(symptoms=as_given.symptoms)
    return fit, diagnosis


def _without_bench_mistake(as_given: _Attempt, mistake: BenchMistake | None) -> _Attempt | None:
    """Return a second attempt to explain the results of `as_given`, with a bench mistake corrected in them.

    That is `mistake` if there is one, and otherwise a bit that is stuck in every result. Return None if there
    is nothing to correct, or if the correction explains hardly any more results.
    """
    if mistake and mistake.corrected:
        cases = [case for case in map(mistake.corrected, as_given.cases) if case.operand.data.size]
        corrected = _Attempt(as_given.conversion, as_given.declared, cases, as_given.earlier)
        corrected.mistake = mistake
    elif as_given.unexplained and (stuck := stuck_bit(as_given.sample, as_given.fitted_choices)):
        corrected = _Attempt(as_given.conversion, as_given.declared, as_given.cases, as_given.earlier)
        corrected.mistake, corrected.sample.stuck_bits = stuck
    else:
        return None
    if corrected.unexplained and corrected.unexplained >= _MOST_LEFT_AFTER_CORRECTION * as_given.unexplained:
        return None
    return corrected


def _without_guessed_elements(
    sample: Sample, choices: Choices, declared: Choices, found: Sequence[Finding]
) -> tuple[Choices, list[Finding]]:
    """Return the fit, `choices`, and its findings, without the guesses that affect only the elements.

    Their keys go back to the values of the design, `declared`. This is for a report that has a table of what
    the elements really do, beside which such guesses could only mislead.
    """
    kept = []
    for finding in found:
        without = undone(choices, finding.keys, declared)
        if finding.is_sure or not np.array_equal(sample.chosen_bytes(without), sample.chosen_bytes(choices)):
            kept.append(finding)
        else:
            choices = without
    return choices, kept


def _of_case_alone(as_given: _Attempt, case: Evidence, whole: Diagnosis) -> Diagnosis:
    """Return the diagnosis for one failing case, given `whole`, the diagnosis of all the cases together.

    That is `whole` itself, unless it found nothing. The case is then fitted alone, against the design in
    `as_given`. If a single fault explains it, the text names that fault, and warns that other cases lack it.
    """
    if whole.findings or whole.text.startswith("the lanes differ"):
        return whole
    _, alone = _Attempt(as_given.conversion, as_given.declared, [case], earlier=()).diagnosed()
    if len(alone.faults) != 1:
        return whole
    text = f"this case alone {alone.text}, but other cases of the conversion do not"
    return whole._replace(text=text, summary=whole.text)
