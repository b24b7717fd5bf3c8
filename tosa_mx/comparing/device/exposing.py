"""Gets the values of a graph from a device, by running pieces of the graph that return them.

Each piece takes the device's own values from earlier pieces as its inputs. An operator is therefore always
judged on the operands that it really had, even if the device computes a value differently in each run.

A model with variables is exposed in one piece.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosa_mx.checker import byte_size
from tosa_mx.comparing.device.running import Device
from tosa_mx.comparing.extraction import stating_scale_rule
from tosa_mx.comparing.tracing import OwnRun, Subject
from tosa_mx.formats import BlockFormat, NumberFormat
from tosa_mx.ir import Model, Operation, TensorType, Value, entry_function
from tosa_mx.numerics import Tensor
from tosa_mx.rewrites import cut_graph, inlined_graph, uses_variables, whole_graph
from tosa_mx.support import limits
from tosa_mx.support.errors import RoundingWarning
from tosa_mx.tensor_files import Result, Results

# Loads one of the device's values. They are kept on disk, since together they may not fit in memory.
Loader = Callable[[], Result]


class Run(NamedTuple):
    """One run of the device."""

    model: Model
    inputs: Sequence[Tensor]
    outputs: Sequence[Result]


class Bench:
    """A model, its inputs and a device, with the values that the device has given so far."""

    def __init__(self, subject: Subject, inputs: Sequence[Tensor], device: Device, folder: Path) -> None:
        self._original, self.inputs, self.device, self._folder = subject, inputs, device, folder
        self._files = 0
        self.subject = Subject(*inlined_graph(subject.model, subject.function), subject.settings)
        body = self.subject.function.body
        assert body is not None
        self.operators = list(filter(_can_be_exposed, body.operations))
        self.returned = body.operations[-1].operands
        self.observed: dict[str, Loader] = {}  # by the name of the value
        self._arguments = {value.name: tensor for value, tensor in zip(body.arguments, inputs, strict=True)}
        # Our own run comes first, so that the device is never blamed for inputs that the model refuses.
        self.own_run = OwnRun(self.subject, inputs)

    @property
    def is_complete(self) -> bool:
        """Whether the device has given the results of every operator."""
        return all(value.name in self.observed for value in results_of(self.operators))

    def run_whole(self) -> list[Loader]:
        """Run the model as it would ship, and return its outputs."""
        model = whole_graph(self._original.model, self._original.function)
        outputs = list(map(self._keep, self._run(model, self.inputs, self.returned).outputs))
        given, values = dict(zip(self.returned, outputs, strict=True)), results_of(self.operators)
        # If the outputs hold each value just once, there is nothing more to expose.
        if len(given) == len(outputs) and all(value in given for value in values):
            self.observed = {value.name: given[value] for value in values}
        return outputs

    def expose(self) -> None:
        """Get the results of every operator from the device."""
        if self.observed:  # The outputs held every value.
            return
        for group in self.groups():
            values = results_of(group)
            for value, result in zip(values, self.run_piece(group, values).outputs, strict=True):
                self.observed[value.name] = self._keep(result)

    def groups(self) -> Iterator[list[Operation]]:
        """Yield the operators in order, in groups whose results are few and small enough for one run."""
        is_divisible = not uses_variables(self.subject.model)  # A variable does not outlive a run.
        group: list[Operation] = []
        total = 0
        for operator in self.operators:
            size = sum(byte_size(self.own_run.types[value.name]) for value in operator.results)
            is_full = len(group) == limits.MAX_EXPOSED_OPERATORS or total + size > limits.MAX_EXPOSED_BYTES
            if group and is_full and is_divisible:
                yield group
                group, total = [], 0
            group.append(operator)
            total += size
        if group:
            yield group

    def run_piece(self, operators: Sequence[Operation], outputs: Sequence[Value]) -> Run:
        """Run some operators alone, on the device's values for their operands."""
        inside = {value.name for value in results_of(operators)}
        piece = cut_graph(self.subject.model, self.subject.function, outputs, self.observed.keys() - inside)
        inputs = [self._arguments.get(name) or self.observed[name]().tensor for name, _ in piece.inputs]
        return self._run(piece.model, inputs, outputs)

    def subject_of(self, run: Run) -> Subject:
        """Return the model that the device ran, with the settings under which it is judged."""
        return Subject(run.model, entry_function(run.model), self.subject.settings)

    def _run(self, model: Model, inputs: Sequence[Tensor], outputs: Sequence[Value]) -> Run:
        settings = self.subject.settings
        model = stating_scale_rule(model, settings.scale_rule)
        types = [self.own_run.types[value.name] for value in outputs]
        return Run(model, inputs, self.device.run(model, inputs, types, settings.max_tensor_bytes))

    def _keep(self, result: Result) -> Loader:
        """Write a value to the temporary folder, and return the function that loads it."""
        self._files += 1
        path, tensor = self._folder / f"{self._files}.npz", result.tensor
        np.savez(path, *(array for array in (tensor.data, tensor.scales) if array is not None))
        return partial(_load, path, tensor.element, result.was_rounded)


def _load(path: Path, element: NumberFormat | BlockFormat, was_rounded: bool) -> Result:
    with np.load(path) as arrays:
        return Result(Tensor(element, *arrays.values()), was_rounded)


def results_of(operators: Iterable[Operation]) -> list[Value]:
    return [value for operator in operators for value in operator.results]


def as_results(values: Mapping[str, Loader | Result]) -> Results:
    """Return the device's values in the form in which they are judged."""

    def read(name: str, _: TensorType) -> Tensor:
        value = values[name]
        tensor, was_rounded = value() if callable(value) else value
        if was_rounded:  # This is how `Results` learns of it.
            warnings.warn(name, RoundingWarning, stacklevel=1)
        return tensor

    return Results("the device", values, read)


def _can_be_exposed(operation: Operation) -> bool:
    """Return whether the operation's results can become outputs.

    No function can return a shape. A constant is not exposed, because a compiler may treat it specially.
    """
    is_tensor = [isinstance(value.type, TensorType) for value in operation.results]
    return operation.name != "tosa.const" and bool(is_tensor) and all(is_tensor)
