"""Decides which values, inputs and outputs of two models stand for the same thing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from tosa_mx.comparing.tracing import Subject
from tosa_mx.interpreter import Site
from tosa_mx.ir import CONSTANTS, Function, Operation, TensorType, Type, output_names
from tosa_mx.port_marks import lowered_inputs, lowered_outputs
from tosa_mx.support.diagnostics import Source, counted
from tosa_mx.support.errors import UsageError

_NUMBERED = re.compile(r"[0-9]+(#[0-9]+)?")
_POSITION = re.compile(r"(?P<path>.+):(?P<line>[0-9]+):[0-9]+")


class Matching(NamedTuple):
    """The first model's name for each value and output of the second that has a counterpart."""

    values: dict[str, str]
    outputs: dict[str, str]
    input_order: list[int]  # for each input of the second model, its position in the first
    notes: list[str]


class _Definition(NamedTuple):
    type: Type
    operation: Operation | None  # None for the argument of a region or a callee
    position: int = 0  # among the operation's results


def match(subject: Subject, other: Subject) -> Matching:
    """Pair two models' values by name, or else by location, and their inputs and outputs too."""
    ours, theirs = _definitions(subject), _definitions(other)
    values, notes = {name: name for name in ours.keys() & theirs.keys()}, []
    if _is_renumbered(ours, theirs, subject.function, other.function):
        values = {name: name for name in values if not _is_numbered(name)}
        notes.append(
            "values are numbered differently in the two, so numbered ones are paired only by their `loc`; "
            "MLIR's tools keep it with --mlir-print-debuginfo"
        )
    ours, theirs = ({name: side[name] for name in side if name not in values} for side in (ours, theirs))
    values |= dict(_paired_by_location(ours, theirs, subject.model.source))
    return Matching(values, _paired_outputs(subject, other), _input_order(subject, other), notes)


def _definitions(subject: Subject) -> dict[str, _Definition]:
    """Return every value but the inputs, under the name that a run gives it before any `~2`."""
    found: dict[str, _Definition] = {}
    for function in subject.module.functions:
        site = Site(None if function is subject.function else function)
        if (body := function.body) is None:
            continue
        arguments = [*(body.arguments if site.callee else ())]
        for operation in body.walk():
            arguments += [each for inner in operation.regions for each in inner.arguments]
            for position, value in enumerate(operation.results):
                found[site.name_of(value)] = _Definition(value.type, operation, position)
        found |= {site.name_of(value): _Definition(value.type, None) for value in arguments}
    return found


def _is_numbered(name: str) -> bool:
    return bool(_NUMBERED.fullmatch(name.rpartition(".")[2]))


def _is_renumbered(
    ours: dict[str, _Definition], theirs: dict[str, _Definition], first: Function, second: Function
) -> bool:
    """Return whether one number may mean different values in the two, as it does after MLIR's passes."""
    numbered = list(filter(_is_numbered, ours.keys() & theirs.keys()))
    counts = {_printed_count(first), _printed_count(second)}
    if numbered and None not in counts and len(counts) > 1:
        return True
    return not all(_may_be_the_same(ours[name], theirs[name]) for name in numbered)


def _printed_count(function: Function) -> int | None:
    """Return how many values there are, if they are named 0, 1, 2... as MLIR renames them when it prints."""
    assert function.body is not None
    names = [operation.results[0].name for operation in function.body.operations if operation.results]
    numbers = [name for name in names if name.isdecimal()]
    return len(numbers) if numbers == [str(number) for number in range(len(numbers))] else None


def _may_be_the_same(ours: _Definition, theirs: _Definition) -> bool:
    """Return whether nothing in their types, locations or operands tells two values of one name apart."""
    if not _types_may_match(ours.type, theirs.type):
        return False
    if ours.operation is None or theirs.operation is None:
        return True
    locations = ours.operation.location, theirs.operation.location
    if None not in locations and locations[0] != locations[1]:
        return False
    operands = zip(ours.operation.operands, theirs.operation.operands, strict=False)
    return all(a.name == b.name for a, b in operands if _is_numbered(a.name) and _is_numbered(b.name))


def _types_may_match(ours: Type, theirs: Type) -> bool:
    shapes = [each.static_shape for each in (ours, theirs) if isinstance(each, TensorType)]
    return type(ours) is type(theirs) and (None in shapes or len(set(shapes)) < 2)


def _paired_by_location(
    ours: dict[str, _Definition], theirs: dict[str, _Definition], source: Source
) -> Iterator[tuple[str, str]]:
    """Yield their name and ours, for the values at one location.

    An exporter gives all the operations of a layer one location. They are paired in order if they are the
    same operators in both models. Otherwise only the last ones are, which give the layer's result.
    """
    our_groups, their_groups = _by_location(ours, source), _by_location(theirs, None)
    for location in our_groups.keys() & their_groups.keys():
        mine, others = our_groups[location], their_groups[location]
        is_unchanged = _operators(mine, ours) == _operators(others, theirs)
        for name, other in zip(mine, others, strict=True) if is_unchanged else [(mine[-1], others[-1])]:
            if _types_may_match(ours[name].type, theirs[other].type):
                yield other, name


def _by_location(definitions: dict[str, _Definition], source: Source | None) -> dict[object, list[str]]:
    """Group the names by location. MLIR gives an operation that has no `loc` its line in `source`."""
    groups: dict[object, list[str]] = defaultdict(list)
    for name, (_, operation, position) in definitions.items():
        if operation is None or operation.name in CONSTANTS:  # Passes merge these.
            continue
        location = operation.location
        if location is None and source is not None and operation.offset is not None:
            location = f"{source.path}:{source.diagnostic(operation.offset, '', '').line}:0"
        if location is not None:
            place = _POSITION.fullmatch(location)
            key = (PurePath(place["path"]).name, place["line"]) if place else location
            groups[key, position].append(name)
    return groups


def _operators(names: Sequence[str], definitions: dict[str, _Definition]) -> list[str]:
    return [operation.name for name in names if (operation := definitions[name].operation)]


def _paired_outputs(subject: Subject, other: Subject) -> dict[str, str]:
    """Pair the outputs by name if both models have the same names, and else by position."""
    ours, theirs = output_names(subject.function), output_names(other.function)
    _require_as_many("output", subject, other, len(ours), len(theirs))
    return dict(zip(theirs, theirs if set(ours) == set(theirs) else ours, strict=True))


def _input_order(subject: Subject, other: Subject) -> list[int]:
    """Pair the inputs by name if both models have the same names, and else by position."""
    ours, theirs = ([port.tensor_name for port in each.function.inputs] for each in (subject, other))
    _require_as_many("input", subject, other, len(ours), len(theirs))
    if None not in ours and len(set(ours) & set(theirs)) == len(ours):
        return [ours.index(name) for name in theirs]
    return list(range(len(ours)))


def _require_as_many(noun: str, subject: Subject, other: Subject, ours: int, theirs: int) -> None:
    if ours != theirs:
        first, second = (each.model.source.path for each in (subject, other))
        message = f"{first} has {counted(ours, noun)}, but {second} has {theirs}"
        if any(lowered_inputs(each.function) or lowered_outputs(each.function) for each in (subject, other)):
            message += "; to check a lowered model, `run` it with -o, and compare the original with that file"
        raise UsageError(message)
