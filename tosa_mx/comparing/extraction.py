"""Writes the operators that may have caused a failure as a case of their own, for a bug report."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tosa_mx.api import write_inputs
from tosa_mx.comparing.criteria import Criteria
from tosa_mx.comparing.lineage import Link, Step
from tosa_mx.comparing.mismatch import Mismatch
from tosa_mx.comparing.tracing import Subject
from tosa_mx.ir import (
    FreshNames,
    Model,
    Operation,
    Region,
    ShapeType,
    Value,
    chooses_scales,
    defined_names,
    entry_function,
    with_scale_rule,
)
from tosa_mx.model_files import save
from tosa_mx.numerics import Tensor, constant_of
from tosa_mx.rewrites import cut_graph, uses_variables
from tosa_mx.spec import find_operator
from tosa_mx.support.diagnostics import printable, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file, together
from tosa_mx.tensor_files import write_npz

_MODEL, _INPUTS, _EXPECTED, _ACTUAL = "model.mlir", "inputs.npz", "expected.npz", "actual.npz"
_DESIGN = "design.toml"


def require_empty(folder: Path) -> None:
    """Refuse a folder that cannot take a case, so that this is known before the long work."""
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} exists, and is not an empty folder; extract to a new one")


class Case(NamedTuple):
    """A model that stands alone, and the data that shows a fault in it."""

    subject: Subject
    inputs: Sequence[Tensor]
    expected: Sequence[Tensor]
    actual: Sequence[Tensor]
    description: Sequence[str]
    is_from_a_device: bool = False  # whether a device gave `actual` for this very model
    device_command: str | None = None


def extract(mismatch: Mismatch, criteria: Criteria, folder: Path) -> str | None:
    """Write the case, or return why the failure cannot stand alone."""
    event, (model, entry, settings) = mismatch.event, mismatch.subject
    if event.operation is None:
        return f"{quoted(mismatch.name)} is an argument, which no operator computes"
    if mismatch.obstacle:
        return mismatch.obstacle
    if any(isinstance(value.type, ShapeType) for value in event.values):
        return f"{quoted(mismatch.name)} is a shape, which no function can return"
    # The steps take the place of the entry function's body, so that they can call what it could.
    operations, seen = _unrolled(mismatch.steps)
    function = replace(entry, body=Region((), (*operations, Operation("func.return", (), ()))))
    module = mismatch.subject.module
    module = replace(module, functions=(function, *(each for each in module.functions if each is not entry)))
    piece = cut_graph(replace(model, functions=(), modules=(module,)), function, operations[-1].results, seen)
    if uses_variables(piece.model):
        return f"{quoted(mismatch.name)} depends on a variable"
    alone = stating_scale_rule(piece.model, settings.scale_rule)
    subject = Subject(alone, entry_function(alone), settings)
    inputs = [seen[name] for name, _ in piece.inputs]
    folder.mkdir(parents=True, exist_ok=True)  # It is not replaced, as it may be the one that the user is in.
    case = Case(subject, inputs, event.tensors, mismatch.actual, list(mismatch.lines()))
    write_case(case, criteria, folder)
    return None


def stating_scale_rule(model: Model, rule: str) -> Model:
    """Return the model with a record of the rule that it is judged under, if it has casts that need one."""
    return with_scale_rule(model, rule) if chooses_scales(model) else model


def write_case(case: Case, criteria: Criteria, folder: Path) -> None:
    """Write the model, its data, and a README with the commands that show the fault again."""
    lines = list(case.description)
    if case.device_command:  # Its paths may be relative, so it must run in the same place as before.
        command = _command(case, criteria, folder, ["--device", case.device_command])
        lines += ["", "To run it on the device again, in the folder where compare was run:", f"  {command}"]
    lines += ["", "To judge it again:", f"  {_command(case, criteria, Path(), [_ACTUAL])}", ""]
    with together():
        save(case.subject.model, folder / _MODEL, generic=case.is_from_a_device)
        if emulator := case.subject.emulator:
            emulator.design.save(folder / _DESIGN)
        write_inputs(folder / _INPUTS, case.inputs, case.subject.function)
        for name, tensors in ((_EXPECTED, case.expected), (_ACTUAL, case.actual)):
            write_npz(folder / name, {f"out{index}": tensor for index, tensor in enumerate(tensors)})
        with atomic_file(folder / "README.txt") as file:
            file.write("\n".join(map(printable, lines)).encode())


def _command(case: Case, criteria: Criteria, folder: Path, other: Sequence[str]) -> str:
    """Return the command that compares the case in `folder` with `other`."""
    words = ["tosa-mx", "compare", str(folder / _MODEL), *other, "--inputs", str(folder / _INPUTS)]
    if criteria.min_sqnr is not None:
        words.append(f"--min-sqnr={criteria.min_sqnr:g}")
    if criteria.require == "spec":
        words += ["--require", "spec"]
    if case.subject.emulator:
        words += ["--design", str(folder / _DESIGN)]
    return shlex.join(words)


def _unrolled(steps: Sequence[Step]) -> tuple[list[Operation], dict[str, Tensor]]:
    """Return the steps as one sequence of operations, and the tensors that they use but do not compute.

    The steps may come from several calls and iterations, so their values get new names. A tensor that a
    compiler must know becomes a constant.
    """
    regions = [region for step in steps for region in step.operation.regions]
    names = FreshNames(name for region in regions for name in defined_names(region))
    # A call or a branch must keep the types that it declares. Otherwise each `?` takes its size from the run.
    keeps_types = bool(regions) or any(find_operator(step.operation.name) is None for step in steps)
    must_be_constant = {link.number for step in steps for link in _constant_operands(step)}
    values: dict[int, Value] = {}
    operations: list[Operation] = []
    seen: dict[str, Tensor] = {}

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
                kind = "tosa.const_shape" if is_shape else "tosa.const"
                result = define("constant", link, declared)
                operations.append(Operation(kind, (), (result,), {"values": constant_of(link.tensor)}))
            else:
                seen[define("seen", link, declared).name] = link.tensor
        stem = "out" if step is steps[-1] else f"step{len(operations)}_"
        declarations = enumerate(zip(step.results, step.operation.results, strict=True))
        results = tuple(define(f"{stem}{position}", *each) for position, each in declarations)
        operands = tuple(values[link.number] for link in step.operands)
        operations.append(replace(step.operation, operands=operands, results=results))
    return operations, seen


def _constant_operands(step: Step) -> list[Link]:
    """Return the operands that a compiler may need to be constants."""
    signature = find_operator(step.operation.name)
    parameters = signature.inputs if signature else ()
    return [
        link for link, parameter in zip(step.operands, parameters, strict=False) if parameter.constant_under
    ]
