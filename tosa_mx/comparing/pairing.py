"""Runs two models side by side, and measures each value that they share as soon as both have it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_mx.comparing.criteria import AllowList, Criteria
from tosa_mx.comparing.lineage import Lineage
from tosa_mx.comparing.losses import OwnLosses
from tosa_mx.comparing.matching import Matching
from tosa_mx.comparing.measures import distance
from tosa_mx.comparing.mismatch import Mismatch
from tosa_mx.comparing.nans import ONLY_NANS, NanTracker
from tosa_mx.comparing.report import Comparison, Row, count_remark, huge_elements_remark
from tosa_mx.comparing.tracing import Event, Name, Subject, Tracer
from tosa_mx.numerics import Tensor, is_real, real_values, to_user, unequal_elements
from tosa_mx.tensor_files import fit_inputs, wanted_inputs

# A value's name in the first model and how often it has been computed, or an output's name and 0.
_Key = tuple[str, int]


class ModelPair(NamedTuple):
    """Two models, and how to compare them on any inputs."""

    first: Subject
    second: Subject
    matching: Matching
    criteria: Criteria
    rank: bool = False
    keeps_case: bool = False  # whether a report holds the tensors that an extracted case needs
    allow_overflow: bool = False

    def second_inputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the first model's inputs in the second's order, rounded where its types are narrower."""
        limit, fitted = self.second.settings.max_tensor_bytes, []
        for index, wanted in zip(self.matching.input_order, wanted_inputs(self.second.function), strict=True):
            tensor = inputs[index]
            if tensor.type != wanted.type:
                # Codes of one type mean nothing to another, so the numbers are passed.
                numbers = to_user(tensor) if tensor.element == wanted.type.element else real_values(tensor)
                (tensor,) = fit_inputs([numbers], [wanted], limit, allow_overflow=self.allow_overflow)
            fitted.append(tensor)
        return fitted

    def compare(self, inputs: Sequence[Tensor], second_inputs: Sequence[Tensor]) -> Comparison:
        """Run both models side by side, and report on every value that they share."""
        follower = _Follower(self.second, self.matching, second_inputs)
        leader = _Leader(self, follower)
        with np.errstate(all="ignore"):
            leader.run(inputs)
            follower.finish()
        notes = [*self.matching.notes, *leader.allow_list.notes(self.first)]
        has_losses = any(row.is_changed and row.sqnr_db is not None and not row.exact for row in leader.rows)
        if has_losses and not self.rank:
            notes.append("`tosa-mx compare --rank` lists the changed operators that lose most")
        comparison = Comparison(leader.rows, leader.mismatch, of_models=True, notes=notes)
        return comparison if comparison.first_failure else replace(comparison, mismatch=None)


class _Offer(NamedTuple):
    """The second model's side of a shared value."""

    tensor: Tensor
    recipe: tuple[object, ...]


def _recipe(event: Event) -> tuple[object, ...]:
    """Return enough of an operation to tell whether a rewrite changed it."""
    return (event.operator, *(each.element for each in event.operands))


class _Keys:
    """Gives a shared value of either model the key under which the two runs exchange it."""

    def __init__(self, values: Mapping[str, str], outputs: Mapping[str, str]) -> None:
        self._values, self._outputs = values, outputs
        self._counts: Counter[str] = Counter()

    def of(self, event: Event, position: int) -> dict[Name, _Key]:
        """Return the key for each name of one of an event's values, if the other model has that value."""
        shared_as = None if event.is_input else self._values.get(event.site.name_of(event.values[position]))
        keys = {}
        for name in event.names[position]:
            if name.is_output:
                keys[name] = self._outputs[name.text], 0
            elif shared_as is not None:
                self._counts[shared_as] += 1
                keys[name] = shared_as, self._counts[shared_as]
        return keys


class _Follower(Tracer):
    """Runs the second model only as far as it must, and keeps a shared value only until it is taken."""

    def __init__(self, subject: Subject, matching: Matching, inputs: Sequence[Tensor]) -> None:
        super().__init__(subject)
        self._keys = _Keys(matching.values, matching.outputs)
        self._offers: dict[_Key, _Offer] = {}
        self._steps = self.steps(inputs)

    def handle(self, event: Event) -> Sequence[Tensor]:
        for position, tensor in enumerate(event.tensors):
            for key in self._keys.of(event, position).values():
                self._offers[key] = _Offer(tensor, _recipe(event))
        return event.tensors

    def take(self, key: _Key) -> _Offer | None:
        """Run until a value is computed, and return it. Return None if the run takes another branch."""
        if key not in self._offers:
            for _ in self._steps:
                if key in self._offers:
                    break
        return self._offers.pop(key, None)

    def finish(self) -> None:
        """Run what is left, as it may still break a REQUIRE."""
        for _ in self._steps:
            self._offers.clear()


class _Leader(Tracer):
    """Runs the first model, and makes a row for each value that the second has too."""

    def __init__(self, pair: ModelPair, follower: _Follower) -> None:
        super().__init__(pair.first)
        self.rows: list[Row] = []
        self.mismatch: Mismatch | None = None
        self.allow_list = AllowList(pair.criteria)
        self._follower, self._criteria = follower, pair.criteria
        shared, outputs = pair.matching.values.values(), pair.matching.outputs.values()
        self._keys = _Keys({name: name for name in shared}, {name: name for name in outputs})
        self._losses = OwnLosses() if pair.rank else None
        self._lineage, self._nans = Lineage(pair.keeps_case), NanTracker(counts_infinities=True)

    def handle(self, event: Event) -> Sequence[Tensor]:
        offers = [self._offers_for(event, position) for position in range(len(event.tensors))]
        # The tensors are copied, since one can be several values, and each has its own standing.
        held = [replace(tensor) for tensor in event.tensors]
        theirs = [
            next((offer.tensor for offer in found.values()), ours)
            for found, ours in zip(offers, held, strict=True)
        ]
        self._nans.record(event, held)
        is_equal = [False] * len(held)
        for position, found in enumerate(offers):
            is_allowed = self.allow_list.allows(event, position)
            for count, (name, offer) in enumerate(found.items()):
                actual = [*theirs[:position], offer.tensor, *theirs[position + 1 :]]
                row = self._measure(event, position, name, actual, is_allowed)
                if not count and offer.recipe != _recipe(event):
                    row = self._changed(row, event, position, offer.tensor)
                needs_evidence = row.is_output and row.passed and not is_allowed
                if needs_evidence and self._nans.shows_nothing(held[position]):
                    row = replace(row, passed=None, remark=ONLY_NANS)
                self.rows.append(row)
                is_equal[position] |= row.exact
        self._lineage.record(event, held, is_equal)
        if self._losses:
            self._losses.pair(held, theirs)
        return held

    def _offers_for(self, event: Event, position: int) -> dict[Name, _Offer]:
        offers = {name: self._follower.take(key) for name, key in self._keys.of(event, position).items()}
        return {name: offer for name, offer in offers.items() if offer}

    def _changed(self, row: Row, event: Event, position: int, theirs: Tensor) -> Row:
        """Mark the row of an operation that the second model changed, and measure its loss for `--rank`."""
        if self._losses and row.sqnr_db is not None and not row.exact:
            row = replace(row, own_sqnr_db=self._losses.own_sqnr(event, position, theirs))
        return replace(row, is_changed=True)

    def _measure(
        self, event: Event, position: int, name: Name, actual: list[Tensor], is_allowed: bool
    ) -> Row:
        """Return the row of one value, and remember it if it is the first to fail."""
        ours, theirs = event.tensors[position], actual[position]
        place = (event.operation and event.operation.location) or str(ours.type)
        row = Row(
            name.text,
            event.operator,
            exact=False,
            conforms=None,
            sqnr_db=None,
            is_output=name.is_output,
            place=place,
        )
        wrong = unequal_elements(ours, theirs) if ours.shape == theirs.shape else None
        if wrong is not None and not wrong.any():
            return replace(row, exact=True, passed=True, sqnr_db=math.inf if is_real(ours.format) else None)

        retyping = f"{ours.type} became {theirs.type}" if ours.type != theirs.type else ""
        decibels, huge_elements = (None, 0) if wrong is None else distance(ours, theirs)
        reaches = self._criteria.reaches(decibels)
        passed = is_allowed if reaches is None else reaches
        row = replace(row, sqnr_db=decibels, passed=passed, allowed=is_allowed)
        row = row.remarking(
            "allowed" if is_allowed and passed else "", retyping, huge_elements_remark(huge_elements)
        )
        if name.is_output and not is_allowed:
            row = self._criteria.unless_drowned(row, ours, theirs)
        if wrong is not None and decibels is None and not retyping:
            row = row.remarking(count_remark(wrong))
        if wrong is not None and (is_allowed or (not passed and (name.is_output or self.mismatch is None))):
            row = row.with_largest_error(ours, theirs, wrong)
        if not passed and self.mismatch is None:
            complaint = "differs" if reaches is None else self._criteria.shortfall()
            complaint += f": {retyping}" if retyping else ""
            steps = self._lineage.steps_to(event)
            self.mismatch = Mismatch(
                self.subject, event, position, name.text, actual, complaint, wrong, steps=steps
            )
        return row
