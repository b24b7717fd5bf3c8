"""What commands show on standard error: messages, diagnostics and progress."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO, TypeVar

from tosa_mx.support.diagnostics import Diagnostic, printable

Item = TypeVar("Item")

_BAR_WIDTH = 30
_PATIENCE_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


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


def progress(items: Sequence[Item], label: str) -> Generator[Item, None, None]:
    """Yield the items, under a progress bar if someone is watching."""
    if not _on_terminal():
        yield from items
        return
    try:
        for done, item in enumerate(items):
            _draw_bar(label, done, len(items))
            yield item
    finally:
        _erase_bar()


@contextmanager
def progress_if_long(label: str, done: Callable[[], int], total: int) -> Iterator[None]:
    """A bar for a block that turns out to be slow. A thread draws it, as one step may be the cause."""
    if not _on_terminal():
        yield
        return
    finished = threading.Event()

    def watch() -> None:
        if finished.wait(_PATIENCE_SECONDS):
            return
        while not finished.is_set():
            _draw_bar(label, done(), total)
            finished.wait(_REDRAW_SECONDS)
        _erase_bar()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _draw_bar(label: str, done: int, total: int) -> None:
    """The cursor goes back to the left, so that a warning writes over the bar and not after it."""
    bar = "#" * (_BAR_WIDTH * done // total)
    _tell(f"\r{label} [{bar:.<{_BAR_WIDTH}}] {done}/{total}", end="\r")


def _erase_bar() -> None:
    _tell("\r\x1b[K", end="")


def _tell(text: str, end: str = "\n") -> None:
    """A message that cannot be delivered must not change the exit status."""
    try:
        print(text, end=end, file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def _on_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
