"""`Design.matmul_t`, beside MMA-Sim on the same product."""

import importlib
import time
from collections.abc import Iterator

import ml_dtypes
import numpy as np

import tosa_mx
from benchmarks.harness import Row, best_times

_HEIGHT, _WIDTH, _LENGTH = 128, 384, 384  # one of MiniLM's products, on 128 tokens

# Each preset has the class, the architecture and the name of its instruction in MMA-Sim.
_INSTRUCTIONS = {
    "hopper-wgmma": ("WGMMA", "Hopper", "m64n8k32.f32.e4m3.e4m3"),
    "ada": ("MMA", "Ada Lovelace", "m16n8k32.f32.e4m3.e4m3.f32"),
}


def rows() -> Iterator[Row]:
    return map(_row, _INSTRUCTIONS)


def _row(preset: str) -> Row:
    import torch

    kind, *names = _INSTRUCTIONS[preset]
    instruction = getattr(importlib.import_module("mmasim.nv_ptx.sim"), kind)(*names)
    design, random = tosa_mx.Design(preset), np.random.default_rng(0)
    a, b = (random.normal(size=(1, n, _LENGTH)).astype(ml_dtypes.float8_e4m3fn) for n in (_HEIGHT, _WIDTH))
    left, right = (torch.from_numpy(x[0].view(np.uint8)).view(torch.float8_e4m3fn) for x in (a, b))

    def by_mma_sim() -> bytes:
        total = torch.zeros(_HEIGHT, _WIDTH)
        for x, y in zip(left.split(32, 1), right.split(32, 1), strict=True):
            total = instruction(x, y.T, total)
        return bytes(total.numpy().tobytes())

    start = time.perf_counter()
    expected = by_mma_sim()  # This takes seconds, so it runs once.
    theirs = time.perf_counter() - start
    if design.matmul_t(a, b).tobytes() != expected:
        raise SystemExit(f"{preset} and MMA-Sim give different results")
    (ours,) = best_times(lambda: design.matmul_t(a, b))
    return Row(f"matmul_t, {preset}, {_HEIGHT} x {_WIDTH} x {_LENGTH}", ours, "MMA-Sim", theirs, 1 / 5)
