"""The signals that ask a process to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Batch systems send the last four as a job's time runs out. Windows has only the first two.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGALRM", "SIGUSR1", "SIGUSR2")
_STOPS = [signal.Signals[name] for name in _NAMES if hasattr(signal, name)]


def on_stop(action: Callable[[int], object]) -> None:
    """Call `action` with the exit status that a shell would report."""
    for number in _heard():
        signal.signal(number, lambda number, _: action(128 + number))


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off any request to stop until the block ends. A mask would not do: another thread would hear it."""
    if threading.current_thread() is not threading.main_thread():  # where no handler ever runs
        yield
        return
    waiting: list[int] = []
    handlers = {number: signal.getsignal(number) for number in _heard()}
    try:
        for number in handlers:
            signal.signal(number, lambda number, _: waiting.append(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for request in waiting:
            signal.raise_signal(request)


def _heard() -> list[signal.Signals]:
    """What the caller ignores, as `nohup` does, stays ignored; what C code handles could not be restored."""
    return [number for number in _STOPS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
