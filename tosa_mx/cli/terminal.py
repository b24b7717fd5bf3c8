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
_BAR_DELAY_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


def prepare_streams() -> None:
    """Make printing safe in any locale, even if the caller closed standard output or standard error."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115 (it lasts as long as the process)
        if isinstance(stream := getattr(sys, name), TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def silence(stream: TextIO) -> None:
    """Redirect a broken stream to the null device, so that Python's flush on exit does not fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(label: str, message: str) -> None:
    _print_to_stderr(f"tosa-mx: {label}: {printable(message)}")


def show(diagnostics: Iterable[Diagnostic]) -> None:
    colour = _on_terminal() and not os.environ.get("NO_COLOR")
    for diagnostic in diagnostics:
        _print_to_stderr(diagnostic.render(colour))


def progress(items: Sequence[Item], label: str) -> Generator[Item, None, None]:
    """Yield the items, and show a progress bar if standard error is a terminal."""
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
    """Show a progress bar if the block turns out to be slow.

    A thread draws the bar, so that it also appears during a single long step.
    """
    if not _on_terminal():
        yield
        return
    finished = threading.Event()

    def watch() -> None:
        if finished.wait(_BAR_DELAY_SECONDS):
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
    """Draw the bar, and return the cursor to the left so that a warning overwrites it."""
    bar = "#" * (_BAR_WIDTH * done // total)
    _print_to_stderr(f"\r{label} [{bar:.<{_BAR_WIDTH}}] {done}/{total}", end="\r")


def _erase_bar() -> None:
    _print_to_stderr("\r\x1b[K", end="")


def _print_to_stderr(text: str, end: str = "\n") -> None:
    """Print to standard error. A failure is ignored, so that it does not change the exit status."""
    try:
        print(text, end=end, file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def _on_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
