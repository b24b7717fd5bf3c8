"""What the user asks of the values in a comparison."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from numbers import Real

from tosa_mx.comparing.tracing import Event, Subject
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError

REQUIREMENTS = ("accurate", "spec")


@dataclass(frozen=True)
class Criteria:
    min_sqnr: float | None = None
    require: str = "accurate"
    allow: tuple[str, ...] = ()  # globs over the names, locations and operators of values

    def __post_init__(self) -> None:
        if self.min_sqnr is not None and (not isinstance(self.min_sqnr, Real) or math.isnan(self.min_sqnr)):
            raise UsageError(f"min_sqnr must be a number of decibels, not {clip(repr(self.min_sqnr))}")
        if self.require not in REQUIREMENTS:
            raise UsageError(f'require must be "accurate" or "spec", not {clip(repr(self.require))}')

    def reaches(self, sqnr_db: float | None) -> bool | None:
        """Return whether an SQNR is high enough, or None if there is no SQNR or no threshold."""
        return None if sqnr_db is None or self.min_sqnr is None else sqnr_db >= self.min_sqnr

    def shortfall(self) -> str:
        return f"is below {self.min_sqnr:g} dB"


class AllowList:
    """Tells which values `--allow` exempts, and remembers which of its globs were of use."""

    def __init__(self, criteria: Criteria) -> None:
        self._globs, self._unmatched = criteria.allow, list(criteria.allow)

    def allows(self, event: Event, position: int) -> bool:
        if not self._globs:
            return False
        names = [name.text for name in event.names[position]] + [event.site.name_of(event.values[position])]
        labels = [
            *names,
            *(f"%{name}" for name in names),
            event.operator,
            event.operator.removeprefix("tosa."),
        ]
        if event.operation is not None and (location := event.operation.location):
            labels += [location, *location.split(" at ")]  # A location may be `layer at model.py:3:4`.
        matched = [
            glob for glob in self._globs if any(label == glob or fnmatchcase(label, glob) for label in labels)
        ]
        self._unmatched = [glob for glob in self._unmatched if glob not in matched]
        return bool(matched)

    def notes(self, subject: Subject) -> list[str]:
        path = subject.model.source.path
        return [
            f"--allow {quoted(glob)} matches no name, loc or operator in {path}" for glob in self._unmatched
        ]
