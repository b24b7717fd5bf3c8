"""Decides what is sure about a fitted accumulator, and says it."""

import json
from collections.abc import Iterator
from functools import lru_cache

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import KEYS, Accumulator
from tosa_mx.diagnosis.addressing import unequal
from tosa_mx.diagnosis.certainty import is_sure
from tosa_mx.diagnosis.dot_products.alternatives import (
    Alternative,
    alternatives_to,
    choices_by_path,
    depth_and_key,
    value_or_default,
)
from tosa_mx.diagnosis.dot_products.edits import changed, is_built_alike
from tosa_mx.diagnosis.dot_products.key_changes import ADDING_KEYS
from tosa_mx.diagnosis.dot_products.learning import Learnt
from tosa_mx.diagnosis.dot_products.phrases import phrase, pipeline
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.dot_products.symptoms import Symptoms
from tosa_mx.diagnosis.fits import Diagnosis, Finding

_FEWEST_EXPLAINED = 100  # Fewer results could fit by chance.
_NEGLIGIBLE_SHARE = 0.001  # of unexplained results, which need not be of a named kind
_NEXT_ROUND = "to settle this, generate a suite from the saved design, and verify that"


class Account:
    """The findings on a unit, and the diagnosis that states them."""

    def __init__(self, sample: DotSample, declared: Accumulator, learnt: Learnt, symptoms: Symptoms) -> None:
        """Choose the fit, list how it differs from the design's accumulator `declared`, and say so.

        The learnt accumulator is the fit if it has under half the design's mismatches, or if the symptoms
        name a kind of result that holds all its mismatches. Otherwise the design stays the fit. Such a kind
        is set aside, and only the other results are judged. The fit is credible if it gives many of those,
        and very nearly all.
        """
        self._sample, self._declared, self._symptoms = sample, declared, symptoms
        self._predicted = lru_cache(maxsize=3)(sample.predicted)  # Every finding asks for the fit's values.
        # Among so many candidates, one always explains a few more results by chance.
        is_clearly_better = 2 * count(sample.wrong(learnt.fit)) < count(sample.wrong(declared))
        fails_on_one_kind = bool(symptoms.words)
        self.fit = learnt.fit if is_clearly_better or fails_on_one_kind else declared
        self._wrong = sample.wrong(self.fit)
        self.unexplained = count(self._wrong)
        self._judged = ~symptoms.confined  # `confined` marks that kind, or nothing if there is none.
        self._explained = self._judged & ~self._wrong
        is_nearly_exact = (self._judged & self._wrong).mean() <= _NEGLIGIBLE_SHARE
        self._is_credible = count(self._explained) >= _FEWEST_EXPLAINED and is_nearly_exact
        self._alternatives = self._find_alternatives(learnt) if self._is_credible else []
        self.findings = [self._finding(path, value) for path, value in self._changes().items()]
        self.diagnosis = self._diagnosis()

    def _find_alternatives(self, learnt: Learnt) -> list[Alternative]:
        """Return other choices than the fit's that give the same results, among the results that it explains.

        If some results are unexplained, only alternatives to the findings are returned, because those results
        may well decide the other keys.
        """
        survey = learnt.survey.where(~learnt.survey.wrong(self.fit))
        explained = self._sample.where(self._explained)
        found = alternatives_to(self.fit, self._declared, learnt.moves, survey, explained)
        return [
            each for each in found if not self.unexplained or each.changes.keys() <= self._changes().keys()
        ]

    def _changes(self) -> dict[str, object]:
        """Return the fit's choices that differ from the design's, by paths such as `terms.bits`.

        A main key is one that every report prints, such as `bits`. It is included even with its default value
        if it has an effect in the fit, but had none in the design.
        """
        declared, changes = choices_by_path(self._declared), {}  # This leaves out keys that have no effect.
        for path, value in choices_by_path(self.fit).items():
            _, key = depth_and_key(path)
            is_newly_in_effect = KEYS[key].is_main and path not in declared
            if value != value_or_default(declared, path) or is_newly_in_effect:
                changes[path] = value
        level_count = len(self.fit.levels())
        if level_count < len(self._declared.levels()):
            # The fit's innermost level adds products, where the design's has a further level.
            changes["terms." * (level_count - 1) + "terms"] = "products"
        return changes

    def _finding(self, path: str, value: object) -> Finding:
        """Return the finding that the key at `path` has this value, with other values that fit as well.

        It has a name for each value, such as `terms.bits=13`, and describes the fit's own value in words.
        """
        others = [each.changes[path] for each in self._alternatives if path in each.changes]
        return Finding(
            keys=(path,),
            names=tuple(dict.fromkeys(_identifier(path, each) for each in (value, *others))),
            descriptions=(phrase(self.fit, path),),
            is_sure=self._is_credible and self._is_sure(path),
        )

    def _is_sure(self, path: str) -> bool:
        """Return whether enough results confirm the finding on the key at `path`, and none contradicts it.

        The results that count are those that would change if the key had the design's value.
        """
        if not self.unexplained:
            return True
        sample, (depth, key) = self._sample, depth_and_key(path)
        if key in ADDING_KEYS and sample.term_counts[self._explained].max() <= 1:
            return False  # Results of one term say nothing of adding.
        without = changed(depth, {key: value_or_default(choices_by_path(self._declared), path)}, self.fit)
        if without == self.fit:  # The choice cannot be undone by itself.
            without = self._declared
        is_changed = self._judged & unequal(self._predicted(self.fit), self._predicted(without))
        return is_sure(is_changed, unexplained=self._wrong, related=self._judged)

    def _diagnosis(self) -> Diagnosis:
        """Return what the report says about the unit's arithmetic.

        A fit that gives every result is stated by its findings if it is built like the design, and otherwise
        as a list of steps. A fit is only partial if it leaves some unexplained, or if there are too few
        results for it to be credible. It then comes with what it leaves unexplained, and its guesses.
        """
        sure = [finding for finding in self.findings if finding.is_sure]
        names = tuple(finding.names for finding in sure)
        without_alternatives = [finding for finding in sure if len(finding.names) == 1]
        found = "; ".join(finding.descriptions[0] for finding in without_alternatives)
        found = found or ("as the design says" if self.fit == self._declared else "no one choice is settled")
        remarks = (*self._remarks_on_extremes(), *self._remarks_on_alternatives())
        # The sure findings are also listed as `faults`, but only if they explain every result.
        if self.unexplained or not self._is_credible:
            remarks = (*remarks, *self._remarks_on_symptoms(), *self._remarks_on_guesses())
            text = self._text_of_partial_fit(found)
            return Diagnosis(text, faults=(), findings=names, remarks=remarks, symptoms=remarks)
        text = f"{found}. The fitted design gives every result"
        by_findings = Diagnosis(text, faults=names, findings=names, remarks=remarks, symptoms=remarks)
        if is_built_alike(self.fit, self._declared):
            return by_findings
        steps = pipeline(self.fit, self._sample.product)
        return by_findings._replace(
            text=f"{'. '.join(steps)}. The fitted design gives every result",
            summary="the fitted design gives every result. It has these steps:",
            remarks=(*(f"{number}. {step}" for number, step in enumerate(steps, 1)), *remarks),
        )

    def _remarks_on_extremes(self) -> Iterator[str]:
        """Yield a sentence on whether the fit gives ordinary data, and data near overflow, underflow or NaN.

        There is none if the fit gives every result and is built like the design.
        """
        if not self.unexplained and is_built_alike(self.fit, self._declared):
            return
        ordinary, clauses = self._sample.is_ordinary, []
        for subject, mask in (("ordinary data", ordinary), ("the extremes", ~ordinary)):
            total, wrong = count(mask), count(mask & self._wrong)
            verdict = f"not reproduced ({wrong} of {total} results differ)" if wrong else "reproduced"
            clauses.append(f"{subject}: {verdict if total else 'not measured'}")
        yield "; ".join(clauses)

    def _remarks_on_alternatives(self) -> Iterator[str]:
        """Yield a sentence for each set of keys that the results leave open, and advice on settling them.

        Those that matter only near overflow, underflow or NaN share one sentence.
        """
        fitted, by_keys = choices_by_path(self.fit), dict[tuple[str, ...], list[Alternative]]()
        for alternative in self._alternatives:
            by_keys.setdefault(tuple(alternative.changes), []).append(alternative)
        at_the_extremes = []
        for (path, *other_paths), group in by_keys.items():
            if other_paths or path not in fitted:
                words = f"the unit may have {_assignments(group[0].changes)}"
            else:
                words = f"{path} may be {_either([fitted[path], *(each.changes[path] for each in group)])}"
            if any(each.shows_on_ordinary_data for each in group):
                yield f"not settled: {words}"
            else:
                at_the_extremes.append(words)
        if at_the_extremes:
            yield f"not settled, though only at the extremes: {'; '.join(at_the_extremes)}"
        if by_keys and not self.unexplained:
            yield _NEXT_ROUND

    def _text_of_partial_fit(self, found: str) -> str:
        """Return the report's main sentence when the fit leaves results unexplained, or rests on too few.

        `found` has the words for the sure findings, which are stated only if the fit is credible.
        """
        total = len(self._sample)
        if not self._is_credible:
            return f"not settled: the closest accumulator gives {total - self.unexplained} of {total} results"
        text = f"{self.unexplained} of {total} results are unexplained"
        if self._symptoms.words:
            text += f", all among the {count(self._symptoms.confined)} that {self._symptoms.words}"
        return f"{text}. On the other {count(self._explained)}: {found}"

    def _remarks_on_symptoms(self) -> Iterator[str]:
        """Yield what the unexplained results share, after a warning if most results like them are right."""
        symptoms = self._symptoms
        if symptoms.words and 2 * self.unexplained < count(symptoms.confined):
            kind = f"most results that {symptoms.words}"
            yield f"not settled: {kind} are explained, so that may not be the cause"
        yield from symptoms.remarks

    def _remarks_on_guesses(self) -> Iterator[str]:
        """Yield one sentence that lists the findings which are not sure, if there are any."""
        choices = choices_by_path(self.fit)
        paths = [path for finding in self.findings if not finding.is_sure for path in finding.keys]
        if guessed := {path: choices[path] for path in paths if path in choices}:
            yield f"only a guess, the closest fit: {_assignments(guessed)}"


def _identifier(path: str, value: object) -> str:
    """Return the identifier of a choice in the JSON report, such as `bits=25` or `lanes_left_out=3,7`."""
    return f"{path}={','.join(map(str, value)) if isinstance(value, tuple) else value}"


def _assignments(choices: dict[str, object]) -> str:
    """Return choices in one line, as a design file would have them, as in `sum = "aligned", bits = 13`."""
    return ", ".join(f"{path} = {json.dumps(value)}" for path, value in choices.items())


def _either(values: list[object]) -> str:
    """Return a phrase that lists a key's possible values. For numbers, it adds that others may fit."""
    if all(isinstance(value, int) for value in values):
        return f"{', '.join(map(str, sorted(values)))}, or a number that was not tried"  # type: ignore[type-var]
    return " or ".join(map(json.dumps, values))
