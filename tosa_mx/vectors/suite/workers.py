"""Writes the cases in several processes."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

from tosa_mx.numerics import thread_count
from tosa_mx.support.errors import UsageError
from tosa_mx.support.signals import on_stop, uninterrupted
from tosa_mx.vectors.suite.cases import Case
from tosa_mx.vectors.suite.manifest import ManifestEntry
from tosa_mx.vectors.suite.selection import grouped

_CASES_WORTH_A_CORE = 50

Progress = Callable[[Sequence[Case]], Iterable[Case]]  # yields each case as its turn comes
Writer = Callable[[Case], ManifestEntry]

# A worker inherits the cases through the fork, since they hold closures that cannot be pickled.
_inherited: Sequence[Sequence[Case]] = ()


def write_all(
    write: Writer, cases: Sequence[Case], progress: Progress, may_fork: bool
) -> list[ManifestEntry]:
    """Write each case, in several processes if that is allowed and worth it, and return their entries."""
    may_fork &= sys.platform == "linux"  # elsewhere, system libraries do not survive a fork
    cores = min(thread_count(), len(cases) // _CASES_WORTH_A_CORE + 1) if may_fork else 1
    return list(map(write, progress(cases))) if cores == 1 else _in_pool(write, cases, cores, progress)


def _in_pool(write: Writer, cases: Sequence[Case], cores: int, progress: Progress) -> list[ManifestEntry]:
    groups = grouped(cases)  # a conversion's cases share the search for their target
    pool = ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), _start_worker, (groups,))
    # Workers start with Ctrl-C blocked. This process handles it, and lets them finish before it cleans up.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        jobs = [pool.submit(_write_group, write, index) for index in range(len(groups))]
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        written = (entry for job in jobs for entry in job.result())
        return [entry for _, entry in zip(progress(cases), written, strict=True)]
    except BrokenExecutor:
        raise UsageError("a process that was writing the suite was killed; was memory short?") from None
    finally:
        with uninterrupted():  # a second Ctrl-C would start the clean-up while workers still write
            pool.shutdown(cancel_futures=True)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _start_worker(groups: Sequence[Sequence[Case]]) -> None:
    global _inherited
    _inherited = groups
    on_stop(lambda _: None)  # as with Ctrl-C, the parent handles the signal
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a broken pool ends its other workers with it
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this worker when its parent dies, since it would otherwise wait for work forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _write_group(write: Writer, index: int) -> list[ManifestEntry]:
    return [write(case) for case in _inherited[index]]
