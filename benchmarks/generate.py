"""The default conformance suite, beside Arm's CAST suite."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import TOSA_MX, Row, process_cost, settled
from tools import arm_suite

_MOST_MEGABYTES = 50


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "arm")
        start = time.perf_counter()
        arm_suite.generate(theirs, ["cast"], jobs=2)
        arm_seconds = time.perf_counter() - start

        def beside_arm() -> Iterator[Row]:
            cost = process_cost([*TOSA_MX, "generate", "-o", ours], repeats=1)
            yield Row(
                "`generate`: the default suite", cost.seconds, "Arm's CAST suite, 2 jobs", arm_seconds, 1 / 5
            )

        yield from settled(beside_arm)
        size = _megabytes(theirs)
        yield Row(
            "size of the default suite",
            _megabytes(ours),
            "Arm's CAST suite",
            size,
            _MOST_MEGABYTES / size,
            "MB",
        )


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
