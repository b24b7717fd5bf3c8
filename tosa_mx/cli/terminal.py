"""What commands show on standard error: messages, diagnostics and progress."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from tosa_mx.diagnostics import Diagnostic, printable

Item = TypeVar("Item")

_BAR_WIDTH = 30


def say(label: str, message: str) -> None:
    print(f"tosa-mx: {label}: {printable(message)}", file=sys.stderr)


def show(diagnostics: Iterable[Diagnostic]) -> None:
    colour = _on_terminal() and not os.environ.get("NO_COLOR")
    for diagnostic in diagnostics:
        print(diagnostic.render(colour), file=sys.stderr)


def progress(items: Sequence[Item], label: str) -> Iterator[Item]:
    """Yield the items, under a progress bar if someone is watching."""
    if not _on_terminal():
        yield from items
        return
    try:
        for done, item in enumerate(items):
            bar = "#" * (_BAR_WIDTH * done // len(items))
            print(
                f"\r{label} [{bar:.<{_BAR_WIDTH}}] {done}/{len(items)}", end="", file=sys.stderr, flush=True
            )
            yield item
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _on_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
