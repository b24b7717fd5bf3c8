"""What can be wrong with a `.tosa` file."""

from tosa_mx.support.errors import Problem


def malformed(message: str, remedy: str | None = None) -> Problem:
    return Problem("malformed-flatbuffer", message, remedy)


def damaged(how: str) -> Problem:
    """The bytes are no flatbuffer."""
    return malformed(f"the file is damaged: {how}", "copy or export it again")


def other_version(message: str, remedy: str) -> Problem:
    return Problem("flatbuffer-version", message, remedy, severity="unsupported")
