"""What a check finds, before it is given a place in the source."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tosa_mx.checker.codes import Code
from tosa_mx.diagnostics import Diagnostic, Severity, Source, clip
from tosa_mx.ir.model import Function, Model, Operation
from tosa_mx.ir.types import Type, spell

Place = Operation | Function | Model

# Beside profiles and extensions, a target can have these two features.
DRAFT = "1.1.draft"
NO_LEVEL = "none"


@dataclass(eq=False)
class Finding(Exception):
    """A broken rule. Checks raise it, so that one mistake does not set off the checks after it."""

    code: Code
    message: str
    remedy: str | None = None
    notes: tuple[str, ...] = ()
    severity: Severity = "error"

    def at(self, source: Source, place: Place) -> Diagnostic:
        location = place.location if isinstance(place, Operation) else None
        return source.diagnostic(
            place.offset,
            self.code,
            f"{label(place)}: {self.message}",
            severity=self.severity,
            remedy=self.remedy,
            notes=(*self.notes, f"from {location}") if location else self.notes,
        )


class Need(NamedTuple):
    """What a target must have: every feature in any one of the `options`."""

    reason: str  # what needs it, such as `rounding_mode DOUBLE_ROUND`
    options: tuple[frozenset[str], ...]
    code: Code | None = None  # by default, chosen by what is missing


def need_of(reason: str, *any_of: str, code: Code | None = None) -> Need:
    return Need(reason, tuple(frozenset([feature]) for feature in any_of), code)


def label(place: Place) -> str:
    """A flatbuffer has no lines, so there an operation is known by one of its tensors."""
    if not isinstance(place, Operation):
        return f"@{clip(str(place.name))}"
    if place.offset is not None or not (place.results or place.operands):
        return clip(place.name)
    verb, values = ("writing", place.results) if place.results else ("reading", place.operands)
    return f"{clip(place.name)} {verb} {clip(values[0].name)!r}"


def spell_all(types: Iterable[Type]) -> str:
    return f"({clip(', '.join(map(spell, types)), 240)})"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
