"""What the benchmarks share: timing a call or a process beside its peer."""

import os
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

TOSA_MX = (sys.executable, "-m", "tosa_mx")
ATTEMPTS = 4

Command = Sequence[str | os.PathLike[str]]


class Row(NamedTuple):
    """Our cost beside a peer's, measured in the same run."""

    work: str
    ours: float
    peer: str
    theirs: float
    goal: float  # the largest acceptable ours / theirs
    unit: str = "s"

    @property
    def is_missed(self) -> bool:
        return self.ours / self.theirs > self.goal


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float  # the fair measure of one thread, because other work does not add to it
    peak_mib: float


def settled(measure: Callable[[], Iterable[Row]]) -> list[Row]:
    """Return the rows of a measurement, which is repeated a few times while any of them misses its goal.

    Each side keeps its least cost, not the pair with the best ratio, so a peer's bad luck cannot pass a row.
    """
    rows = list(measure())
    for _ in range(ATTEMPTS - 1):
        if any(row.is_missed for row in rows):
            rows = [
                old._replace(ours=min(old.ours, new.ours), theirs=min(old.theirs, new.theirs))
                for old, new in zip(rows, measure(), strict=True)
            ]
    return rows


def best_times(
    *calls: Callable[[], object], repeats: int = 7, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The least time of each call. They take turns, so that a busy moment hurts all alike."""
    best = [float("inf")] * len(calls)
    for _ in range(repeats):
        for index, call in enumerate(calls):
            start = clock()
            call()
            best[index] = min(best[index], clock() - start)
    return best


# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import os, resource, subprocess, sys, time
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled once, not at each run
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def process_cost(command: Command, repeats: int = 3, cwd: Path | None = None) -> Cost:
    """Return the least cost of a few runs of a command, which must succeed."""
    return costs_in_turn(command, repeats=repeats, cwd=cwd)[0]


def costs_in_turn(*commands: Command, repeats: int, cwd: Path | None = None) -> list[Cost]:
    """Return the least cost of each command. They take turns, so that a busy moment hurts all alike."""
    rounds = [[_cost(command, cwd) for command in commands] for _ in range(repeats)]
    return [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def _cost(command: Command, cwd: Path | None) -> Cost:
    done = subprocess.run([sys.executable, "-S", "-c", _MEASURE, *command], capture_output=True, cwd=cwd)
    if done.returncode:
        raise SystemExit(done.stderr.decode(errors="replace"))
    seconds, processor_seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, processor_seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))


def growth(work: str, tenfold: Cost, usual: Cost) -> Iterator[Row]:
    """Ten times the work may cost little more than ten times as much."""
    yield Row(work, tenfold.processor_seconds, "a tenth of it", usual.processor_seconds, 12)
    yield Row(f"{work}, peak memory", tenfold.peak_mib, "a tenth of it", usual.peak_mib, 12, "MiB")


def installed(name: str) -> Path:
    """A command as pip installs it, and as a lit test finds it."""
    path = Path(sysconfig.get_path("scripts"), name)
    if not path.exists():
        raise SystemExit(f"this benchmark needs {name}; docs/benchmarks.md says what to install")
    return path


def arm_tool(name: str) -> Path:
    """One of Arm's native binaries, without the Python wrapper that would slow it down."""
    spec = find_spec("tosa_tools")
    if spec is None or not spec.submodule_search_locations:
        raise SystemExit("this benchmark needs Arm's tools: pip install tosa-tools==2026.11.0")
    return Path(next(iter(spec.submodule_search_locations)), "bin", name)
