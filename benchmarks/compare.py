"""`tosa-mx compare` of a float model and its MXFP4 form, beside one `run` of the float model."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tosa_mx
from benchmarks.harness import TOSA_MX, Row, costs_in_turn, settled
from benchmarks.run import RANDOM, function

TOKENS, WIDTH, LAYERS = 2048, 512, 24


def residual_layers() -> str:
    """Each is a product with constant weights, a tanh and a sum: three values of 4 MiB."""
    x, w, zero = f"tensor<1x{TOKENS}x{WIDTH}xf32>", f"tensor<1x{WIDTH}x{WIDTH}xf32>", "tensor<1xf32>"
    names = ["x", *(f"sum{index}" for index in range(1, LAYERS)), "y"]
    lines = [f"%zero = tosa.const values(dense<0.0> : {zero}) : () -> {zero}"]
    for at in range(LAYERS):
        weights = RANDOM.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5
        lines += [
            f'%w{at} = tosa.const values(dense<"0x{weights.tobytes().hex()}"> : {w}) : () -> {w}',
            f"%dot{at} = tosa.matmul %{names[at]}, %w{at}, %zero, %zero : ({x}, {w}, {zero}, {zero}) -> {x}",
            f"%tanh{at} = tosa.tanh %dot{at} : ({x}) -> {x}",
            f"%{names[at + 1]} = tosa.add %{names[at]}, %tanh{at} : ({x}, {x}) -> {x}",
        ]
    return function(x, x, *lines)


def beside_run(plain: Path, scaled: Path, x: Path) -> Iterator[Row]:
    one, both = costs_in_turn(
        [*TOSA_MX, "run", plain, x, "-o", x.with_name("y.npz")],
        [*TOSA_MX, "compare", plain, scaled, "--inputs", x, "--min-sqnr", "0"],
        repeats=2,
    )
    work = f"`compare`: {LAYERS} layers of {TOKENS}x{WIDTH}, f32 with MXFP4"
    yield Row(work, both.seconds, "one `run` in f32", one.seconds, 3)
    yield Row(f"{work}, peak memory", both.peak_mib, "one `run` in f32", one.peak_mib, 2, "MiB")


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        plain, scaled, x = (Path(name, file) for file in ("f32.tosa", "mx.tosa", "x.npz"))
        model = tosa_mx.parse(residual_layers())
        tosa_mx.save(model, plain)
        tosa_mx.save(tosa_mx.quantize(model, "f4E2M1FN"), scaled)
        np.savez(x, x=RANDOM.standard_normal((1, TOKENS, WIDTH), np.float32))
        yield from settled(lambda: beside_run(plain, scaled, x))
