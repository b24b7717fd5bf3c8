"""Finds the operations that may be to blame for a wrong value: all since the last values that were seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tosa_mx.comparing.tracing import Event
from tosa_mx.ir import CONSTANTS, Operation, TensorType
from tosa_mx.numerics import Tensor


class Link(NamedTuple):
    """One value of one run. A loop gives a new one in each iteration."""

    number: int  # Later values have higher numbers.
    type: TensorType
    tensor: Tensor | None = None  # This is kept for a value that was seen, if a case is to be extracted.


class Step(NamedTuple):
    """One execution of an operation."""

    name: str  # of its first result
    operation: Operation
    operands: tuple[Link, ...]
    results: tuple[Link, ...]

    @property
    def is_constant(self) -> bool:
        return self.operation.name in CONSTANTS


@dataclass(frozen=True, eq=False)
class _Origin:
    link: Link
    step: Step | None = None  # None if the value was seen, so that nothing before it can be to blame
    parents: tuple["_Origin", ...] = ()


class Lineage:
    """Follows a run, and remembers how each value that was not seen came about."""

    def __init__(self, keeps_tensors: bool) -> None:
        self._keeps_tensors, self._numbers = keeps_tensors, count()
        self._origins: WeakKeyDictionary[Tensor, _Origin] = WeakKeyDictionary()

    def record(self, event: Event, held: Sequence[Tensor], seen: Sequence[bool]) -> None:
        """Remember where an event's values came from. `held` has a new tensor object for each of them."""
        step, parents = self._step(event) if event.operation and held else (None, ())
        for position, tensor in enumerate(held):
            if seen[position] or event.is_input:
                # The copy shares its arrays, and does not keep the dictionary's weak key alive.
                kept = Tensor(tensor.element, tensor.data, tensor.scales) if self._keeps_tensors else None
                self._origins[tensor] = _Origin(Link(next(self._numbers), tensor.type, kept))
            elif step is None:  # A region's argument is an operand of the operation around it.
                self._origins[tensor] = self._origins[event.tensors[position]]
            else:
                self._origins[tensor] = _Origin(step.results[position], step, parents)

    def has_unseen_operands(self, event: Event) -> bool:
        """Return whether any operand was neither seen nor a constant."""
        steps = (self._origins[operand].step for operand in event.operands)
        return any(step and not step.is_constant for step in steps)

    def steps_to(self, event: Event) -> list[Step]:
        """Return the steps from the values that were seen up to the event, in the order of execution."""
        if event.operation is None:
            return []
        last, parents = self._step(event)
        steps, pending = {last.results[0].number: last}, list(parents)
        while pending:
            origin = pending.pop()
            if origin.step and origin.step.results[0].number not in steps:
                steps[origin.step.results[0].number] = origin.step
                pending += origin.parents
        return [steps[number] for number in sorted(steps)]

    def _step(self, event: Event) -> tuple[Step, tuple[_Origin, ...]]:
        assert event.operation is not None
        parents = tuple(self._origins[operand] for operand in event.operands)
        results = tuple(Link(next(self._numbers), tensor.type) for tensor in event.tensors)
        return Step(event.name_at(0), event.operation, tuple(each.link for each in parents), results), parents
