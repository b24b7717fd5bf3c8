"""Changes the inputs that a failing operation depends on, until the model accepts them all."""

import math
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations, count, islice
from typing import NamedTuple, Protocol

from tosa_mx.interpreter import Settings
from tosa_mx.interpreter.random_inputs.draws import Shape
from tosa_mx.interpreter.random_inputs.inputs import Inputs, Sizes
from tosa_mx.interpreter.random_inputs.trial import Budget, Trial, steps_for
from tosa_mx.interpreter.random_inputs.uses import Dimension
from tosa_mx.ir import Operation, TensorType
from tosa_mx.numerics import Tensor
from tosa_mx.support.errors import Error, UsageError
from tosa_mx.tensor_files import TensorPlace, require_within

_NEAREST = 4  # the number of inputs that are suspected at first, and the factor by which that number grows


class Source(Protocol):
    """The ways to draw one input. They are numbered from 0, and a later one is more likely to be accepted."""

    def __len__(self) -> int: ...

    def draw(self, choice: int, shape: Shape) -> Tensor: ...


class _Change(NamedTuple):
    sizes: Sizes
    choices: Mapping[int, int]


# Given an operation that failed and the dimensions that can affect it, this proposes other sizes.
Resizer = Callable[[Operation, Sequence[Dimension]], Iterable[Sizes]]


class Search:
    """One search. Once `run` has succeeded, `tensors` holds the inputs, drawn by `sizes` and `choices`."""

    def __init__(
        self,
        inputs: Inputs,
        sources: Mapping[int, Source],
        sizes: Sizes,
        resizer: Resizer,
        settings: Settings,
        budget: Budget,
        refuses_nan_casts: bool = False,
    ) -> None:
        self._inputs, self._sources, self._resizer = inputs, sources, resizer
        self._max_bytes, self._budget = settings.max_tensor_bytes, budget
        self.sizes = dict(sizes)
        self.choices = dict.fromkeys(sources, 0)
        self.tensors = [
            inputs.given.get(index) or self._draw(index, inputs.shape(index, sizes), 0)
            for index in range(len(inputs.types))
        ]
        budget.earn(sum(steps_for(tensor.data.size) for tensor in self.tensors))
        self.trial = Trial(inputs, self.tensors, settings, budget, refuses_nan_casts)
        self.changes_tried = 0  # for the latest failure; none are tried if the inputs have no part in it
        # For each operator, the choices that last cured it, by the nearness of the input.
        self._cures: dict[str, dict[int, int]] = {}

    def run(self) -> bool:
        """Search, and return whether the model accepts the inputs in the end."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the real run gives them
            while failure := self.trial.advance():
                if not self._cure(*failure):
                    return False
        return True

    def _cure(self, operation: Operation, error: Error) -> bool:
        values, sizes = self._value_changes(operation), self._size_changes(operation)
        is_about_values = all(each.code == "require" for each in error.diagnostics)
        self.changes_tried = 0
        for change in chain(values, sizes) if is_about_values else chain(sizes, values):
            self.changes_tried += 1
            if self._budget.left <= 0:
                break
            if self._try(change):
                nearest = enumerate(self._suspects(operation, _NEAREST)) if change.choices else ()
                self._cures[operation.name] = {
                    rank: change.choices[index] for rank, index in nearest if index in change.choices
                }
                return True
        return False

    def _try(self, change: _Change) -> bool:
        """Make a change if it gets past the operation that failed, and return whether it did."""
        sizes = ChainMap(dict(change.sizes), self.sizes)
        changed = {*change.choices, *(index for index, _ in change.sizes)}
        shapes = {index: self._inputs.shape(index, sizes) for index in changed}
        cost = sum(steps_for(math.prod(shape)) for shape in shapes.values())
        if cost > self._budget.left:
            self._budget.spend(len(shapes))
            return False
        self._budget.spend(cost)
        try:
            tensors = {
                index: self._draw(index, shape, change.choices.get(index, self.choices[index]))
                for index, shape in shapes.items()
            }
        except UsageError:  # a tensor is over the limit on size
            return False
        if not self.trial.accepts(tensors):
            return False
        self.sizes.update(change.sizes)
        self.choices.update(change.choices)
        for index, tensor in tensors.items():
            self.tensors[index] = tensor
        return True

    def _draw(self, index: int, shape: Shape, choice: int) -> Tensor:
        type_ = TensorType(shape, self._inputs.elements[index])
        require_within(TensorPlace(None, self._inputs.names[index]), type_, self._max_bytes)
        return self._sources[index].draw(choice, shape)

    def _suspects(self, operation: Operation, most: int) -> list[int]:
        behind = self._inputs.uses.values_behind(operation)
        return list(islice((index for index in behind if index in self._sources), most))

    def _value_changes(self, operation: Operation) -> Iterator[_Change]:
        """Yield what cured this operator before, then changes to the nearest inputs, then to ever more."""
        nearest = self._suspects(operation, _NEAREST)
        repeated = {
            nearest[rank]: choice
            for rank, choice in self._cures.get(operation.name, {}).items()
            if rank < len(nearest)
            and self.choices[nearest[rank]] < choice < len(self._sources[nearest[rank]])
        }
        if repeated:
            yield _Change({}, repeated)
        tried: list[int] = []
        for power in count(1):
            suspects = self._suspects(operation, _NEAREST**power)
            if len(suspects) == len(tried):
                return
            # The last inputs come first, because a REQUIRE is seldom about the first operand.
            new = sorted(suspects[len(tried) :], reverse=True)
            pairs = () if tried else combinations(new, 2)
            groups = dict.fromkeys([*((index,) for index in new), *pairs, (*new, *tried)])
            yield from self._later_choices(list(groups))
            tried = suspects

    def _later_choices(self, groups: Sequence[Sequence[int]]) -> Iterator[_Change]:
        """Yield ever later choices for each group of inputs. Both terms of a sum may have to be small."""
        room = {index: len(self._sources[index]) - 1 - self.choices[index] for index in groups[-1]}
        for step in range(1, 1 + max(room.values())):
            for group in groups:
                if any(step <= room[index] for index in group):
                    yield _Change(
                        {}, {index: self.choices[index] + min(step, room[index]) for index in group}
                    )

    def _size_changes(self, operation: Operation) -> Iterator[_Change]:
        if not self.sizes:
            return
        behind = sorted(
            index for index in self._inputs.uses.sizes_behind(operation) if index in self._sources
        )
        self._budget.spend(len(behind))
        dimensions = [each for index in behind for each in self._inputs.open_dimensions(index)]
        for sizes in self._resizer(operation, dimensions):
            if any(self.sizes[dimension] != size for dimension, size in sizes.items()):
                yield _Change(sizes, {})
