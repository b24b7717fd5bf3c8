"""Holds each of a device's values to its operator's requirement, on the device's own operands.

The model runs with every given value in place of ours. Where a value is not given and conforming devices can
differ on it, ours is a *guess*, as is all that follows from it. No bound applies to a result of guesses.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from tosa_mx.comparing.criteria import AllowList, Criteria
from tosa_mx.comparing.lineage import Lineage
from tosa_mx.comparing.nans import ONLY_NANS, NanTracker
from tosa_mx.comparing.report import Comparison, Row
from tosa_mx.comparing.ruling import Claim, Rulings, returned
from tosa_mx.comparing.tracing import BRANCHES, Event, Name, OwnRun, Subject, Tracer
from tosa_mx.interpreter import Site
from tosa_mx.ir import Operation, input_names
from tosa_mx.numerics import Tensor, is_real, unequal_elements
from tosa_mx.precision import is_determined
from tosa_mx.support.diagnostics import clip, counted, quoted, some_of
from tosa_mx.support.errors import Error, InvalidModelError, RoundingWarning, UsageError, WrongResultError
from tosa_mx.tensor_files import Results


def judge_results(
    subject: Subject,
    results: Results,
    inputs: Sequence[Tensor],
    criteria: Criteria,
    keeps_case: bool = False,
    is_from_a_run: bool = False,
) -> Comparison:
    """Judge a device's results.

    With `keeps_case`, the report holds the tensors that `extract` needs. With `is_from_a_run`, the caller ran
    the device and chose what to judge, so it is no fault if outputs are missing.
    """
    if criteria.require == "spec":
        subject = subject._replace(settings=subject.settings._replace(unit=None))
    judge = _Judge(subject, results, criteria, Lineage(keeps_case), is_from_a_run)
    with np.errstate(all="ignore"):
        why_stopped = _run(judge, inputs)
        if criteria.min_sqnr is not None and not why_stopped:
            judge.hold_outputs_to_sqnr(inputs)
        diagnoses = dict(judge.rulings.casts.diagnoses())
    if judge.rounded:
        message = f"{results}: values were rounded to the model's types: {some_of(judge.rounded)}"
        warnings.warn(message, RoundingWarning, stacklevel=3)
    if not (judge.rows or why_stopped):
        raise UsageError(
            f"{results} holds no result of @{clip(subject.function.name)}: expected names such as "
            f"{some_of(judge.names.outputs) or 'none'}; found {some_of(sorted(results.names)) or 'none'}. "
            "Rename the results, or give a single output as a .npy"
        )
    absent = [] if is_from_a_run else judge.absent_outputs()
    return Comparison(
        [replace(row, diagnosis=diagnoses.get(row.name)) for row in judge.rows],
        judge.rulings.mismatch,
        of_models=False,
        notes=why_stopped or list(judge.notes(absent)),
        is_incomplete=bool(why_stopped or absent),
    )


def _run(judge: "_Judge", inputs: Sequence[Tensor]) -> list[str]:
    """Run the judge, and return notes on why it stopped early, if it did."""
    try:
        judge.run(inputs)
    except Error as error:
        # A wrong value can break a REQUIRE further on, and so can a guess. Neither is the model's fault.
        guess = judge.last_guess if isinstance(error, InvalidModelError) else None
        if not (error.diagnostics and (guess or not all(row.accurate for row in judge.rows))):
            raise
        advice = (
            [f"the device may have had other operands there; give {quoted(guess.lacking)}"] if guess else []
        )
        return [f"nothing was judged after {error.diagnostics[0].message}", *advice]
    return []


class _Guess(NamedTuple):
    """Marks a tensor that we computed in place of the device's, which may differ from it."""

    lacking: str  # the name of the missing value that made a guess necessary
    origin: Event | None = None  # set if the tensor is an operator's only result, and its operands are known


class _Judge(Tracer):
    """Runs the model on the device's values, and makes a row for each of them."""

    def __init__(
        self, subject: Subject, results: Results, criteria: Criteria, lineage: Lineage, is_from_a_run: bool
    ) -> None:
        super().__init__(subject)
        self.rows: list[Row] = []
        self.rulings = Rulings(subject, criteria, lineage, is_from_a_run)
        self.rounded: list[str] = []
        self.last_guess: _Guess | None = None  # among the operands of the latest operation, or on its path
        self._results, self._criteria, self._lineage = results, criteria, lineage
        self._is_from_a_run = is_from_a_run
        self._allow_list, self._nans = AllowList(criteria), NanTracker()
        self._outputs: dict[str, tuple[int, Claim]] = {}  # by name, with the position of its row
        self._guesses: WeakKeyDictionary[Tensor, _Guess] = WeakKeyDictionary()
        self._narrowed: WeakSet[Tensor] = WeakSet()  # given in a wider type, which the device may have used
        self._flushable: WeakSet[Tensor] = WeakSet()  # not given, and the device may have flushed them
        self._branches: list[Operation] = []  # the branches and loops that are running
        self._paths: list[_Guess | None] = []  # for each of those, whether the way through it is a guess
        self._variables: _Guess | None = None  # After such a path, the variables may hold anything.

    def absent_outputs(self) -> list[str]:
        """Return the outputs that are not given. An operation's result may stand for those that return it."""
        given, body = self._results.names, self.subject.function.body
        assert body is not None
        inputs = {value.name for value in body.arguments}
        absent = []
        for value, names in self.names.own.items():
            if value in inputs or not any(name.text in given for name in names if not name.is_output):
                absent += [name.text for name in names if name.is_output and name.text not in given]
        return absent

    def notes(self, absent: Sequence[str]) -> Iterator[str]:
        """Yield notes on what the results lack or have too much of, and on how to get a verdict."""
        if absent:
            yield f"the results lack {counted(len(absent), 'output')}, so they cannot pass: {some_of(absent)}"
        aliases = {name for names in input_names(self.subject.function) for name in names}
        if strangers := sorted(self._results.unread() - aliases - {row.name for row in self.rows}):
            advice = "; leave out the %" if any(name.startswith("%") for name in strangers) else ""
            yield f"the run has no value named {some_of(strangers)}{advice}"
        if illegible := self._results.illegible:
            yield f"Arm's log garbles i1, i8 and a loop's values; not read: {some_of(illegible)}"
        yield from self._allow_list.notes(self.subject)
        undecided = [row for row in self.rows if row.passed is None]
        if unbounded := [row for row in undecided if row.conforms is None]:
            remedies = [] if self._is_from_a_run else ["give the missing operands"]
            if self._criteria.min_sqnr is None and any(row.sqnr_db is not None for row in unbounded):
                remedies.append("set --min-sqnr")
            advice = f"; {', or '.join(remedies)}" if remedies else ""
            yield f"TOSA bounds single operators only{advice}"
        yield from dict.fromkeys(row.advice for row in undecided if row.advice)

    def hold_outputs_to_sqnr(self, inputs: Sequence[Tensor]) -> None:
        """Measure the outputs against a run of our own, so that errors count even if each one conforms."""
        if all(row.exact for row in self.rows):
            return
        # With only one value given, the run that judged it was our own.
        events = OwnRun(self.subject, inputs).output_events if len(self.rows) > 1 else {}
        for name, (index, claim) in self._outputs.items():
            claim = claim._replace(event=events.get(name, claim.event))
            if claim.expected.shape == claim.given.shape:
                self.rows[index] = self.rulings.rule_on_output(claim, self.rows[index])

    def before(self, site: Site, operation: Operation, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        if operation.name in BRANCHES:
            self._paths.append(self._paths[-1] if self._paths else None)
            self._branches.append(operation)
        if self._paths and operation is _decider(self._branches[-1]):
            self._paths[-1] = self._paths[-1] or self._guess_among(operands[:1])
        self.last_guess = (self._paths[-1] if self._paths else None) or self._guess_among(operands)
        return super().before(site, operation, operands)

    def handle(self, event: Event) -> Sequence[Tensor]:
        guesses = [self._inherited_guess(event, tensor) for tensor in event.tensors]
        if event.operator in BRANCHES:
            self._variables = self._paths.pop() or self._variables
            self._branches.pop()
        given = [self._read(event, position) for position in range(len(event.tensors))]
        # Ours is copied, since one tensor can be several values, and each has its own standing.
        held = [
            next(iter(found.values()), None) or replace(tensor)
            for found, tensor in zip(given, event.tensors, strict=True)
        ]
        self._nans.record(event, held)
        if event.operator == "tosa.cast_to_block_scaled" and not given[1]:  # Codes need their scales.
            guesses[0] = guesses[0] or _Guess(event.name_at(1))
        for position, (found, guess) in enumerate(zip(given, guesses, strict=True)):
            if found:
                self._judge_copies(event, position, found, held, guess)
            else:
                self._note_absent(event, position, held[position], guess)
        self._lineage.record(event, held, [bool(found) for found in given])
        return held

    def _guess_among(self, tensors: Sequence[Tensor]) -> _Guess | None:
        """Return the guess that follows from using these tensors, if any of them is one."""
        return next((_Guess(self._guesses[each].lacking) for each in tensors if each in self._guesses), None)

    def _inherited_guess(self, event: Event, result: Tensor) -> _Guess | None:
        """Return the guess that a result inherits from its path, a variable or its operands, if any."""
        if self._paths and self._paths[-1]:
            return self._paths[-1]
        if event.operator == "tosa.variable_read" and self._variables:
            return self._variables
        return self._guesses.get(result) if event.passes_on else self._guess_among(event.operands)

    def _note_absent(self, event: Event, position: int, tensor: Tensor, guess: _Guess | None) -> None:
        """Record how the device's value may differ from our tensor, which stands in for it."""
        is_allowed = self._allow_list.allows(event, position)
        if not (guess or event.passes_on):
            assert event.operation is not None
            if is_allowed:
                guess = _Guess(event.name_at(position))
            elif not self._is_determined(event.operation, event):
                guess = _Guess(event.name_at(position), event if len(event.tensors) == 1 else None)
        if guess:
            self._guesses[tensor] = guess
        sources = event.sources_of(position)
        if any(each in self._narrowed for each in sources):
            self._narrowed.add(tensor)
        may_flush = event.operator in ("tosa.const", "tosa.identity")
        if may_flush or any(each in self._flushable for each in sources):
            self._flushable.add(tensor)

    def _is_determined(self, operation: Operation, event: Event) -> bool:
        """Return whether the device must have our very results, by the design or by the specification."""
        emulator = self.subject.emulator
        if emulator and emulator.fixes(operation, event.operands, event.tensors):
            return True
        return is_determined(operation, event.operands, event.tensors)

    def _read(self, event: Event, position: int) -> dict[Name, Tensor]:
        """Return the device's tensor under each of a value's names. One that overflows fails here."""
        found, like = {}, event.tensors[position]
        for name in event.names[position]:
            if name.text not in self._results.names:
                continue
            try:
                found[name], was_rounded = self._results.read(name.text, like.type, like.scales)
            except WrongResultError as error:
                claim = self._claim(event, position, name, event.tensors, None)
                self.rows.append(self.rulings.rule_on_unreadable(claim, str(error)))
                continue
            if was_rounded and not is_real(like.format):
                raise UsageError(f"{self._results}: {quoted(name.text)} is {like.type}, but holds fractions")
            if was_rounded:
                self.rounded.append(name.text)
                self._narrowed.add(found[name])
        return found

    def _judge_copies(
        self, event: Event, position: int, given: dict[Name, Tensor], held: list[Tensor], guess: _Guess | None
    ) -> None:
        """Judge a value under each name that it is given by: its own, and an output's. Blame it only once."""
        first, first_row = held[position], None
        is_returned = any(name.is_output for name in event.names[position])
        is_given_as_output = any(name.is_output for name in given)
        for name, tensor in given.items():
            actual = [*held[:position], tensor, *held[position + 1 :]]
            claim = self._claim(event, position, name, actual, guess)
            if first_row and not unequal_elements(first, tensor).any():
                row = returned(first_row, name.text)
            elif guess and guess.origin:  # It was only passed on, out of the region or call that computed it.
                inner = self._claim(guess.origin, 0, name, [tensor], None)
                row = self.rulings.rule_on(inner._replace(is_allowed=inner.is_allowed or claim.is_allowed))
            else:
                row = self.rulings.rule_on(claim)
            first_row = first_row or row
            if name.is_output or (is_returned and not is_given_as_output):
                self._outputs[name.text] = len(self.rows), claim
                if row.passed and self._nans.shows_nothing(first) and not claim.is_allowed:
                    row = replace(row, passed=None, remark=ONLY_NANS)
            elif event.is_input and row.exact:
                continue
            self.rows.append(row)

    def _claim(
        self, event: Event, position: int, name: Name, actual: Sequence[Tensor], guess: _Guess | None
    ) -> Claim:
        return Claim(
            event,
            position,
            name,
            actual,
            is_allowed=self._allow_list.allows(event, position),
            lacking=guess.lacking if guess else None,
            has_wider_operand=any(each in self._narrowed for each in event.sources_of(position)),
            flushable=[each in self._flushable for each in event.operands],
        )


def _decider(branch: Operation) -> Operation:
    """Return the operation whose first operand decides the way through a branch or a loop."""
    return branch if branch.name == "tosa.cond_if" else branch.regions[0].operations[-1]
