"""The block casts, beside a copy of the input and beside the fastest other library that is installed."""

import os
import sys
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import ml_dtypes
import numpy as np

from benchmarks import cast_peers
from benchmarks.cast_peers import Call
from benchmarks.harness import Row, best_times, settled
from tosa_mx import BlockScaled, from_block_scaled, to_block_scaled
from tosa_mx.formats import MX
from tosa_mx.numerics.tensor import Array

SIDE = 4096
TRIAL_ROWS = SIDE // 32  # enough to tell which peers are worth timing at full size
DTYPES: dict[str, Any] = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


class Cast(NamedTuple):
    work: str
    ours: Callable[[], object]
    peers: Mapping[str, Callable[[Any, Any], Call]]  # each is prepared with an input and a result type
    whole: object
    trial: object
    to: object


def rows() -> Iterator[Row]:
    if cast_peers.MISSING:
        print(f"not installed, so not measured: {', '.join(cast_peers.MISSING)}", file=sys.stderr)
    x = np.random.default_rng(0).standard_normal((SIDE, SIDE), dtype=np.float32)
    inputs = {plain: x.astype(dtype, copy=False) for plain, dtype in DTYPES.items()}
    # The peers come last. They leave holes in the heap, which spare some later results their page faults.
    for cast in _casts(inputs):
        yield from settled(partial(_beside_copy, cast, x))
    yield from settled(partial(_growth, x))
    for format in MX:
        yield from settled(partial(_numpy_path, x, to_block_scaled(x, format.name)))
    for cast in _casts(inputs):
        yield from settled(partial(_beside_fastest_peer, cast))


def _beside_copy(cast: Cast, x: Array) -> Iterator[Row]:
    ours, copy = best_times(cast.ours, x.copy, repeats=15)
    # A cast from block-scaled can only draw level: it fills up to as much new memory as the copy, and first
    # reads any fp4 or fp6 codes once more, to check them.
    yield Row(cast.work, ours, "f32 x.copy()", copy, 1.3 if isinstance(cast.whole, BlockScaled) else 1.0)


def _casts(inputs: Mapping[str, Array]) -> Iterator[Cast]:
    for name in (format.name for format in MX):
        mx = to_block_scaled(inputs["f32"], name)
        trial = BlockScaled(mx.values[:TRIAL_ROWS], mx.scales[:TRIAL_ROWS], name)
        for plain, x in inputs.items():
            to, back = partial(to_block_scaled, x, name), partial(from_block_scaled, mx, plain)
            yield Cast(f"{plain} to {name}", to, cast_peers.TO_BLOCKS, x, x[:TRIAL_ROWS], name)
            yield Cast(f"{name} to {plain}", back, cast_peers.FROM_BLOCKS, mx, trial, x.dtype)


def _beside_fastest_peer(cast: Cast) -> Iterator[Row]:
    trials = {peer: call for peer, prepare in cast.peers.items() if (call := prepare(cast.trial, cast.to))}
    times = dict(zip(trials, best_times(*trials.values(), repeats=2), strict=True))
    contenders = [peer for peer in trials if times[peer] < 2 * min(times.values())]
    calls = {peer: call for peer in contenders if (call := cast.peers[peer](cast.whole, cast.to))}
    theirs, fastest = min(zip(best_times(*calls.values(), repeats=2), calls, strict=True))
    # Ours does not take turns with the peers, as torch's threads spin for a while after each call.
    (ours,) = best_times(cast.ours, repeats=9)
    # Writing an f32 result is at the memory system's limit, so its row beside `x.copy()` sets the goal.
    yield Row(cast.work, ours, fastest, theirs, 1 if cast.work.endswith("to f32") else 1 / 5)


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
    large, usual = best_times(partial(round_trip, tenfold), partial(round_trip, x), repeats=5)
    yield Row(work, large, "the usual size", usual, 12)
    yield Row(work, peak_mib(tenfold), "the usual size", peak_mib(x), 12, "MiB")
