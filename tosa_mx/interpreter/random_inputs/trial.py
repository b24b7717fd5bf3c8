"""Runs the operations that could refuse a model's inputs, and runs again only what a change affects."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import replace

import numpy as np

from tosa_mx.formats import BOOL
from tosa_mx.interpreter import Hook, Settings, Site, execute
from tosa_mx.interpreter.random_inputs.inputs import Inputs
from tosa_mx.interpreter.random_inputs.uses import cannot_cast_nan
from tosa_mx.ir import Operation, Port, Region, Value, module_of
from tosa_mx.numerics import Tensor, real_values
from tosa_mx.support.errors import Error, InvalidModelError, Status

ELEMENTS_PER_STEP = 1 << 14  # this many take about as long as it takes to start an operation
_SPARE_STEPS = 4096
# A value with more elements than this is dropped after its last use, and computed again if needed.
_LARGEST_KEPT = 1 << 16

# A function cannot take a shape as an input, so each input is this until the hook puts the operand in.
_PLACEHOLDER = Tensor(BOOL, np.zeros((), bool))

_Values = MutableMapping[str, Tensor | None]  # None stands for a value that was dropped


def steps_for(elements: int) -> int:
    """Return the cost of drawing, or of operating on, so many elements."""
    return 1 + elements // ELEMENTS_PER_STEP


class Budget:
    """The one bound on a search: it may do the work of `runs` runs, and a little more for a small model."""

    def __init__(self, runs: int) -> None:
        self._runs = runs
        self.left = _SPARE_STEPS

    def earn(self, steps: int) -> None:
        """Count work that a single run needs in any case."""
        self.left += self._runs * steps

    def spend(self, steps: int) -> None:
        """Count work that is done only because an input was refused."""
        self.left -= steps


class Trial:
    """A run that stops at an operation which fails, and can go on once the inputs have been changed.

    With `refuses_nan_casts`, it also fails where the specification leaves the cast of a NaN unpredictable.
    """

    def __init__(
        self,
        inputs: Inputs,
        tensors: Sequence[Tensor],
        settings: Settings,
        budget: Budget,
        refuses_nan_casts: bool,
    ) -> None:
        function = inputs.function
        assert function.body is not None
        self._module = module_of(inputs.model, function)
        self._callees = [each for each in self._module.functions if each is not function]
        # A variable carries values along no operand, so a model that has one is always run whole.
        self._has_variables = any(each.name == "tosa.variable" for each in self._module.operations)
        operations = function.body.operations[:-1]
        if not self._has_variables:
            operations = inputs.uses.could_refuse(
                {index for index, _ in inputs.dimensions}, refuses_nan_casts
            )
        self._function, self._operations = function, operations
        self._settings, self._budget, self._refuses_nan_casts = settings, budget, refuses_nan_casts
        self._names = [argument.name for argument in function.body.arguments]
        self._values: _Values = dict(zip(self._names, tensors, strict=True))
        self._variables: dict[str, Tensor] = {}
        self._producer = {value.name: at for at, each in enumerate(operations) for value in each.results}
        self._readers: dict[str, list[int]] = defaultdict(list)
        for at, operation in enumerate(operations):
            for operand in operation.operands:
                self._readers[operand.name].append(at)
        self._passed = 0  # the number of operations that have accepted the present inputs
        self.steps = 0  # the cost of running those once

    def advance(self) -> tuple[Operation, Error] | None:
        """Run on, and return the next operation to fail, with its error. Raise if no input can cure it."""
        while self._passed < len(self._operations):
            meter = _Meter(self._refuses_nan_casts)
            try:
                self._run(self._passed, self._values, self._variables, meter)
            except Error as error:
                if not meter.steps or error.status is Status.UNSUPPORTED:
                    raise
                return self._operations[self._passed], error
            self._pass(meter.steps)
        return None

    def accepts(self, changed: Mapping[int, Tensor]) -> bool:
        """Return whether these inputs get past the operation that failed. If they do, they are kept."""
        new: _Values = {self._names[index]: tensor for index, tensor in changed.items()}
        values = ChainMap(new, self._values)
        variables: dict[str, Tensor] = {}
        affected = range(self._passed + 1) if self._has_variables else self._affected_by(new)
        self._budget.spend(len(affected) // 16)  # finding an operation costs much less than running it
        for at in affected:
            meter = _Meter(self._refuses_nan_casts)
            try:
                self._run(at, values, variables, meter)
            except Error:
                return False
            finally:
                self._budget.spend(meter.steps)
        self._values.update(new)
        self._variables = variables
        self._pass(meter.steps)
        return True

    def _pass(self, steps: int) -> None:
        self._passed += 1
        self.steps += steps
        self._budget.earn(steps)

    def _affected_by(self, names: Iterable[str]) -> list[int]:
        """Return the positions of the operations to run again, in order, ending with the one that failed."""
        found = {self._passed}
        changed = list(names)
        while changed:
            for at in self._readers[changed.pop()]:
                if at >= self._passed:
                    break
                if at not in found:
                    found.add(at)
                    changed += [result.name for result in self._operations[at].results]
        pending = list(found)
        while pending:
            for name, _ in self._operations[pending.pop()].operands:
                if self._values[name] is None and self._producer[name] not in found:
                    found.add(self._producer[name])
                    pending.append(self._producer[name])
        return sorted(found)

    def _run(self, at: int, values: _Values, variables: dict[str, Tensor], meter: "_Meter") -> None:
        """Run one operation as a function of its own, and store its results in `values`."""
        operation = self._operations[at]
        arguments = tuple({operand.name: operand for operand in operation.operands}.values())
        alone = replace(
            self._function,
            inputs=tuple(Port(argument.type) for argument in arguments),
            outputs=(),
            body=Region(arguments, (operation, Operation("func.return", (), ()))),
        )
        meter.values = {name: tensor for name, _ in arguments if (tensor := values[name]) is not None}
        execute(
            replace(self._module, functions=(alone, *self._callees)),
            alone,
            [_PLACEHOLDER] * len(arguments),
            self._settings,
            variables=variables,
            hook=meter,
        )
        values.update(meter.values)
        for name, _ in (*arguments, *operation.results):
            is_finished = name in self._producer and (self._readers[name] or [at])[-1] == at
            if is_finished and meter.values[name].data.size > _LARGEST_KEPT:
                values[name] = None


class _Meter(Hook):
    """Counts the work of an operation and its regions, supplies its operands, and keeps its results."""

    def __init__(self, refuses_nan_casts: bool) -> None:
        self._refuses_nan_casts = refuses_nan_casts
        self.steps = 0
        self.values: dict[str, Tensor] = {}

    def before(self, site: Site, operation: Operation, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        if operation.name not in ("func.return", "tosa.variable"):
            self.steps += steps_for(sum(operand.data.size for operand in operands))
        if (
            self._refuses_nan_casts
            and cannot_cast_nan(operation)
            and np.isnan(real_values(operands[0])).any()
        ):
            raise InvalidModelError("the result of this cast is unpredictable for NaN")
        return operands

    def after(self, site: Site, values: Sequence[Value], tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        if site.is_nested:
            return tensors
        pairs = zip(values, tensors, strict=True)
        return [self.values.setdefault(value.name, tensor) for value, tensor in pairs]
