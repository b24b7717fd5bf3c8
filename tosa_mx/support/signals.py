"""The signals that ask a process to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Batch systems send the last four as a job's time runs out. Windows has only the first two.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGALRM", "SIGUSR1", "SIGUSR2")
_STOPS = [signal.Signals[name] for name in _NAMES if hasattr(signal, name)]


def on_stop(action: Callable[[int], object]) -> None:
    """Handle each stop signal by calling `action` with the exit status that a shell would report."""
    for number in _signals_to_handle():
        signal.signal(number, lambda number, _: action(128 + number))


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Defer stop signals until the block ends.

    A signal mask would not work, because the signal would be delivered to another thread.
    """
    if threading.current_thread() is not threading.main_thread():  # Handlers run only in the main thread.
        yield
        return
    waiting: list[int] = []
    handlers = {number: signal.getsignal(number) for number in _signals_to_handle()}
    try:
        for number in handlers:
            signal.signal(number, lambda number, _: waiting.append(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for request in waiting:
            signal.raise_signal(request)


def _signals_to_handle() -> list[signal.Signals]:
    """Return the stop signals whose handlers we may replace.

    An ignored signal, as under `nohup`, stays ignored. A handler that C code installed is left alone, because
    it could not be restored.
    """
    return [number for number in _STOPS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
