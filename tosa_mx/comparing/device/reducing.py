"""Cuts a device's failure down to the fewest operators that still fail on that device.

If an operator fails, or is not accurate, the search tries it alone, then with more and more of its
neighbours, and then drops those that are not needed. The case returns every value, with the wrong one as
`out0`. If only the shipped output fails, the search finds the shortest start of the model that fails, and
goes on from its last operator in the same way. That case returns only its last values, so that the device can
still fuse them. IREE's softmax, for example, is wrong only as a whole, and its case keeps all six operators.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tosa_mx.comparing.criteria import Criteria
from tosa_mx.comparing.device.exposing import Bench, Run, as_results, results_of
from tosa_mx.comparing.extraction import Case, write_case
from tosa_mx.comparing.judging import judge_results
from tosa_mx.comparing.report import Comparison, Row
from tosa_mx.ir import Operation, Value
from tosa_mx.rewrites import uses_variables
from tosa_mx.support import limits
from tosa_mx.support.diagnostics import counted, quoted
from tosa_mx.support.errors import Error
from tosa_mx.support.output import together


def extract_cases(bench: Bench, comparison: Comparison, criteria: Criteria, folder: Path) -> list[str]:
    """Write a case for the first failure of each kind of operator, and return a note on each.

    The first case goes in `folder`, and any others in folders within it.
    """
    if comparison.mismatch is None or comparison.passed:
        return ["nothing was extracted, as no value failed"]
    if why_not := comparison.mismatch.obstacle:
        return [f"nothing was extracted, as {why_not}"]
    if uses_variables(bench.subject.model):
        return ["nothing was extracted, as the model has variables"]
    notes: list[str] = []
    cases: dict[Path, Case] = {}
    for row, search in _searches(bench, comparison, criteria):
        if (found := search.smallest()) is None:
            notes.append(f"{quoted(row.name)} was not extracted, as it did not fail again in a smaller model")
            continue
        path = folder / row.operator.removeprefix("tosa.") if cases else folder
        cases[path] = _case(bench, found)
        doubt = "; fewer might do, but the search reached its limit" if search.is_exhausted else ""
        size = counted(len(found.operators), "operator")
        notes.append(
            f"{path} holds a case of {size}, in which the device gets {quoted(row.name)} wrong again{doubt}"
        )
    for path in cases:
        path.mkdir(parents=True, exist_ok=True)
    with together():
        for path, case in cases.items():
            write_case(case, criteria, path)
    return notes or ["nothing was extracted, as no operator that the device exposed is at fault"]


def _searches(bench: Bench, comparison: Comparison, criteria: Criteria) -> Iterator[tuple[Row, "_Search"]]:
    """Yield a search for each fault. The shipped outputs are searched only if no operator fails."""
    rows = [row for row in comparison.values if row.passed is False]
    rows += [row for row in comparison.values if row.passed is None and row.accurate is False]
    changed = {each.name for each in comparison.shipped or () if each.changed}
    names = bench.own_run.names.own
    sources = {
        names[value.name][0].text: (operator, value)
        for operator in bench.operators
        for value in operator.results
        if value.name in bench.observed
    }
    first_of_kind: dict[str, Row] = {}
    for row in rows:
        if row.name in sources and row.name not in changed:
            first_of_kind.setdefault(row.operator, row)
    if bench.is_complete and all(row.passed is None for row in first_of_kind.values()):
        for row in [row for row in rows if row.name in changed and row.passed is False][:1]:
            yield row, _ShippedSearch(bench, criteria, row)
    for row in list(first_of_kind.values())[: limits.MAX_EXTRACTED_CASES]:
        yield row, _OperatorSearch(bench, criteria, row, *sources[row.name])


class _Failure(NamedTuple):
    """A run of some operators in which the device showed the fault."""

    operators: Sequence[Operation]
    run: Run
    comparison: Comparison


def _case(bench: Bench, failure: _Failure) -> Case:
    run, mismatch = failure.run, failure.comparison.mismatch
    assert mismatch is not None
    subject = bench.subject_of(run)
    expected = list(subject.outputs(run.inputs).values())
    actual = [each.tensor for each in run.outputs]
    lines, command = list(mismatch.lines()), bench.device.command
    return Case(subject, run.inputs, expected, actual, lines, is_from_a_device=True, device_command=command)


class _Search:
    """Tries sets of operators on the device, and remembers the smallest that fails."""

    def __init__(self, bench: Bench, criteria: Criteria, row: Row) -> None:
        self.is_exhausted = False
        self._bench, self._criteria, self._row = bench, criteria, row
        self._tried: dict[frozenset[Operation], bool] = {}
        self._best: _Failure | None = None

    def smallest(self) -> _Failure | None:
        """Return the smallest failure that the device has really shown."""
        raise NotImplementedError

    def _outputs(self, operators: Sequence[Operation]) -> list[Value]:
        """Return the values that a piece of these operators returns."""
        raise NotImplementedError

    def _shows_the_fault(self, row: Row) -> bool:
        """Return whether a value of a piece fails, or is not accurate, as the original value was."""
        return row.passed is self._row.passed and (row.passed is False or row.accurate is False)

    def _fails(self, operators: Sequence[Operation]) -> bool:
        """Return whether the operators show the fault. Once the runs are spent, no new set of them does."""
        key = frozenset(operators)
        if not key:
            return False
        if key not in self._tried and len(self._tried) < limits.MAX_REDUCING_RUNS:
            self._tried[key] = self._try([each for each in self._bench.operators if each in key])
        self.is_exhausted |= key not in self._tried
        return self._tried.get(key, False)

    def _try(self, operators: Sequence[Operation]) -> bool:
        """Run the operators on the device, and return whether they show the fault."""
        try:
            run = self._bench.run_piece(operators, self._outputs(operators))
            given = {f"out{index}": each for index, each in enumerate(run.outputs)}
            comparison = judge_results(
                self._bench.subject_of(run), as_results(given), run.inputs, self._criteria
            )
        except Error:  # A piece that cannot be run does not show the fault.
            return False
        fails = any(map(self._shows_the_fault, comparison.values))
        if fails and (self._best is None or len(operators) < len(self._best.operators)):
            self._best = _Failure(operators, run, comparison)
        return fails

    def _grow(self, last: Operation, others: Sequence[Operation]) -> _Failure | None:
        """Add to one operator those of the others that its failure needs.

        The candidates are ordered by distance, and cut back to as few of the nearest as still fail. The
        farthest of those is then needed, and the same is done with the rest.
        """
        needed, candidates = [last], _nearest_first(last, others)
        count = 0
        while count < len(candidates) and not self._fails([last, *candidates[:count]]):
            count = 2 * count or 1
        del candidates[count:]
        while candidates:
            if self._fails([*needed, *candidates[:-1]]):
                candidates = self._fewest(needed, candidates[:-1])
            if candidates:
                needed.append(candidates.pop())
        if not self._fails(needed) and self._best is None:
            self._try([each for each in self._bench.operators if each is last or each in others])
        return self._best

    def _fewest(self, needed: Sequence[Operation], candidates: Sequence[Operation]) -> list[Operation]:
        """Return as few of the first candidates as make `needed` fail, supposing that all of them do."""
        counts = range(len(candidates))
        count = bisect_left(counts, True, key=lambda count: self._fails([*needed, *candidates[:count]]))
        return list(candidates[:count])


class _OperatorSearch(_Search):
    """Reduces the failure of one operator. Every value is exposed, as it was when the operator failed."""

    def __init__(self, bench: Bench, criteria: Criteria, row: Row, operator: Operation, value: Value) -> None:
        super().__init__(bench, criteria, row)
        self._operator, self._value = operator, value

    def smallest(self) -> _Failure | None:
        group = next(each for each in self._bench.groups() if self._operator in each)
        return self._grow(self._operator, [each for each in group if each is not self._operator])

    def _outputs(self, operators: Sequence[Operation]) -> list[Value]:
        return [self._value, *(value for value in results_of(operators) if value != self._value)]

    def _shows_the_fault(self, row: Row) -> bool:
        return row.name == "out0" and super()._shows_the_fault(row)


class _ShippedSearch(_Search):
    """Reduces a failure that exposing the values hides, so a piece returns only what it must."""

    def smallest(self) -> _Failure | None:
        *others, last = self._fewest([], self._bench.operators)
        return self._grow(last, others)

    def _outputs(self, operators: Sequence[Operation]) -> list[Value]:
        used = {value.name for operator in operators for value in operator.operands}
        hidden = used - {value.name for value in self._bench.returned}
        return [value for value in results_of(operators) if value.name not in hidden]


def _nearest_first(start: Operation, others: Sequence[Operation]) -> list[Operation]:
    """Order the operators by their distance from `start`, where two that share a value are neighbours."""
    touching: dict[str, list[Operation]] = defaultdict(list)
    for operator in others:
        for value in operator.results:
            touching[value.name].append(operator)
    computed = {*touching, *(value.name for value in start.results)}  # A shared constant is no real link.
    for operator in others:
        for value in operator.operands:
            if value.name in computed:
                touching[value.name].append(operator)
    order = [start]
    for operator in order:  # The list grows as it is read.
        values = (*operator.operands, *operator.results)
        # The operators that compute the operands come before the other users of those operands.
        groups = [touching.pop(value.name, []) for value in values]
        order += [group[0] for group in groups if group] + [each for group in groups for each in group[1:]]
    return list(dict.fromkeys([*order, *others]))[1:]
