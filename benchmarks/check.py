"""`tosa-mx check` beside tosa-opt, as whole processes, and how its cost grows with the model.

Checking takes one thread, so every time here is processor time.
"""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import (
    TOSA_MX,
    Cost,
    Row,
    arm_tool,
    costs_in_turn,
    growth,
    installed,
    process_cost,
    settled,
)

OPERATORS = 20_000
LAYERS, WEIGHT_BYTES = 100, 200_000_000
_MX = "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>"
_TARGET = "specification_version=1.1.draft profiles=pro_fp extensions=mx_common,mx_fp4e2m1"
_PASSES = (f"--tosa-attach-target={_TARGET}", "--tosa-validate=strict-op-spec-alignment")
_EXAMPLE = Path(__file__).parents[1] / "examples/round_trip.mlir"


def long_model(operators: int) -> Iterator[str]:
    """A chain of five-operator steps, on 50 different shapes in turn."""
    widths = [32 * blocks for blocks in range(1, 51)]
    yield f"func.func @main({', '.join(f'%x{w}: tensor<4x{w}xf32>' for w in widths)}) {{\n"
    latest = {width: f"%x{width}" for width in widths}
    for step in range(operators // 5):
        width = widths[step % len(widths)]
        plain, scaled, column = f"tensor<4x{width}xf32>", f"tensor<4x{width}x{_MX}>", "tensor<4x1xf32>"
        yield (
            f"  %a{step} = tosa.cast {latest[width]} : ({plain}) -> {scaled}\n"
            f"  %b{step} = tosa.cast %a{step} : ({scaled}) -> {plain}\n"
            f"  %c{step} = tosa.reduce_max %b{step} axis(1) : ({plain}) -> {column}\n"
            f"  %d{step} = tosa.sub %b{step}, %c{step} : ({plain}, {column}) -> {plain}\n"
            f"  %e{step} = tosa.exp %d{step} : ({plain}) -> {plain}\n"
        )
        latest[width] = f"%e{step}"
    yield "  return\n}\n"


def heavy_model(weight_bytes: int) -> Iterator[str]:
    """Layers of three operators, each with a weight in hex, as MLIR prints it."""
    elements = weight_bytes // LAYERS // 4
    tensor, rng = f"tensor<{elements}xf32>", random.Random(0)
    yield f"func.func @main(%y0: {tensor}) -> {tensor} {{\n"
    for at in range(LAYERS):
        data = rng.randbytes(4 * elements).hex().upper()
        yield (
            f'  %w{at} = tosa.const values(dense<"0x{data}"> : {tensor}) : () -> {tensor}\n'
            f"  %s{at} = tosa.add %y{at}, %w{at} : ({tensor}, {tensor}) -> {tensor}\n"
            f"  %y{at + 1} = tosa.tanh %s{at} : ({tensor}) -> {tensor}\n"
        )
    yield f"  return %y{LAYERS} : {tensor}\n}}\n"


def written(path: Path, model: Iterator[str]) -> Path:
    with path.open("w") as file:
        file.writelines(model)
    return path


def alone(path: Path, repeats: int) -> Cost:
    return process_cost([*TOSA_MX, "check", path], repeats)


def beside_tosa_opt(work: str, path: Path, goal: float) -> Iterator[Row]:
    """tosa-opt does not print the weights back, because that is no part of checking."""
    validate: list[str | Path] = [
        arm_tool("tosa-opt"),
        path,
        *_PASSES,
        "--mlir-elide-elementsattrs-if-larger=8",
    ]
    ours, theirs = costs_in_turn([*TOSA_MX, "check", path], validate, repeats=2)
    yield Row(work, ours.processor_seconds, "tosa-opt", theirs.processor_seconds, goal)


def start_up() -> Iterator[Row]:
    """Time both as pip installs them, which for tosa-opt is behind a Python wrapper."""
    ours, theirs = costs_in_turn(
        [installed("tosa-mx"), "check", _EXAMPLE], [installed("tosa-opt"), _EXAMPLE, *_PASSES], repeats=7
    )
    work = f"`check`: {_EXAMPLE.name}"
    yield Row(work, ours.processor_seconds, "the tosa-opt command", theirs.processor_seconds, 2.5)


def many_operators(folder: Path) -> Iterator[Row]:
    usual = written(folder / "usual.mlir", long_model(OPERATORS))
    large = written(folder / "large.mlir", long_model(10 * OPERATORS))
    yield from settled(lambda: beside_tosa_opt(f"`check`: {OPERATORS:,} operators", usual, 10))
    work = f"`check`: {10 * OPERATORS:,} operators"
    yield from settled(lambda: growth(work, alone(large, repeats=1), alone(usual, repeats=1)))


def large_weights(folder: Path) -> Iterator[Row]:
    small = written(folder / "small.mlir", heavy_model(WEIGHT_BYTES // 10))
    large = written(folder / "large.mlir", heavy_model(WEIGHT_BYTES))
    work = f"`check`: {3 * LAYERS} operators, {WEIGHT_BYTES // 10**6} MB of weights"

    def by_itself() -> Iterator[Row]:
        cost = alone(large, repeats=1)
        yield Row(f"{work}, peak memory", cost.peak_mib, "the file", large.stat().st_size / 2**20, 3, "MiB")
        yield from growth(work, cost, alone(small, repeats=2))

    yield from settled(lambda: beside_tosa_opt(work, large, 2))
    yield from settled(by_itself)


def rows() -> Iterator[Row]:
    yield from settled(start_up)
    with tempfile.TemporaryDirectory() as name:
        yield from many_operators(Path(name))
        yield from large_weights(Path(name))
