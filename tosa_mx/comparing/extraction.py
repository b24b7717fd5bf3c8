"""Writes the operators that may have caused a failure as a case of their own, for a bug report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tosa_mx.comparing.criteria import Criteria
from tosa_mx.comparing.lineage import Link, Step
from tosa_mx.comparing.mismatch import Mismatch
from tosa_mx.ir import (
    TARGET_ENVIRONMENT,
    FreshNames,
    Function,
    Model,
    Operation,
    Port,
    Region,
    ShapeType,
    Value,
    chooses_scales,
    defined_names,
    modules,
    with_scale_rule,
)
from tosa_mx.model_files import save
from tosa_mx.numerics import Tensor, constant_of
from tosa_mx.spec import find_operator
from tosa_mx.support.diagnostics import Source, printable, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file, together
from tosa_mx.tensor_files import write_npz

_MODEL, _INPUTS, _EXPECTED, _ACTUAL = "model.mlir", "inputs.npz", "expected.npz", "actual.npz"
_DESIGN = "design.toml"


def require_empty(folder: Path) -> None:
    """Fail before the long work, rather than after it."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} exists, and is not an empty folder; extract to a new one")


def extract(mismatch: Mismatch, criteria: Criteria, folder: Path) -> str | None:
    """Write the case, or return why the failure cannot stand alone."""
    event = mismatch.event
    if event.operation is None:
        return f"{quoted(mismatch.name)} is an argument, which no operator computes"
    if mismatch.obstacle:
        return mismatch.obstacle
    if any(isinstance(value.type, ShapeType) for value in event.values):
        return f"{quoted(mismatch.name)} is a shape, which no function can return"
    operations = list(Region((), tuple(step.operation for step in mismatch.steps)).walk())
    callees = _callees(mismatch, operations)
    operations += [each for callee in callees if callee.body for each in callee.body.walk()]
    if any(each.name.startswith("tosa.variable") for each in operations):
        return f"{quoted(mismatch.name)} depends on a variable"
    function, inputs = _function_of(mismatch.steps)
    annotations = mismatch.subject.model.annotations
    target = {key: value for key, value in annotations.items() if key == TARGET_ENVIRONMENT}
    model = Model(Source(_MODEL), (function, *callees), annotations=target)
    if chooses_scales(model):
        model = with_scale_rule(model, mismatch.subject.settings.scale_rule)
    command = f"tosa-mx compare {_MODEL} {_ACTUAL} --inputs {_INPUTS}"
    if criteria.min_sqnr is not None:
        command += f" --min-sqnr={criteria.min_sqnr:g}"
    if emulator := mismatch.subject.emulator:
        command += f" --design {_DESIGN}"
    folder.mkdir(parents=True, exist_ok=True)  # It is not replaced, as it may be the one that the user is in.
    with together():
        save(model, folder / _MODEL)
        if emulator:
            emulator.design.save(folder / _DESIGN)
        write_npz(folder / _INPUTS, inputs)
        for name, tensors in ((_EXPECTED, event.tensors), (_ACTUAL, mismatch.actual)):
            write_npz(folder / name, {f"out{index}": tensor for index, tensor in enumerate(tensors)})
        lines = [*mismatch.lines(), "", "To judge it again:", f"  {command}", ""]
        with atomic_file(folder / "README.txt") as file:
            file.write("\n".join(map(printable, lines)).encode())
    return None


def _callees(mismatch: Mismatch, operations: Sequence[Operation]) -> list[Function]:
    model, entry, _ = mismatch.subject
    module = next(each for each in modules(model) if entry in each.functions)
    functions, needed, pending = {each.name: each for each in module.functions}, [], list(operations)
    while pending:
        callee = functions.pop(str(pending.pop().attributes.get("callee")), None)
        if callee is not None and callee.body is not None:
            needed.append(replace(callee, private=True))
            pending += callee.body.walk()
    return needed


def _function_of(steps: Sequence[Step]) -> tuple[Function, dict[str, Tensor]]:
    """Return a function that takes the steps in order, and its inputs.

    A value that the steps use but do not compute is an input, or a constant where a compiler must know it.
    """
    regions = [region for step in steps for region in step.operation.regions]
    names = FreshNames(name for region in regions for name in defined_names(region))
    # A call or a branch must keep the types that it declares. Otherwise each `?` takes its size from the run.
    keeps_types = bool(regions) or any(find_operator(step.operation.name) is None for step in steps)
    must_be_constant = {link.number for step in steps for link in _constant_operands(step)}
    values: dict[int, Value] = {}
    operations: list[Operation] = []
    arguments: list[Value] = []
    inputs: dict[str, Tensor] = {}

    def define(name: str, link: Link, declared: Value) -> Value:
        keeps_type = keeps_types or isinstance(declared.type, ShapeType)
        values[link.number] = Value(names.fresh(name), declared.type if keeps_type else link.type)
        return values[link.number]

    for step in steps:
        for link, declared in zip(step.operands, step.operation.operands, strict=True):
            if link.number in values:
                continue
            assert link.tensor is not None
            is_shape = isinstance(declared.type, ShapeType)
            if is_shape or link.number in must_be_constant:
                kind, result = (
                    "tosa.const_shape" if is_shape else "tosa.const",
                    define("constant", link, declared),
                )
                operations.append(Operation(kind, (), (result,), {"values": constant_of(link.tensor)}))
            else:
                arguments.append(define(f"input{len(arguments)}", link, declared))
                inputs[arguments[-1].name] = link.tensor
        stem = "out" if step is steps[-1] else f"step{len(operations)}_"
        declarations = enumerate(zip(step.results, step.operation.results, strict=True))
        results = tuple(define(f"{stem}{position}", *each) for position, each in declarations)
        operands = tuple(values[link.number] for link in step.operands)
        operations.append(replace(step.operation, operands=operands, results=results))
    body = Region(tuple(arguments), (*operations, Operation("func.return", results, ())))
    takes, gives = (tuple(Port(each.type) for each in ports) for ports in (arguments, results))
    return Function("main", takes, gives, body), inputs


def _constant_operands(step: Step) -> list[Link]:
    signature = find_operator(step.operation.name)
    parameters = signature.inputs if signature else ()
    return [
        link for link, parameter in zip(step.operands, parameters, strict=False) if parameter.constant_under
    ]
