"""Diagnoses one conversion: it checks the testbench, fits the converter, and words what is found."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tosa_mx.designs import LANE_COUNT, LANES, Conversion, count, differences
from tosa_mx.designs.converter import TOSA, Choices, convert, deviations
from tosa_mx.diagnosis.bench_mistakes import BenchMistake
from tosa_mx.diagnosis.casts.bench import bench_mistake, stuck_bit
from tosa_mx.diagnosis.casts.changes import undone
from tosa_mx.diagnosis.casts.element_measures import divides_by_unrounded_scale
from tosa_mx.diagnosis.casts.findings import findings
from tosa_mx.diagnosis.casts.measurements import CastMeasurements
from tosa_mx.diagnosis.casts.naming import named_changes
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.statement import LaneFault, aspect_reports, statement, with_alternatives
from tosa_mx.diagnosis.casts.symptoms import symptoms, wrong_ranges
from tosa_mx.diagnosis.evidence import Evidence
from tosa_mx.diagnosis.fits import Diagnosis, Finding, Fit
from tosa_mx.diagnosis.search import best_fit, score

_MOST_FAULTY_LANES = LANE_COUNT // 2
_FEWEST_WRONG_IN_A_LANE = 4  # Fewer may share a lane by chance.
_SPOILED_BY_A_BENCH_MISTAKE = 1 / 8  # the least share of the rows
_MOST_LEFT_AFTER_CORRECTION = 0.95  # A bench mistake is believed only if correcting it explains more.
_MOST_CASES_ALONE = 2  # failing cases that are also fitted one by one


def diagnose(
    conversion: Conversion, cases: Sequence[Evidence], declared: Choices = TOSA
) -> list[Diagnosis | None]:
    """Return a diagnosis for each case, or None for a case that is exact."""
    return list(examine(conversion, declared, cases).diagnoses)


def examine(
    conversion: Conversion,
    declared: Choices,
    cases: Sequence[Evidence],
    earlier: Sequence[Choices] = (),
    labels: Sequence[str] = (),
) -> Fit[Choices, Sample]:
    """Fit a converter to the results of one conversion, and diagnose each case that is not exact.

    `earlier` holds the fits of the same converter's other conversions, and `labels` the names of the cases.
    """
    with np.errstate(all="ignore"):
        given = _Attempt(conversion, declared, cases, earlier)
        if not any(given.failing):
            return Fit(given.sample.uncached(), given.choices, given.unexplained, (), [None] * len(cases))
        is_widespread = given.mismatched.mean() > _SPOILED_BY_A_BENCH_MISTAKE
        mistake = bench_mistake(conversion, declared, cases) if is_widespread else None
        if mistake and not mistake.corrected:
            names = ((mistake.name,),)
            diagnosis = Diagnosis(f"matches {mistake.description}", names, given.symptoms, names)
            remark = f"nothing could be measured, because of {mistake.description}"
            fit = Fit(given.sample, declared, count(given.mismatched), (remark,), [diagnosis])
        elif corrected := _without_bench_mistake(given, mistake):
            fit = corrected.diagnosed()
        else:
            fit = given.diagnosed(labels)
        (whole,) = fit.diagnoses
        assert whole
        if not whole.faults or mistake or corrected:
            whole = whole._replace(symptoms=given.symptoms)
        are_few = sum(given.failing) <= min(_MOST_CASES_ALONE, len(cases) / 2)
        diagnoses = [
            None if not failed else _of_case_alone(given, case, whole) if are_few else whole
            for case, failed in zip(cases, given.failing, strict=True)
        ]
        return replace(fit, diagnoses=diagnoses)


class _Attempt:
    """An attempt to explain a conversion's results, as they were given or with a bench mistake corrected."""

    def __init__(
        self, conversion: Conversion, declared: Choices, cases: Sequence[Evidence], earlier: Sequence[Choices]
    ) -> None:
        self.conversion, self.declared, self.cases, self.earlier = conversion, declared, cases, earlier
        wrong = [deviations(declared, conversion, *case).any(axis=1) for case in cases]
        self.failing = [bool(rows.any()) for rows in wrong]
        self.mismatched = np.concatenate(wrong)  # the rows that the design does not allow
        self.sample = Sample.of(conversion, cases)
        self.mistake: BenchMistake | None = None

    @cached_property
    def is_scale_unrounded(self) -> bool:
        """Return whether this is an encoder that divides its elements by a scale that it has not rounded."""
        return self.sample.encodes and divides_by_unrounded_scale(self.sample)

    @cached_property
    def choices(self) -> Choices:
        """Return the best fit. The keys that the design leaves open are fitted too."""
        wrong, sample = self.mismatched, self.sample
        if self.declared.open:
            masks = (differences(self.conversion, case.expected, case.actual) for case in self.cases)
            wrong = np.concatenate([mask.any(axis=1) for mask in masks])
        if not wrong.any():
            return self.declared
        if self.is_scale_unrounded:  # No key gives such elements, so only the scales can be fitted.
            sample = sample.ignoring(np.ones(LANE_COUNT, bool))
        known = [self.declared, *self.earlier, TOSA.changed({"open": self.declared.open})]
        return best_fit(sample, CastMeasurements(sample, self.declared), known, wrong)

    @cached_property
    def unexplained(self) -> int:
        """Return the number of rows that the best fit does not give."""
        return count(self.sample.misses(self.choices).rows) if any(self.failing) or self.declared.open else 0

    @cached_property
    def symptoms(self) -> tuple[str, ...]:
        return tuple(symptoms(self.conversion, self.cases))

    def diagnosed(self, labels: Sequence[str] = ()) -> Fit[Choices, Sample]:
        """Return the fit, with one diagnosis that speaks of all the cases together."""
        binding = self._binding_results()
        # No finding says which code a NaN or Inf gets under a finite scale, unless nothing else is wrong.
        # That includes the NaN that 0 / 0 gives.
        is_special = ~np.isfinite(binding.numbers) | np.isnan(binding.unrounded(self.choices))
        judged = binding.ignoring(is_special) if binding.encodes else binding
        if not (self.mistake or judged.misses(self.declared).rows[self.mismatched].any()):
            judged = binding
        lane_fault = _lane_fault(judged, self.choices)
        sound = judged.ignoring(np.isin(LANES, lane_fault.lanes)) if lane_fault else judged
        choices, found = findings(sound, self.choices, self.declared, self.mismatched)
        if ranges := wrong_ranges(self.sample, choices, self.declared):
            # This table says what the elements do, so guesses about them could only mislead.
            for guess in [finding for finding in found if not finding.is_sure]:
                without = undone(choices, guess.keys, self.declared)
                if np.array_equal(sound.chosen_bytes(without), sound.chosen_bytes(choices)):
                    choices = without
                    found.remove(guess)
        found = [*self._faults_without_a_key(), *found]

        lanes_explain_elements = bool(lane_fault and lane_fault.description)
        aspects, remarks = aspect_reports(binding, choices, labels, lanes_explain_elements)
        caveats = []
        if guesses := [finding.descriptions[0] for finding in found if not finding.is_sure]:
            caveats.append(f"only a guess, since it does not fit throughout: {'; '.join(guesses)}")
        remarks += [*caveats, *self._seen_only_in_specials(binding, judged, choices, found)]
        left = (sound if lanes_explain_elements else judged).misses(choices).rows
        if left.any() and not any(self.sample.stuck_bits):
            remarks += [*ranges, *self._symptoms_left(choices)]
        if self.mistake:
            caveats.insert(0, f"measured as it would be without {self.mistake.description}")
        diagnosis = statement(judged, choices, found, lane_fault, aspects)._replace(remarks=tuple(remarks))
        unexplained = count(self.sample.misses(choices).rows)
        return Fit(self.sample.uncached(), choices, unexplained, tuple(caveats), [diagnosis], found)

    def _faults_without_a_key(self) -> list[Finding]:
        """Return the findings that no design can hold."""
        faults = {self.mistake.name: self.mistake.description} if self.mistake else {}
        if self.is_scale_unrounded:
            faults["unrounded-scale"] = (
                f"elements divided by the unrounded scale, maximum / {self.conversion.result.largest:.9g}, "
                "and not by the power of two that is stored"
            )
        return [Finding((), (name,), (description,), True) for name, description in faults.items()]

    def _cases_under(self, choices: Choices) -> list[Evidence]:
        """Return the cases with the results of these choices as their expected results."""
        return [
            case._replace(expected=convert(choices, self.conversion, case.operand)) for case in self.cases
        ]

    def _binding_results(self) -> Sample:
        """Return the results that need explaining. A row that is right because of an "any" is left out."""
        if not (self.choices.open and self.unexplained):
            return self.sample
        broken = [
            deviations(self.choices, self.conversion, *case) for case in self._cases_under(self.choices)
        ]
        allowed = self.sample.misses(self.choices).rows & ~np.concatenate(broken).any(axis=1)
        return self.sample.ignoring(allowed[:, None], rows=allowed)

    def _seen_only_in_specials(
        self, binding: Sample, judged: Sample, choices: Choices, found: Sequence[Finding]
    ) -> list[str]:
        """Return a remark on the fit's changes that show only in the elements that `judged` ignores."""
        reported = {key for finding in found for key in finding.keys} | self.declared.open
        slight = [
            change.description
            for change in named_changes(self.conversion, choices, self.declared)
            if not reported.issuperset(change.keys)
            and score(judged, without := undone(choices, change.keys, self.declared))
            == score(judged, choices)
            and score(binding, without) > score(binding, choices)
        ]
        return [f"seen only in the code of a NaN or Inf: {'; '.join(slight)}"] if slight else []

    def _symptoms_left(self, choices: Choices) -> list[str]:
        """Return remarks on what the results that these choices do not give have in common."""
        if choices == self.declared:
            return list(self.symptoms)
        lines = symptoms(self.conversion, self._cases_under(choices))
        return ["against the closest design:", *(f"  {line}" for line in lines)]


def _without_bench_mistake(given: _Attempt, mistake: BenchMistake | None) -> _Attempt | None:
    """Return a second attempt, in which the given mistake is corrected, or else a stuck bit is allowed for.

    Return None if there is nothing to correct, or if the correction explains hardly any more results.
    """
    if mistake and mistake.corrected:
        cases = [case for case in map(mistake.corrected, given.cases) if case.operand.data.size]
        corrected = _Attempt(given.conversion, given.declared, cases, given.earlier)
        corrected.mistake = mistake
    elif given.unexplained and (stuck := stuck_bit(given.sample, given.choices)):
        corrected = _Attempt(given.conversion, given.declared, given.cases, given.earlier)
        corrected.mistake, corrected.sample.stuck_bits = stuck
    else:
        return None
    if corrected.unexplained and corrected.unexplained >= _MOST_LEFT_AFTER_CORRECTION * given.unexplained:
        return None
    return corrected


def _of_case_alone(given: _Attempt, case: Evidence, whole: Diagnosis) -> Diagnosis:
    """Return the diagnosis for one failing case, given `whole`, the diagnosis of all the cases together.

    That is `whole` itself, unless it found nothing. The case is then fitted alone, and if a single fault
    explains it, the text names that fault and warns that the other cases do not show it.
    """
    if whole.findings or whole.text.startswith("the lanes differ"):
        return whole
    (alone,) = _Attempt(given.conversion, given.declared, [case], ()).diagnosed().diagnoses
    if not (alone and len(alone.faults) == 1):
        return whole
    text = f"this case alone {alone.text}, but other cases of the conversion do not"
    return whole._replace(text=text, summary=whole.text)


def _lane_fault(sample: Sample, choices: Choices) -> LaneFault | None:
    """Return the lanes that hold every unexplained element, or None if those are not confined to a few.

    The description says what these lanes do, if a stuck output, a stuck bit or a fit of their own tells.
    """
    misses = sample.misses(choices)
    counts = misses.elements.sum(axis=0)
    lanes = tuple(np.flatnonzero(counts).tolist())
    are_few = len(counts) == LANE_COUNT and 0 < len(lanes) <= _MOST_FAULTY_LANES
    if not are_few or counts[counts > 0].min() < _FEWEST_WRONG_IN_A_LANE:
        return None
    if len(codes := np.unique(sample.results(choices)[:, lanes])) == 1:
        return LaneFault(lanes, f"an output stuck at code {int(codes[0]):#x}")
    alone = sample.ignoring(~np.isin(LANES, lanes), rows=misses.scales)
    if stuck := stuck_bit(alone, choices, lanes):
        trial = alone.uncached()
        trial.stuck_bits, trial.ignored = stuck[1], alone.ignored
        if not score(trial, choices):
            return LaneFault(lanes, stuck[0].description)
    wrong = alone.misses(choices).rows
    theirs = best_fit(alone, CastMeasurements(alone, choices), [choices], wrong)
    found = [] if score(alone, theirs) else findings(alone, theirs, choices, wrong)[1]
    return LaneFault(lanes, " and ".join(map(with_alternatives, found)) or None)
