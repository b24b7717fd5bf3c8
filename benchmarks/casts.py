"""The block casts, beside a copy of the input and beside the fastest other library that is installed."""

import os
import sys
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any
from unittest.mock import patch

import ml_dtypes
import numpy as np

from benchmarks import cast_peers
from benchmarks.cast_peers import Call
from benchmarks.harness import Row, best_times
from tosa_mx import BlockScaled, from_block_scaled, to_block_scaled
from tosa_mx.formats import BLOCK_VALUE_FORMATS
from tosa_mx.numerics.tensor import Array

SIDE = 4096
TRIAL_ROWS = SIDE // 8  # enough to tell which peers are worth timing at full size
DTYPES: dict[str, Any] = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def rows() -> Iterator[Row]:
    if cast_peers.MISSING:
        print(f"not installed, so not measured: {', '.join(cast_peers.MISSING)}", file=sys.stderr)
    x = np.random.default_rng(0).standard_normal((SIDE, SIDE), dtype=np.float32)
    for name in (format.name for format in BLOCK_VALUE_FORMATS):
        mx = to_block_scaled(x, name)
        trial = BlockScaled(mx.values[:TRIAL_ROWS], mx.scales[:TRIAL_ROWS], name)
        for plain, dtype in DTYPES.items():
            given = x.astype(dtype)
            peers = _contenders(cast_peers.TO_BLOCKS, given[:TRIAL_ROWS], given, name)
            yield from _compare(f"{plain} to {name}", partial(to_block_scaled, given, name), x, peers)
            peers = _contenders(cast_peers.FROM_BLOCKS, trial, mx, given.dtype)
            yield from _compare(f"{name} to {plain}", partial(from_block_scaled, mx, plain), x, peers)
        yield from _numpy_path(x, mx)
    yield from _growth(x)


def _contenders(
    peers: Mapping[str, Callable[[Any, Any], Call]], trial: object, whole: object, type_: object
) -> dict[str, Callable[[], object]]:
    """The full-size calls of the peers that come within a factor of three of the fastest in a trial."""
    trials = {peer: call for peer, prepare in peers.items() if (call := prepare(trial, type_))}
    times = dict(zip(trials, best_times(*trials.values(), repeats=2), strict=True))
    close = [peer for peer in trials if times[peer] < 3 * min(times.values())]
    return {peer: call for peer in close if (call := peers[peer](whole, type_))}


def _compare(
    work: str, cast: Callable[[], object], x: Array, peers: Mapping[str, Callable[[], object]]
) -> Iterator[Row]:
    # Ours does not take turns with the peers, as torch's threads spin for a while after each call.
    ours, copy = best_times(cast, x.copy, repeats=15)
    yield Row(work, ours, "f32 x.copy()", copy, 1.0)
    theirs, fastest = min(zip(best_times(*peers.values(), repeats=3), peers, strict=True))
    yield Row(work, ours, fastest, theirs, 1 / 5)


def _numpy_path(x: Array, mx: BlockScaled) -> Iterator[Row]:
    name = mx.value_type
    cases: list[tuple[str, Callable[[], object], Call]] = [
        (f"f32 to {name}", partial(to_block_scaled, x, name), cast_peers.numpy_to(x, name)),
        (f"{name} to f32", partial(from_block_scaled, mx), cast_peers.numpy_from(mx, x.dtype)),
    ]
    for work, cast, recipe in cases:
        assert recipe is not None
        with patch.dict(os.environ, TOSA_MX_KERNEL="numpy"):
            ours, theirs = best_times(cast, recipe, repeats=3)
        yield Row(f"{work}, TOSA_MX_KERNEL=numpy", ours, "plain numpy", theirs, 1.0)


def _growth(x: Array) -> Iterator[Row]:
    def round_trip(given: Array) -> Array:
        return from_block_scaled(to_block_scaled(given, "f4E2M1FN"))

    def peak_mib(given: Array) -> float:
        tracemalloc.start()
        round_trip(given)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak / 2**20

    work, tenfold = "f32 to f4E2M1FN and back, ten times the size", np.tile(x, (10, 1))
    large, usual = best_times(partial(round_trip, tenfold), partial(round_trip, x))
    yield Row(work, large, "the usual size", usual, 12)
    yield Row(work, peak_mib(tenfold), "the usual size", peak_mib(x), 12, "MiB")
