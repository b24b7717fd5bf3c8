"""The verdict on one of a device's values, once it is known what that value can be held to."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.comparing.criteria import Criteria
from tosa_mx.comparing.diagnosing import InexactCasts
from tosa_mx.comparing.lineage import Lineage
from tosa_mx.comparing.measures import distance
from tosa_mx.comparing.mismatch import Mismatch
from tosa_mx.comparing.report import Row, count_remark, huge_elements_remark
from tosa_mx.comparing.tracing import Event, Name, Subject
from tosa_mx.interpreter import unrounded
from tosa_mx.numerics import Array, Tensor, unequal_elements
from tosa_mx.precision import CASTS, Allowance, allowances, exactly
from tosa_mx.support.diagnostics import counted, quoted

_WIDER_OPERAND = "an operand was given in a wider type"
_REMEDIES = "say how close is close enough with --min-sqnr, or accept the bound with --require spec"
_WIDE_BOUND = f"TOSA's bound is too wide to show that these values are right; {_REMEDIES}"
_MORE_SUMS = (
    "a sound sum and a faulty one could both give these values; compare a larger batch or shorter sums, "
    f"or {_REMEDIES}"
)


class Claim(NamedTuple):
    """A device's tensor for one value, and what is known about the operands that it came from."""

    event: Event
    position: int
    name: Name
    actual: Sequence[Tensor]  # one for each of the event's values
    is_allowed: bool
    lacking: str | None = None  # a value that the results lack, without which no bound applies
    has_wider_operand: bool = False  # whether the device may have used more bits than the model's type has
    flushable: Sequence[bool] = ()  # for each operand, whether the device may have flushed its subnormals

    @property
    def expected(self) -> Tensor:
        return self.event.tensors[self.position]

    @property
    def given(self) -> Tensor:
        return self.actual[self.position]


class Rulings:
    """Gives each claim its row, and remembers the first failure."""

    def __init__(self, subject: Subject, criteria: Criteria, lineage: Lineage, is_from_a_run: bool) -> None:
        self.mismatch: Mismatch | None = None
        self.casts = InexactCasts()
        self._subject, self._criteria, self._lineage = subject, criteria, lineage
        # These words come before the name of a value that was not given.
        self._absence = "that run did not show" if is_from_a_run else "the results lack"

    @property
    def has_failure(self) -> bool:
        return self.mismatch is not None and self.mismatch.is_failure

    def rule_on(self, claim: Claim) -> Row:
        """Judge a value by the design if one covers it, or else by TOSA's bound, or else by its SQNR."""
        masks = list(map(unequal_elements, claim.event.tensors, claim.actual))
        wrong, (decibels, huge_elements) = masks[claim.position], distance(claim.expected, claim.given)
        row = _passing(claim.name, claim.event.operator, not wrong.any(), decibels)
        if not claim.lacking and (forbidden := self._forbidden(claim)) is not None:
            if claim.has_wider_operand and forbidden.any():
                return self._without_a_bound(claim, row, forbidden, _WIDER_OPERAND)
            return self._under_the_design(claim, row, forbidden)
        # A chain of conforming operators gives the same bits as ours, even where its values are missing.
        if row.exact and (claim.lacking or not any(mask.any() for mask in masks)):
            return row
        if claim.lacking:
            row = self._without_a_bound(claim, row, wrong, f"{self._absence} {quoted(claim.lacking)}")
        else:
            row = self._under_a_bound(claim, row, wrong)
        return row.remarking(huge_elements_remark(huge_elements))

    def rule_on_output(self, claim: Claim, row: Row) -> Row:
        """Hold an output to `--min-sqnr`. The claim's event has the outputs of a run of our own."""
        decibels, huge_elements = distance(claim.expected, claim.given)
        if row.passed is False:
            return row
        if self._criteria.reaches(decibels) is not False:
            return (
                row if claim.is_allowed else self._criteria.unless_drowned(row, claim.expected, claim.given)
            )
        wrong = unequal_elements(claim.expected, claim.given)
        if not self.has_failure:
            complaint = f"{self._criteria.shortfall()}, beside the output of `run`"
            obstacle = f"{quoted(row.name)} is measured over the whole model, so no part of it can be blamed"
            self.mismatch = self._mismatch(claim, complaint, wrong, obstacle=obstacle)
        verdict = f"FAIL by its SQNR: {decibels:.1f} dB beside the output of `run`"
        if row.accurate is False:
            return replace(row, passed=False, remark=verdict).remarking(row.remark)
        row = replace(row, passed=False, remark=verdict)
        row = row.remarking(huge_elements_remark(huge_elements))
        return row.with_largest_error(claim.expected, claim.given, wrong)

    def rule_on_unreadable(self, claim: Claim, reason: str) -> Row:
        """Fail a result that holds numbers which its type does not have."""
        if not self.has_failure:
            obstacle = f"{quoted(claim.name.text)} cannot be stored in its type"
            self.mismatch = self._mismatch(claim, f"is not a {claim.expected.type}", None, obstacle)
        row = Row(
            claim.name.text, claim.event.operator, exact=False, conforms=False, sqnr_db=None, passed=False
        )
        return replace(row, is_output=claim.name.is_output, remark=f"FAIL: {reason}")

    def _forbidden(self, claim: Claim) -> Array | None:
        """Return a mask of the elements that the design forbids, or None if no design covers the operator."""
        emulator, event = self._subject.emulator, claim.event
        if not (
            emulator and event.operation and emulator.covers(event.operation, event.operands, event.tensors)
        ):
            return None
        rule = self._subject.settings.scale_rule
        return emulator.mismatches(event.operation, event.operands, event.tensors, claim.actual, rule)[
            claim.position
        ]

    def _under_the_design(self, claim: Claim, row: Row, forbidden: Array) -> Row:
        """Judge a value by the design's bits. TOSA's bound and the accuracy are only reported."""
        allowance = _allowance(claim)
        if allowance.violations.any():
            row = replace(row, conforms=False, accurate=None)
        elif allowance.inaccuracy:
            row = replace(row, accurate=False, right_bits=allowance.inaccuracy.right_bits)
        if not forbidden.any():
            return replace(
                row, remark="as designed" + ("" if row.conforms else f", but not {allowance.rule}")
            )
        self.casts.note(row.name, claim.event, claim.actual)
        if claim.is_allowed:
            return self._by_sqnr(claim, row, forbidden, "differs from the design")
        self._blame(claim, "differs from the design", forbidden)
        row = replace(row, passed=False, remark=f"FAIL: {count_remark(forbidden)} from the design")
        return row.with_largest_error(claim.expected, claim.given, forbidden)

    def _under_a_bound(self, claim: Claim, row: Row, wrong: Array) -> Row:
        """Judge a value whose operands are known by TOSA's bound, and then by its accuracy."""
        allowance = _allowance(claim)
        if not (row.exact or claim.has_wider_operand):
            self.casts.note(row.name, claim.event, claim.actual)
        if claim.has_wider_operand and (allowance.violations.any() or allowance.inaccuracy):
            return self._without_a_bound(claim, row, wrong, _WIDER_OPERAND)
        if allowance.violations.any():
            return self._beyond_the_bound(claim, replace(row, conforms=False, accurate=None), allowance)
        if allowance.inaccuracy:
            elements, bits, doubt = allowance.inaccuracy
            finding = doubt or (f"has only {counted(bits, 'right bit')}" if bits else "has no right bit")
            row = replace(row, right_bits=bits, advice=_MORE_SUMS if doubt else _WIDE_BOUND)
            return self._inaccurate(claim, row, elements, f"conforms, but {finding}")
        if claim.event.operator in CASTS and (left_open := wrong & np.isinf(allowance.above)).any():
            row = replace(row, advice=_WIDE_BOUND)
            return self._inaccurate(claim, row, left_open, "conforms only because TOSA allows any result")
        return replace(row, remark="conforms")

    def _beyond_the_bound(self, claim: Claim, row: Row, allowance: Allowance) -> Row:
        """Fail a value that does not conform, unless `--allow` exempts it."""
        fault = f"not {allowance.rule}"
        if claim.is_allowed:
            return self._by_sqnr(claim, row, allowance.violations, f"is {fault}")
        self._blame(claim, f"is {fault}", allowance.violations, allowance)
        row = replace(row, passed=False, remark=f"FAIL: {fault}")
        if self._lineage.has_unseen_operands(claim.event):
            row = row.remarking("its operands were not all given, and may be at fault")
        return row.with_largest_error(claim.expected, claim.given, allowance.violations)

    def _inaccurate(self, claim: Claim, row: Row, elements: Array, finding: str) -> Row:
        """Judge a value that conforms but is not shown to be accurate. `finding` says why it is not."""
        row = replace(row, accurate=False)
        if self._criteria.require == "spec" and not claim.is_allowed:
            return replace(row, remark=finding).with_largest_error(claim.expected, claim.given, elements)
        row = self._by_sqnr(claim, row, elements, finding)
        if row.passed is None and self.mismatch is None:
            self._blame(claim, finding, elements, is_failure=False)
        return row

    def _without_a_bound(self, claim: Claim, row: Row, wrong: Array, why: str) -> Row:
        """Judge a value to which no bound applies, as the device's operands are not known."""
        row = replace(row, conforms=None, accurate=None)
        if row.sqnr_db is None:
            row = row.remarking(count_remark(wrong))
        return self._by_sqnr(claim, row, wrong, f"has no bound, as {why}", remark=why)

    def _by_sqnr(self, claim: Claim, row: Row, wrong: Array, finding: str, remark: str | None = None) -> Row:
        """Let `--min-sqnr` and `--allow` decide. `finding` completes a sentence about the value."""
        passed = self._criteria.reaches(row.sqnr_db)
        verdict = {None: "no verdict", True: "passes by its SQNR", False: "FAIL by its SQNR"}[passed]
        if passed is False:
            self._blame(claim, f"{self._criteria.shortfall()}, and {finding}", wrong)
        elif claim.is_allowed:
            passed, verdict = True, "allowed"
        row = replace(row, passed=passed, allowed=claim.is_allowed)
        row = row.remarking(f"{verdict}: {remark or 'it ' + finding}")
        if not claim.is_allowed:
            row = self._criteria.unless_drowned(row, claim.expected, claim.given)
        if wrong.any() and (passed is False or claim.is_allowed or row.accurate is False):
            row = row.with_largest_error(claim.expected, claim.given, wrong)
        return row

    def _blame(
        self,
        claim: Claim,
        complaint: str,
        wrong: Array,
        allowance: Allowance | None = None,
        is_failure: bool = True,
    ) -> None:
        """Remember a value as the first failure, unless there has been one."""
        if not self.has_failure:
            mismatch = self._mismatch(
                claim, complaint, wrong, _WIDER_OPERAND if claim.has_wider_operand else None
            )
            steps = self._lineage.steps_to(claim.event)
            self.mismatch = replace(mismatch, allowance=allowance, steps=steps, is_failure=is_failure)

    def _mismatch(self, claim: Claim, complaint: str, wrong: Array | None, obstacle: str | None) -> Mismatch:
        event, position, name, actual = claim[:4]
        return Mismatch(
            self._subject, event, position, name.text, actual, complaint, wrong, obstacle=obstacle
        )


def returned(value: Row, name: str) -> Row:
    """Return the row of an output that equals a value just judged. Any blame stays with that value."""
    if value.conforms is None:
        return replace(value, name=name, is_output=True)
    decibels = None if value.sqnr_db is None else math.inf
    return _passing(Name(name, is_output=True), "func.return", True, decibels)


def _passing(name: Name, operator: str, is_exact: bool, decibels: float | None) -> Row:
    """Return the row of a value against which nothing has been found."""
    row = Row(name.text, operator, exact=is_exact, conforms=True, sqnr_db=decibels)
    return replace(row, passed=True, accurate=True, is_output=name.is_output)


def _allowance(claim: Claim) -> Allowance:
    """Apply the requirement of the operator that computed a value. One that is passed on must be exact."""
    event = claim.event
    if event.operation is None or event.passes_on:
        return exactly(claim.expected, claim.given)
    evaluate = partial(unrounded, like=event.tensors)
    found = allowances(
        event.operation, event.operands, event.tensors, claim.actual, evaluate, flushable=claim.flushable
    )
    return found[claim.position]
