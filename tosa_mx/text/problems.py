"""The problems that the text reader can report, before the checker sees the model."""

from enum import StrEnum

from tosa_mx.support.errors import OVER_LIMIT, Problem


class TextCode(StrEnum):
    SYNTAX = "syntax"
    BAD_TYPE = "bad-type"
    BAD_LITERAL = "bad-literal"
    BAD_ALIAS = "bad-alias"
    OLD_SYNTAX = "old-syntax"
    AMBIGUOUS = "ambiguous-literal"
    OTHER_DIALECT = "other-dialect"
    LIMIT = OVER_LIMIT


def problem_at(offset: int | None, code: TextCode, message: str, remedy: str | None = None) -> Problem:
    undecided = code in (TextCode.AMBIGUOUS, TextCode.OTHER_DIALECT)
    return Problem(code, message, remedy, severity="unsupported" if undecided else "error", offset=offset)


def bad_literal(offset: int, message: str, remedy: str | None = None) -> Problem:
    return problem_at(offset, TextCode.BAD_LITERAL, message, remedy)
