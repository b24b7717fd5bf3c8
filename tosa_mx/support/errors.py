"""Every exception that bad input causes, and the exit status that goes with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from tosa_mx.support.diagnostics import Diagnostic, Severity, Source

OVER_LIMIT = "limit"  # the code for a model that exceeds one of our limits, but may be valid
USE_TEXT = "convert to .mlir instead"  # the remedy for what a flatbuffer cannot hold


class Status(IntEnum):
    OK = 0
    INVALID = 1  # The model or the result is wrong.
    USAGE = 2  # The command or the call is wrong.
    UNSUPPORTED = 3  # Nothing wrong was found, but no verdict could be reached.


@dataclass(eq=False)
class Problem(Exception):
    """A problem in a model. It is raised where it is detected, and a caller adds the location.

    Readers, rules, rewrites, writers and kernels all raise this. Users never see it: they get an `Error`.
    """

    code: str
    message: str
    remedy: str | None = None
    notes: tuple[str, ...] = ()
    severity: Severity = "error"
    offset: int | None = None  # into the model's text

    @property
    def status(self) -> Status:
        if self.severity == "unsupported":
            return Status.UNSUPPORTED
        return Status.USAGE if self.code == OVER_LIMIT else Status.INVALID

    def diagnostic(self, source: Source) -> Diagnostic:
        return source.diagnostic(
            self.offset, self.code, self.message, severity=self.severity, remedy=self.remedy, notes=self.notes
        )

    def parse_error(self, source: Source) -> "ParseError":
        error = ParseError([self.diagnostic(source)], self.status)
        error.source = source
        return error


def cannot_convert(message: str, remedy: str | None = None) -> Problem:
    """Return the problem for something that a rewrite cannot change, or the output format cannot hold."""
    return Problem("cannot-convert", message, remedy, severity="unsupported")


class Error(Exception):
    """The base of all our exceptions. It holds one line of text, or located diagnostics."""

    status = Status.INVALID

    def __init__(self, problem: str | Sequence[Diagnostic], status: Status | None = None) -> None:
        self.diagnostics = () if isinstance(problem, str) else tuple(problem)
        super().__init__(problem if isinstance(problem, str) else "\n".join(map(str, problem)))
        if status is not None:
            self.status = status


class ParseError(Error):
    """A model could not be read. `status` shows whether it was malformed, unreadable or unsupported."""

    source: Source | None = None  # This is None if the error came before parsing began.


class InvalidModelError(Error):
    """A model breaks a rule of the specification, or a REQUIRE failed while it ran."""


class UsageError(Error):
    """A flag, argument or input is wrong, a file cannot be read, or a stated limit is exceeded."""

    status = Status.USAGE


class UnrepresentableError(UsageError):
    """An array holds a number that its type cannot approximate, such as one that would overflow.

    `finding` is the message without the advice. The advice is meant for inputs, so it is left out when the
    array holds a device's results.
    """

    def __init__(self, finding: str, advice: str = "") -> None:
        super().__init__(f"{finding}; {advice}" if advice else finding)
        self.finding = finding


class WrongResultError(Error):
    """A device's result is not a value of its type, so it is wrong whatever was expected."""


class UnsupportedError(Error):
    """The request may well be valid, but we cannot carry it out."""

    status = Status.UNSUPPORTED


class RoundingWarning(UserWarning):
    """An input held numbers that its element type cannot represent, so they were rounded."""
