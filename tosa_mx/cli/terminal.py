"""What commands show on standard error: messages, diagnostics and progress."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO, TypeVar

from tosa_mx.diagnostics import Diagnostic, printable

Item = TypeVar("Item")

_BAR_WIDTH = 30


def prepare_streams() -> None:
    """Whatever the locale, and even if the caller closed a stream, printing must not raise."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115 (it lasts as long as the process)
        if isinstance(stream := getattr(sys, name), TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def silence(stream: TextIO) -> None:
    """Give up on a broken stream, or Python would fail again, noisily, as it flushes it on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(label: str, message: str) -> None:
    _tell(f"tosa-mx: {label}: {printable(message)}")


def show(diagnostics: Iterable[Diagnostic]) -> None:
    colour = _on_terminal() and not os.environ.get("NO_COLOR")
    for diagnostic in diagnostics:
        _tell(diagnostic.render(colour))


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


def _tell(text: str) -> None:
    """A message that cannot be delivered must not change the exit status."""
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def _on_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
