"""Decides what is sure about a fitted unit, and says it."""

import json
from collections.abc import Iterator

import numpy as np

from tosa_mx.designs import count
from tosa_mx.designs.accumulator import KEYS, Accumulator
from tosa_mx.diagnosis.addressing import unequal
from tosa_mx.diagnosis.certainty import is_sure
from tosa_mx.diagnosis.dot_products.edits import changed, is_built_alike
from tosa_mx.diagnosis.dot_products.key_changes import ADDING_KEYS
from tosa_mx.diagnosis.dot_products.learning import Learnt
from tosa_mx.diagnosis.dot_products.phrases import phrase, pipeline
from tosa_mx.diagnosis.dot_products.rivals import Rival, choices_by_name, rivals
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.dot_products.symptoms import Symptoms
from tosa_mx.diagnosis.fits import Diagnosis, Finding

_FEWEST_EXPLAINED = 100  # Fewer results could fit by chance.
_NEGLIGIBLE = 0.001  # a share of unexplained results that need not be of a named kind
_NEXT_ROUND = "to settle this, generate a suite from the saved design, and verify that"


class Account:
    """The findings on a unit, and the diagnosis that states them."""

    def __init__(
        self, sample: DotSample, declared: Accumulator, learnt: Learnt, symptoms: Symptoms | None = None
    ) -> None:
        self._sample, self._declared, self._symptoms = sample, declared, symptoms
        # Among so many candidates, one always explains a few more results by chance.
        is_better = 2 * count(sample.wrong(learnt.unit)) < count(sample.wrong(declared))
        is_confined = symptoms is not None and bool(symptoms.words)
        self.unit = unit = learnt.unit if is_better or is_confined else declared
        self._wrong = wrong = sample.wrong(unit)
        self.unexplained = count(wrong)
        self._judged = self._trusted_results()
        self._explained = self._judged & ~wrong
        self._is_firm = (
            count(self._explained) >= _FEWEST_EXPLAINED and (self._judged & wrong).mean() <= _NEGLIGIBLE
        )
        self._rivals: list[Rival] = []
        if self._is_firm:
            survey = learnt.survey.where(~learnt.survey.wrong(unit))
            self._rivals = rivals(unit, declared, learnt.moves, survey, sample.where(self._explained))
        if self.unexplained:  # The results that were set aside may well decide the keys that did not change.
            self._rivals = [rival for rival in self._rivals if rival.changes.keys() <= self._changes().keys()]
        self.findings = [self._finding(name, value) for name, value in self._changes().items()]
        self.diagnosis = self._diagnosis()

    def _trusted_results(self) -> np.ndarray:
        """Return a mask of the results that findings rest on. It leaves out a kind that a fault spoils."""
        if self._symptoms is not None and self._symptoms.words:
            return ~self._symptoms.confined
        return np.ones(len(self._sample), bool)

    @property
    def _is_built_as_declared(self) -> bool:
        return is_built_alike(self.unit, self._declared)

    def _changes(self) -> dict[str, object]:
        """Return the choices that differ from the design's, and the main ones that had no effect in it."""
        declared, changes = choices_by_name(self._declared), {}
        for name, value in choices_by_name(self.unit).items():
            key = KEYS[name.rpartition(".")[2]]
            if value != declared.get(name, key.default) or (key.is_main and name not in declared):
                changes[name] = value
        if len(self.unit.levels()) < len(self._declared.levels()):
            changes["terms." * (len(self.unit.levels()) - 1) + "terms"] = "products"
        return changes

    def _finding(self, name: str, value: object) -> Finding:
        others = [rival.changes[name] for rival in self._rivals if name in rival.changes]
        names = tuple(dict.fromkeys(_identifier(name, each) for each in (value, *others)))
        return Finding((name,), names, (phrase(self.unit, name),), self._is_firm and self._is_sure(name))

    def _is_sure(self, name: str) -> bool:
        """Return whether no result that is trusted contradicts a choice, and enough of them confirm it."""
        if not self.unexplained:
            return True
        sample, (*inner, key) = self._sample, name.split(".")
        if key in ADDING_KEYS and sample.term_counts[self._explained].max() <= 1:
            return False  # Lone products say nothing of adding.
        declared = choices_by_name(self._declared).get(name, KEYS[key].default)
        without = changed(len(inner), {key: declared}, self.unit)
        others = sample.predicted(self._declared if without == self.unit else without)
        return is_sure(self._judged & unequal(sample.predicted(self.unit), others), self._wrong, self._judged)

    def _diagnosis(self) -> Diagnosis:
        sure = [finding for finding in self.findings if finding.is_sure]
        names = tuple(finding.names for finding in sure)
        found = "; ".join(finding.descriptions[0] for finding in sure if len(finding.names) == 1)
        found = found or ("as the design says" if self.unit == self._declared else "no one choice is settled")
        remarks = (*self._on_extremes(), *self._on_rivals())
        if self.unexplained or not self._is_firm:
            remarks = (*remarks, *self._on_symptoms(), *self._on_guesses())
            return Diagnosis(self._on_unexplained(found), (), remarks, names, symptoms=remarks)
        whole = Diagnosis(
            f"{found}. The fitted design gives every result", names, remarks, names, symptoms=remarks
        )
        if self._is_built_as_declared:
            return whole
        steps = pipeline(self.unit, self._sample.product)
        return whole._replace(
            text=f"{'. '.join(steps)}. The fitted design gives every result",
            summary="the fitted design gives every result. It has these steps:",
            remarks=(*(f"{number}. {step}" for number, step in enumerate(steps, 1)), *remarks),
        )

    def _on_extremes(self) -> Iterator[str]:
        """Yield a sentence that says how well ordinary data is reproduced, and how well the extremes are."""
        if not self.unexplained and self._is_built_as_declared:
            return
        ordinary, clauses = self._sample.is_ordinary, []
        for subject, mask in (("ordinary data", ordinary), ("the extremes", ~ordinary)):
            total, wrong = count(mask), count(mask & self._wrong)
            verdict = f"not reproduced ({wrong} of {total} results differ)" if wrong else "reproduced"
            clauses.append(f"{subject}: {verdict if total else 'not measured'}")
        yield "; ".join(clauses)

    def _on_rivals(self) -> Iterator[str]:
        """Yield a sentence for each way in which the unit could be different and give the same results."""
        own, groups = choices_by_name(self.unit), dict[tuple[str, ...], list[Rival]]()
        for rival in self._rivals:
            groups.setdefault(tuple(rival.changes), []).append(rival)
        at_the_extremes = []
        for (name, *others), group in groups.items():
            if others or name not in own:
                words = f"the unit may have {_assignments(group[0].changes)}"
            else:
                words = f"{name} may be {_either([own[name], *(rival.changes[name] for rival in group)])}"
            if any(rival.is_ordinary for rival in group):
                yield f"not settled: {words}"
            else:
                at_the_extremes.append(words)
        if at_the_extremes:
            yield f"not settled, though only at the extremes: {'; '.join(at_the_extremes)}"
        if groups and not self.unexplained:
            yield _NEXT_ROUND

    def _on_unexplained(self, found: str) -> str:
        total = len(self._sample)
        if not self._is_firm:
            return f"not settled: the closest accumulator gives {total - self.unexplained} of {total} results"
        text = f"{self.unexplained} of {total} results are unexplained"
        if self._symptoms and self._symptoms.words:
            text += f", all among the {count(self._symptoms.confined)} that {self._symptoms.words}"
        return f"{text}. On the other {count(self._explained)}: {found}"

    def _on_symptoms(self) -> Iterator[str]:
        if symptoms := self._symptoms:
            if symptoms.words and 2 * self.unexplained < count(symptoms.confined):
                kind = f"most results that {symptoms.words}"
                yield f"not settled: {kind} are explained, so that may not be the cause"
            yield from symptoms.remarks

    def _on_guesses(self) -> Iterator[str]:
        choices = choices_by_name(self.unit)
        guessed = {
            name: choices[name]
            for each in self.findings
            for name in each.keys
            if not each.is_sure and name in choices
        }
        if guessed:
            yield f"only a guess, the closest fit: {_assignments(guessed)}"


def _identifier(name: str, value: object) -> str:
    """Return the identifier of a choice in the JSON report, such as `bits=25`."""
    return f"{name}={','.join(map(str, value)) if isinstance(value, tuple) else value}"


def _assignments(choices: dict[str, object]) -> str:
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in choices.items())


def _either(values: list[object]) -> str:
    """Return a key's possible values as a phrase. Of numbers, only some near the fitted one were tried."""
    if all(isinstance(value, int) for value in values):
        return f"{', '.join(map(str, sorted(values)))}, or a number that was not tried"  # type: ignore[type-var]
    return " or ".join(map(json.dumps, values))
