"""How a diagnostic points to a part of a model."""

from tosa_mx.ir.graph import Function, Operation
from tosa_mx.ir.model import Model
from tosa_mx.support.diagnostics import Diagnostic, Source, clip, quoted
from tosa_mx.support.errors import Problem

Place = Operation | Function | Model


def label(place: Place) -> str:
    """Return how a message refers to a place.

    A flatbuffer has no line numbers, so there an operation's label also names one of its tensors.
    """
    if not isinstance(place, Operation):
        return f"@{clip(str(place.name))}"
    if place.offset is not None or not (place.results or place.operands):
        return clip(place.name)
    verb, values = ("writing", place.results) if place.results else ("reading", place.operands)
    return f"{clip(place.name)} {verb} {quoted(values[0].name)}"


def locate(problem: Problem, source: Source, place: Place | None) -> Diagnostic:
    if place is None:
        return problem.diagnostic(source)
    location = place.location if isinstance(place, Operation) else None
    notes = (*problem.notes, f"from {location}") if location else problem.notes
    message = f"{label(place)}: {problem.message}"
    placed = Problem(problem.code, message, problem.remedy, notes, problem.severity, place.offset)
    return placed.diagnostic(source)
