"""Follows a run: each operation with its operands and results, under the names that a file gives them."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np

from tosa_mx.interpreter import Hook, Settings, Site, execute, steps
from tosa_mx.ir import (
    FileKeys,
    Function,
    Model,
    Operation,
    TensorType,
    Value,
    input_names,
    module_of,
    output_names,
)
from tosa_mx.numerics import Tensor
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError, WrongResultError
from tosa_mx.tensor_files import Results, open_results, wanted_inputs

if TYPE_CHECKING:
    from tosa_mx.designs import Emulator

BRANCHES = ("tosa.cond_if", "tosa.while_loop")
_TERMINATORS = ("tosa.yield", "func.return")


class Subject(NamedTuple):
    """A checked model, and how to run it."""

    model: Model
    function: Function
    settings: Settings

    @property
    def emulator(self) -> "Emulator | None":
        """The design that the model runs under, if it has one."""
        return cast("Emulator | None", self.settings.unit)

    @property
    def module(self) -> Model:
        """The module that holds the function, and those that it may call."""
        return module_of(self.model, self.function)

    def outputs(self, inputs: Sequence[Tensor], refuse_doubtful_casts: bool = False) -> dict[str, Tensor]:
        """Run the model without following it, and return its outputs by name."""
        return execute(
            self.model, self.function, inputs, self.settings, refuse_doubtful_casts=refuse_doubtful_casts
        )

    def open_results(self, path: Path) -> AbstractContextManager[Results]:
        """Open a file or a folder of results for this model."""
        outputs, limit = output_names(self.function), self.settings.max_tensor_bytes
        return open_results(path, Path(self.model.source.path), outputs, limit)


class Name(NamedTuple):
    """The key of a value in a file of results."""

    text: str
    is_output: bool = False


class Event(NamedTuple):
    """The point in a run at which an operation's results, or a region's arguments, get their tensors."""

    site: Site
    operation: Operation | None
    operands: Sequence[Tensor]
    values: Sequence[Value]
    tensors: Sequence[Tensor]
    names: Sequence[Sequence[Name]]  # for each value: its own, then those of the outputs that return it

    def name_at(self, position: int) -> str:
        """Return the name by which a report refers to one of the values."""
        names = self.names[position]
        return names[0].text if names else self.site.name_of(self.values[position])

    def sources_of(self, position: int) -> Sequence[Tensor]:
        """Return the tensors that one of the values was computed from, or the one that it passes on."""
        return [self.tensors[position]] if self.passes_on else self.operands

    @property
    def is_input(self) -> bool:
        return self.operation is None and not self.site.is_nested

    @property
    def passes_on(self) -> bool:
        """Whether its tensors were computed elsewhere."""
        return self.operation is None or self.operator in (*BRANCHES, "func.call", "tosa.variable_read")

    @property
    def operator(self) -> str:
        return "argument" if self.operation is None else self.operation.name


class Names:
    """Names the values as `run --keep-intermediates` does, but as the run goes, so that none need be kept."""

    def __init__(self, function: Function) -> None:
        assert function.body is not None
        self._keys = FileKeys()
        self.outputs = output_names(function, self._keys)
        *operations, terminator = function.body.operations
        returned_as: dict[str, list[Name]] = {}
        for value, name in zip(terminator.operands, self.outputs, strict=True):
            returned_as.setdefault(value.name, []).append(Name(name, is_output=True))
        self.own: dict[str, list[Name]] = {}  # for each value of the function itself
        for value in (*function.body.arguments, *(value for each in operations for value in each.results)):
            names = self.own[value.name] = returned_as.get(value.name, [])
            if Name(value.name, is_output=True) not in names:
                names.insert(0, Name(self._keys.claim(*value)))
        self._holders: dict[str, object] = {}

    def claim(self, site: Site, value: Value, identity: object) -> list[Name]:
        """Return a value's names. There are none if its tensor is only passed on under the same name."""
        if site.is_nested:
            wanted = site.name_of(value)
            if self._holders.get(wanted) is identity:
                return []
            names = [Name(self._keys.claim(wanted, value.type))]
        else:
            names = self.own[value.name]
        self._holders.update((name.text, identity) for name in names)
        return names


class Tracer(Hook):
    """Turns the interpreter's calls into events."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.names = subject, Names(subject.function)
        self._begun: list[tuple[Site, Operation, Sequence[Tensor]]] = []
        self._identities: WeakKeyDictionary[Tensor, object] = WeakKeyDictionary()

    def steps(self, inputs: Sequence[Tensor]) -> Iterator[None]:
        model, function, settings = self.subject
        return steps(model, function, inputs, settings, [self])

    def run(self, inputs: Sequence[Tensor]) -> None:
        for _ in self.steps(inputs):
            pass

    def handle(self, event: Event) -> Sequence[Tensor]:
        """Take note of an event, and return the tensors with which the run is to go on."""
        raise NotImplementedError

    def before(self, site: Site, operation: Operation, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        if operation.name not in _TERMINATORS:
            self._begun.append((site, operation, operands))
        return operands

    def after(self, site: Site, values: Sequence[Value], tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        has_ended = self._begun and self._begun[-1][0] is site
        _, operation, operands = self._begun.pop() if has_ended else (site, None, ())
        identities = [self._identities.setdefault(tensor, object()) for tensor in tensors]
        names = [self.names.claim(site, *each) for each in zip(values, identities, strict=True)]
        held = self.handle(Event(site, operation, operands, values, tensors, names))
        self._identities.update(zip(held, identities, strict=True))
        return held


class OwnRun(Tracer):
    """A run on our own values alone. It keeps the outputs, and the type that each value turns out to have."""

    def __init__(self, subject: Subject, inputs: Sequence[Tensor]) -> None:
        super().__init__(subject)
        self.types: dict[str, TensorType] = {}  # by the name of the value in the function
        self.outputs: dict[str, Tensor] = {}
        self.output_events: dict[str, Event] = {}  # under every name of a value that is returned
        with np.errstate(all="ignore"):
            self.run(inputs)

    def handle(self, event: Event) -> Sequence[Tensor]:
        if not event.site.is_nested:
            for value, tensor, names in zip(event.values, event.tensors, event.names, strict=True):
                self.types[value.name] = tensor.type
                if any(name.is_output for name in names):
                    self.outputs.update((name.text, tensor) for name in names)
                    self.output_events.update((name.text, event) for name in names)
        return event.tensors


def inputs_among(results: Results, function: Function) -> list[Tensor]:
    """Return the inputs, from results that hold them too."""
    assert function.body is not None
    own = Names(function).own
    taken = {name.text for names in own.values() for name in names}
    inputs = []
    for value, aliases, wanted in zip(
        function.body.arguments, input_names(function), wanted_inputs(function), strict=True
    ):
        names = [own[value.name][0].text, *(alias for alias in aliases if alias not in taken)]
        name = next((name for name in names if name in results.names), None)
        if name is None:
            raise UsageError(
                f"{results} lacks the input {quoted(aliases[0])}; give the inputs that the results came from"
                " (--inputs FILE)"
            )
        try:
            inputs.append(results.read(name, wanted.type).tensor)
        except WrongResultError as error:  # An input is no result of the device's.
            raise UsageError(str(error)) from None
    return inputs
