"""The problems that the reader of `.tosa` files can report."""

from tosa_mx.support.errors import Problem


def malformed(message: str, remedy: str | None = None) -> Problem:
    return Problem("malformed-flatbuffer", message, remedy)


def damaged(how: str) -> Problem:
    """Return the problem for bytes that are not a well-formed flatbuffer."""
    return malformed(f"the file is damaged: {how}", "copy or export it again")


def other_version(message: str, remedy: str) -> Problem:
    return Problem("flatbuffer-version", message, remedy, severity="unsupported")
