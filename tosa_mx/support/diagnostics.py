"""Diagnostics, their positions in the source, and helpers for wording messages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["error", "warning", "unsupported"]

_NAME_WIDTH = 120
_EXCERPT_WIDTH = 100
_MESSAGE_WIDTH = 600
_ANCHOR_SPACING = 4096
_COLOURS: dict[Severity, str] = {"error": "1;31", "warning": "1;35", "unsupported": "1;33"}


def clip(text: str, width: int = 60) -> str:
    """Shorten text from a user's file before quoting it."""
    return text if len(text) <= width else text[: width - 3] + "..."


def quoted(name: str) -> str:
    """Return a name from a user's file or command line, shortened and quoted for a message."""
    return repr(clip(name, _NAME_WIDTH))


def some_of(names: Sequence[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(quoted, names[:shown])) + more


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(noun, count)}"


def printable(text: str) -> str:
    """Escape the characters that a terminal would interpret rather than display."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@dataclass(frozen=True)
class Diagnostic:
    """One message about a model. Lines and columns count from 1, and are None for a flatbuffer."""

    severity: Severity
    code: str
    message: str
    path: str
    line: int | None = None
    column: int | None = None
    remedy: str | None = None
    notes: tuple[str, ...] = ()
    excerpt: tuple[str, int] | None = field(default=None, repr=False)  # source text, caret position

    def render(self, colour: bool = False) -> str:
        place = self.path if self.line is None else f"{self.path}:{self.line}:{self.column}"
        label = f"\x1b[{_COLOURS[self.severity]}m{self.severity}\x1b[0m" if colour else self.severity
        details = []
        if self.excerpt is not None:
            text, caret = self.excerpt
            details += [text, " " * len(printable(text[:caret])) + "^"]
        details += [f"note: {note}" for note in self.notes]
        if self.remedy is not None:
            details.append(f"help: {self.remedy}")
        head = f"{printable(place)}: {label}: {printable(clip(self.message, _MESSAGE_WIDTH))} [{self.code}]"
        return "\n  ".join([head, *(printable(clip(line, _MESSAGE_WIDTH)) for line in details)])

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        place = "" if self.line is None else f" at line {self.line}"
        return f"<Diagnostic: {self.severity}{place}: {printable(clip(self.message))} [{self.code}]>"


@dataclass(frozen=True, eq=False)
class Source:
    """The origin of a model. The IR holds offsets into `text`, which is None for a flatbuffer."""

    path: str
    text: str | None = field(default=None, repr=False)
    first_line: int = 1  # This is above 1 for the later chunks of a split file.
    # A cache of the row and the line's start at evenly spaced offsets, filled on demand. A list of every line
    # could exhaust the memory.
    _anchors: dict[int, tuple[int, int]] = field(default_factory=lambda: {0: (0, 0)}, init=False, repr=False)

    def diagnostic(
        self,
        offset: int | None,
        code: str,
        message: str,
        *,
        severity: Severity = "error",
        remedy: str | None = None,
        notes: tuple[str, ...] = (),
    ) -> Diagnostic:
        if self.text is None or offset is None:
            return Diagnostic(severity, str(code), message, self.path, remedy=remedy, notes=notes)
        row, line_start = self._position(offset)
        start = max(line_start, offset - _EXCERPT_WIDTH * 2 // 3)
        shown = self.text[start : start + _EXCERPT_WIDTH + 1].partition("\n")[0].rstrip("\r")
        lead = "..." if start > line_start else ""
        excerpt = (lead + clip(shown, _EXCERPT_WIDTH).replace("\t", " "), len(lead) + offset - start)
        line, column = self.first_line + row, offset - line_start + 1
        return Diagnostic(severity, str(code), message, self.path, line, column, remedy, notes, excerpt)

    def _position(self, offset: int) -> tuple[int, int]:
        """Return the row that holds an offset, counted from 0, and the offset at which that row starts."""
        anchor = offset // _ANCHOR_SPACING
        for index in range(len(self._anchors), anchor + 1):
            self._anchors[index] = self._advance((index - 1) * _ANCHOR_SPACING, index * _ANCHOR_SPACING)
        return self._advance(anchor * _ANCHOR_SPACING, offset)

    def _advance(self, start: int, end: int) -> tuple[int, int]:
        row, line_start = self._anchors[start // _ANCHOR_SPACING]
        text = self.text or ""
        breaks = text.count("\n", start, end)
        return row + breaks, text.rfind("\n", start, end) + 1 if breaks else line_start
