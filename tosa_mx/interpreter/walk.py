"""Walks a graph, running each operation in turn and turning failures into diagnostics."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tosa_mx.checker import Code, type_fault
from tosa_mx.interpreter.failures import RUN_TIME_SHAPE, FailedRequire
from tosa_mx.interpreter.hook import Hook, Site
from tosa_mx.interpreter.instruction import Instruction
from tosa_mx.interpreter.per_model import remembered
from tosa_mx.interpreter.step import Flow, Machine
from tosa_mx.interpreter.unit import Unit
from tosa_mx.ir import (
    FileKeys,
    Function,
    Model,
    Operation,
    Region,
    Value,
    input_names,
    locate,
    module_of,
    output_names,
    stored_type,
)
from tosa_mx.numerics import Tensor
from tosa_mx.support import limits
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import Error, InvalidModelError, Problem, Status, UnsupportedError, UsageError
from tosa_mx.verdicts import advising_on_run

Tensors: TypeAlias = tuple[Tensor, ...]
# A region that is running. It yields a frame for each inner region, so nesting uses no Python stack,
# and it yields None after each operation.
Frame: TypeAlias = Generator["Frame | None", Tensors, Tensors]
# The instructions of each region that has run, each with the names of the values that can be freed after it.
Plans: TypeAlias = dict[Region, list[tuple[Instruction, set[str]]]]


class Settings(NamedTuple):
    scale_rule: str = "tosa"
    max_iterations: int = limits.MAX_LOOP_ITERATIONS
    max_tensor_bytes: int = limits.MAX_TENSOR_BYTES
    unit: Unit | None = None  # the device whose casts and block-scaled products replace TOSA's


_DEFAULTS = Settings()


def execute(
    model: Model,
    function: Function,
    inputs: Iterable[Tensor],
    settings: Settings = _DEFAULTS,
    *,
    keep_intermediates: bool = False,
    variables: dict[str, Tensor] | None = None,
    hook: Hook | None = None,
    refuse_doubtful_casts: bool = False,
) -> dict[str, Tensor]:
    """Run a function of a checked model. The outputs come first, in order, then any intermediates.

    Results may be views of each other, of the inputs and of the model's constants.
    `variables` overrides initial values, and holds the final ones afterwards.
    """
    keeper = _Keeper() if keep_intermediates else None
    hooks = [each for each in (hook, keeper) if each]
    run = steps(model, function, inputs, settings, hooks, variables, refuse_doubtful_casts)
    with np.errstate(all="ignore"):  # infinities and NaNs are results like any other
        try:
            while True:
                next(run)
        except StopIteration as finished:
            results = finished.value
    if keeper is None:
        return dict(zip(remembered(output_names, function), results, strict=True))
    taken = FileKeys()
    named = dict(zip(output_names(function, taken), results, strict=True))
    for name, tensor in (*keeper.own, *keeper.nested):
        if named.get(name) is not tensor:
            named[taken.claim(name, tensor.type)] = tensor
    return named


def steps(
    model: Model,
    function: Function,
    inputs: Iterable[Tensor],
    settings: Settings,
    hooks: Sequence[Hook],
    variables: dict[str, Tensor] | None = None,
    refuse_doubtful_casts: bool = False,
) -> Generator[None, None, Tensors]:
    """Return a generator that runs one operation at each step, so that two runs can proceed side by side.

    Unlike `execute`, this does not silence numpy's warnings.
    """
    arguments = list(inputs)
    program = remembered(_program, model, function, settings.max_tensor_bytes)
    for position, name in program.open_inputs:  # the checker has passed the types of the others
        if fault := type_fault(arguments[position].type):
            raise UsageError(f"input {quoted(name)} does not fit: {fault.message}")
    variables = {} if variables is None else variables
    machine = Machine(model.source, *settings, program.functions, variables, refuse_doubtful_casts)

    def run() -> Generator[None, None, Tensors]:
        with advising_on_run(model):
            return (yield from _Walk(machine, program, hooks).run(handed_over(arguments)))

    return run()


class _Program(NamedTuple):
    """What the runs of a function share."""

    entry: Function
    body: Region  # the declarations of the variables, and then the function's own operations
    functions: dict[str, Function]  # those that it may call
    open_inputs: list[tuple[int, str]]  # the position and name of each input whose shape is not static
    plans: Plans  # The runs fill these in. They hold only under one `max_tensor_bytes`.


def _program(model: Model, entry: Function, max_tensor_bytes: int) -> _Program:
    assert entry.body is not None
    module = module_of(model, entry)
    declarations = [operation for operation in module.operations if operation.name == "tosa.variable"]
    body = Region(entry.body.arguments, (*declarations, *entry.body.operations))
    open_inputs = [
        (position, names[0])
        for position, names in enumerate(input_names(entry))
        if stored_type(entry.inputs[position].type).static_shape is None
    ]
    return _Program(entry, body, {each.name: each for each in module.functions}, open_inputs, {})


def handed_over(inputs: list[Tensor]) -> Iterator[Tensor]:
    """Yield the inputs, removing each from the list so that a run can free it after its last use."""
    while inputs:
        yield inputs.pop(0)


class _Keeper(Hook):
    """Keeps every value. Those of the entry function are listed separately, as they are named first."""

    def __init__(self) -> None:
        self.own: list[tuple[str, Tensor]] = []
        self.nested: list[tuple[str, Tensor]] = []

    def after(self, site: Site, values: Sequence[Value], tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        (self.nested if site.is_nested else self.own).extend(
            zip(map(site.name_of, values), tensors, strict=True)
        )
        return tensors


class _Walk:
    def __init__(self, machine: Machine, program: _Program, hooks: Sequence[Hook]) -> None:
        self._machine = machine
        self._program = program
        self._hooks = hooks

    def run(self, inputs: Iterable[Tensor]) -> Generator[None, None, Tensors]:
        stack = [self._frame(self._program.body, inputs, self._program.entry, Site())]
        results: Tensors | None = None
        while True:
            try:
                inner = next(stack[-1]) if results is None else stack[-1].send(results)
                results = None
                if inner is None:
                    yield
                else:
                    stack.append(inner)
            except StopIteration as finished:
                stack.pop()
                results = tuple(finished.value)
                if not stack:
                    return results

    def _frame(
        self, region: Region, arguments: Iterable[Tensor], callee: Function | None, site: Site
    ) -> Frame:
        plans = self._program.plans
        if region not in plans:
            plans[region] = self._plan(region)
        values: dict[str, Tensor] = {}

        def define(definitions: Sequence[Value], tensors: Sequence[Tensor]) -> None:
            for hook in self._hooks:
                tensors = hook.after(site, definitions, tensors)
            for index, definition in enumerate(definitions):
                values[definition.name] = tensors[index]

        def operands_of(operation: Operation) -> Sequence[Tensor]:
            operands: Sequence[Tensor] = [values[operand.name] for operand in operation.operands]
            for hook in self._hooks:
                operands = hook.before(site, operation, operands)
            return operands

        define(region.arguments, tuple(arguments))
        try:
            for instruction, last_uses in plans[region]:
                operation = instruction.operation
                outcome = instruction.apply(self._machine, operands_of(operation))
                if not isinstance(outcome, tuple):
                    outcome = yield from self._follow(outcome, site)
                if [tensor.data.shape for tensor in outcome] != instruction.declared_shapes:
                    _require_declared_shapes(operation.results, outcome)
                define(operation.results, outcome)
                del outcome
                for name in last_uses:
                    del values[name]
                yield None
            operation = region.operations[-1]
            results = tuple(operands_of(operation))
            if callee is not None:
                ports = zip(operation.operands, callee.outputs, strict=True)
                _require_declared_shapes([Value(operand.name, port.type) for operand, port in ports], results)
        except Problem as problem:
            raise self._error(problem, operation) from None
        return results

    def _follow(self, flow: Flow, site: Site) -> Frame:
        """Run each region that a control-flow kernel asks for."""
        try:
            entered = next(flow)
            while True:
                _require_declared_shapes(entered.region.arguments, entered.arguments)
                inner = Site(entered.callee or site.callee, is_nested=True)
                entered = flow.send(
                    (yield self._frame(entered.region, entered.arguments, entered.callee, inner))
                )
        except StopIteration as finished:
            return tuple(finished.value)

    def _plan(self, region: Region) -> list[tuple[Instruction, set[str]]]:
        """Return each instruction of a region, with the names of the values that can be freed after it.

        Inner regions need not be searched for uses, since a region sees no outer value.
        """
        *operations, terminator = region.operations
        needed = {operand.name for operand in terminator.operands}
        last_uses = []
        for operation in reversed(operations):
            mentioned = {value.name for value in (*operation.operands, *operation.results)}
            last_uses.append(mentioned - needed)
            needed |= mentioned
        plan = []
        for operation in operations:
            try:
                plan.append((Instruction(operation, self._machine.max_tensor_bytes), last_uses.pop()))
            except Problem as problem:
                raise self._error(problem, operation) from None
        return plan

    def _error(self, problem: Problem, operation: Operation) -> Error:
        diagnostics = [locate(problem, self._machine.source, operation)]
        if problem.status is Status.UNSUPPORTED:
            return UnsupportedError(diagnostics)
        # Where the model leaves shapes open, a rule that fails only now is the fault of the inputs.
        is_require = isinstance(problem, FailedRequire) or problem.code == Code.SHAPE_VALUE
        if problem.status is Status.USAGE or (self._program.open_inputs and not is_require):
            return UsageError(diagnostics)
        return InvalidModelError(diagnostics)


def _require_declared_shapes(definitions: Sequence[Value], tensors: Sequence[Tensor]) -> None:
    for (name, declared), tensor in zip(definitions, tensors, strict=True):
        wanted, found = stored_type(declared).shape, tensor.data.shape
        if wanted is None or wanted == found:
            continue
        if len(wanted) != len(found) or any(a not in (None, b) for a, b in zip(wanted, found, strict=True)):
            raise Problem(
                RUN_TIME_SHAPE,
                f"%{clip(name)} is declared as {declared}, but with these inputs is {tensor.type}",
            )
