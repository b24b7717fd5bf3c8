"""What the user asks of the values in a comparison."""

import math
import shlex
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from numbers import Real

from tosa_mx.comparing.measures import drowned_elements
from tosa_mx.comparing.report import Row
from tosa_mx.comparing.tracing import Event, Subject
from tosa_mx.numerics import Tensor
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

    def unless_drowned(self, row: Row, expected: Tensor, actual: Tensor) -> Row:
        """Withdraw the pass of a row whose SQNR is high enough only because of its largest elements."""
        if self.min_sqnr is None or row.sqnr_db is None or not row.passed:
            return row
        if (drowned := drowned_elements(expected, actual, self.min_sqnr)) is None:
            return row
        remark = (
            f"no verdict: large elements carry its SQNR, and the smallest {drowned.elements:,} have only "
            f"{drowned.sqnr_db:.1f} dB; if those do not matter, pass --allow {shlex.quote(row.name)}"
        )
        return replace(row, passed=None, remark=remark, advice="")

    def shortfall(self) -> str:
        """Return the words that follow the name of a value whose SQNR is too low."""
        return f"is below {self.min_sqnr:g} dB"


class AllowList:
    """Tells which values `--allow` exempts, and remembers which of its globs were of use."""

    def __init__(self, criteria: Criteria) -> None:
        self._globs, self._unmatched = criteria.allow, list(criteria.allow)

    def allows(self, event: Event, position: int) -> bool:
        """Return whether a glob matches the name, location or operator of one of an event's values."""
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
        """Return a note on each glob that has matched nothing."""
        path = subject.model.source.path
        return [
            f"--allow {quoted(glob)} matches no name, loc or operator in {path}" for glob in self._unmatched
        ]
