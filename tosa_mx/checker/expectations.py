"""Checks diagnostics against comments such as `// expected-error@+1 {{text}}`, as `mlir-opt` does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tosa_mx.support.diagnostics import Diagnostic, Source, quoted
from tosa_mx.support.errors import Problem

EXPECTATION = "expectation"  # the code for an expectation that is malformed or is not met

_KIND = r"expected-(?P<kind>error|warning|note|remark|unsupported)(?P<is_pattern>-re)?"
_PLACE = r"@(?P<place>[+-][0-9]{1,18}|above|below|unknown)"
_DIRECTIVE = re.compile(_KIND + rf" *(?:{_PLACE} *)?" + r"\{\{(?P<text>.*)\}\}$")
_ATTEMPT = re.compile(_KIND + r"\s*[@{]")
_POSIX_CLASSES = {  # MLIR's regular expressions have these, and Python's do not
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


@dataclass(eq=False)
class _Expectation:
    kind: str
    line: int | None  # None for a diagnostic that has no place
    text: str
    pattern: re.Pattern[str]
    offset: int  # of the comment
    is_met: bool = False


def verify_diagnostics(
    source: Source, diagnostics: Sequence[Diagnostic], *, only_expected: bool = False
) -> tuple[Diagnostic, ...]:
    """Return a diagnostic for each difference between the expectations and the actual diagnostics.

    A comment may expect a note, but a note that is not expected is not an error.
    """
    faults: list[Diagnostic] = []
    by_line: dict[int | None, list[_Expectation]] = {}
    for item in _read_expectations(source):
        if isinstance(item, Problem):
            faults.append(item.diagnostic(source))
        else:
            by_line.setdefault(item.line, []).append(item)

    for diagnostic in diagnostics:
        here = by_line.get(diagnostic.line, [])
        for note in filter(None, (*diagnostic.notes, diagnostic.remedy)):
            _meet(here, "note", note)
        if not _meet(here, diagnostic.severity, _matched_text(diagnostic)) and not only_expected:
            faults.append(_unexpected(diagnostic))

    for line, expectations in by_line.items():
        for unmet in (each for each in expectations if not each.is_met):
            notes = _what_came_instead(unmet, diagnostics)
            where = "without a place" if line is None else f"at line {line}"
            message = f"expected {unmet.kind} {quoted(unmet.text)} {where} was not produced"
            faults.append(source.diagnostic(unmet.offset, EXPECTATION, message, notes=notes))
    return tuple(sorted(faults, key=lambda fault: fault.line or 0))


def _matched_text(diagnostic: Diagnostic) -> str:
    return f"{diagnostic.message} [{diagnostic.code}]"


def _meet(expectations: Sequence[_Expectation], kind: str, text: str) -> bool:
    """Mark one matching expectation as met, preferring one that is not yet, and return whether any matched.

    Several diagnostics may meet the same expectation, but each diagnostic meets only one.
    """
    matching = [each for each in expectations if each.kind == kind and each.pattern.search(text)]
    if matching:
        min(matching, key=lambda each: each.is_met).is_met = True
    return bool(matching)


def _unexpected(diagnostic: Diagnostic) -> Diagnostic:
    """Return the error for an unexpected diagnostic. An unsupported one is kept, so there is no verdict."""
    if diagnostic.severity == "unsupported":
        return diagnostic
    message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
    return replace(diagnostic, severity="error", message=message)


def _what_came_instead(unmet: _Expectation, diagnostics: Sequence[Diagnostic]) -> tuple[str, ...]:
    """Return a note if the expected text was produced with another severity, or on a nearby line."""
    for each in diagnostics:
        if unmet.kind != "note" and unmet.text and unmet.pattern.search(_matched_text(each)):
            if each.line == unmet.line and each.severity != unmet.kind:
                return (f"that line has it as expected-{each.severity}",)
            if each.line and unmet.line and 0 < abs(each.line - unmet.line) <= 3:
                return (f"line {each.line} has it",)
    return ()


def _read_expectations(source: Source) -> Iterator[_Expectation | Problem]:
    """Yield each expectation in the source, or a problem for one that is malformed.

    `@above` and `@below` refer to the nearest line that has no expectation of its own.
    """
    above, start = source.first_line, 0
    awaiting_line: list[_Expectation] = []
    for number, line in enumerate((source.text or "").split("\n"), source.first_line):
        content, line_start, start = line.rstrip(), start, start + len(line) + 1
        if not (found := content.endswith("}}") and _DIRECTIVE.search(content)):
            if attempt := _ATTEMPT.search(content):
                yield _malformed_expectation(line_start + attempt.start())
            yield from (replace(each, line=number) for each in awaiting_line)
            above, awaiting_line = number, []
            continue
        text, place, offset = found["text"], found["place"] or "+0", line_start + found.start()
        try:
            pattern = _pattern(text) if found["is_pattern"] else re.compile(re.escape(text))
        except (re.error, OverflowError, RecursionError) as error:
            yield Problem(EXPECTATION, f"invalid regular expression: {error}", offset=offset)
            continue
        expectation = _Expectation(found["kind"], number, text, pattern, offset)
        if place == "below":
            awaiting_line.append(expectation)
        elif place == "unknown":
            yield replace(expectation, line=None)
        else:
            yield replace(expectation, line=above if place == "above" else number + int(place))
    yield from (replace(each, line=number) for each in awaiting_line)


def _malformed_expectation(offset: int) -> Problem:
    """Return the problem for a malformed expectation.

    MLIR ignores such a comment, so a test can pass without the diagnostic that its author expects.
    """
    remedy = "write it as expected-error@+1 {{text}}, with nothing after it on the line"
    message = "this expectation is malformed, so it cannot be tested; MLIR would ignore it"
    return Problem(EXPECTATION, message, remedy, severity="unsupported", offset=offset)


def _pattern(text: str) -> re.Pattern[str]:
    """Compile the text of an expectation, in which each `{{...}}` is a regular expression."""
    pieces = []
    while text:
        literal, opening, text = text.partition("{{")
        expression, closing, text = text.partition("}}")
        if opening and not closing:
            raise re.error("a {{ has no }}")
        for name, members in _POSIX_CLASSES.items():
            expression = expression.replace(f"[:{name}:]", members)
        # Compile it alone first, so that a stray bracket cannot pair with one in the next piece.
        re.compile(expression)
        pieces.append(f"{re.escape(literal)}(?:{expression})")
    return re.compile("".join(pieces))
