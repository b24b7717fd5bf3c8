"""`tosa-mx run` as a whole process, beside Arm's reference model and a bare matrix product."""

import json
import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import tosa_mx
from benchmarks.harness import (
    TOSA_MX,
    Command,
    Row,
    arm_tool,
    best_times,
    costs_in_turn,
    growth,
    process_cost,
    settled,
)
from tosa_mx.flatbuffer import write_flatbuffer
from tosa_mx.numerics import Array

ARM = "Arm's reference model"
MXFP4 = "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PRETRAINED = Path(__file__).parents[1] / "examples/pretrained.py"
RANDOM = np.random.default_rng(0)


def function(x: str, y: str, *lines: str) -> str:
    ports = f'(%x: {x} {{tosa.tensor_name = "x"}}) -> ({y} {{tosa.tensor_name = "y"}})'
    return "\n".join([f"func.func @main{ports} {{", *lines, f"return %y : {y}", "}"])


def round_trip(height: int, width: int) -> str:
    plain, scaled = f"tensor<{height}x{width}xf32>", f"tensor<{height}x{width}x{MXFP4}>"
    there, back = f"%mx = tosa.cast %x : ({plain}) -> {scaled}", f"%y = tosa.cast %mx : ({scaled}) -> {plain}"
    return function(plain, plain, there, back)


def linear(height: int, width: int, value: str = "f4E2M1FN") -> str:
    """As ExecuTorch writes it: the input is quantised, and multiplied by square constant weights."""
    weights = tosa_mx.to_block_scaled(RANDOM.standard_normal((width, width), np.float32), value)
    x = f"tensor<1x{height}x{width}xf32>"
    a, b = (f"tensor<1x{count}x{width}x{value}>" for count in (height, width))
    a_scale, b_scale = (f"tensor<1x{count}x{width // 32}xf8E8M0FNU>" for count in (height, width))
    size = "block_size<BLOCK_SIZE_32>"
    return function(
        x,
        x,
        f'%b = tosa.const values(dense<"0x{weights.values.tobytes().hex()}"> : {b}) : () -> {b}',
        f'%bs = tosa.const values(dense<"0x{weights.scales.tobytes().hex()}"> : {b_scale}) : () -> {b_scale}',
        f"%a, %as = tosa.cast_to_block_scaled %x {size} : ({x}) -> ({a}, {a_scale})",
        f"%y = tosa.matmul_t_block_scaled %a, %as, %b, %bs {size} : ({a}, {a_scale}, {b}, {b_scale}) -> {x}",
    )


def chain(length: int) -> str:
    row = "tensor<64xf32>"
    names = ["x", *(f"v{index}" for index in range(1, length)), "y"]
    lines = (
        f"%{names[at + 1]} = tosa.add %{names[at]}, %x : ({row}, {row}) -> {row}" for at in range(length)
    )
    return function(row, row, *lines)


def int8_layers(side: int) -> Iterator[tuple[str, str, int]]:
    """A name and a model on a square image of 16 channels, and the bytes of an element of its result."""
    x, sums, zero = f"tensor<1x{side}x{side}x16xi8>", f"tensor<1x{side}x{side}x16xi32>", "tensor<1xi8>"
    weights, bias = "tensor<16x3x3x16xi8>", "tensor<16xi32>"
    constants = [
        f"%{name} = tosa.const values(dense<3> : {type_}) : () -> {type_}"
        for name, type_ in (("z", zero), ("w", weights), ("b", bias))
    ]
    window = "kernel([3, 3]) stride([1, 1]) pad([1, 1, 1, 1])"
    geometry = "pad([1, 1, 1, 1]) stride([1, 1]) dilation([1, 1]) acc_type(i32)"
    for name, rest, y in (
        ("max_pool2d", f"{window} : ({x})", x),
        ("avg_pool2d", f", %z, %z {window} acc_type(i32) : ({x}, {zero}, {zero})", x),
        ("conv2d", f", %w, %b, %z, %z {geometry} : ({x}, {weights}, {bias}, {zero}, {zero})", sums),
    ):
        yield name, function(x, y, *constants, f"%y = tosa.{name} %x {rest} -> {y}"), 1 if y == x else 4


@contextmanager
def saved(text: str, x: Array) -> Iterator[Path]:
    """Yield the path of a model in a temporary folder, beside its text and its input."""
    with tempfile.TemporaryDirectory() as name:
        model = Path(name, "model.tosa")
        model.write_bytes(write_flatbuffer(tosa_mx.parse(text)))
        model.with_suffix(".mlir").write_text(text)
        np.savez(model.with_name("inputs.npz"), x=x)
        yield model


def gaussian(*shape: int) -> Array:
    return RANDOM.standard_normal(shape, np.float32)


def run_command(model: Path) -> Command:
    return [*TOSA_MX, "run", model, model.with_name("inputs.npz"), "-o", model.with_name("y.npz")]


def beside_arm(work: str, model: Path, goal: float, output: str = "y") -> list[Row]:
    """Time `run` beside Arm's model, which reads only `.tosa`, and each tensor from a file of its own.

    Arm's model is slow, so it runs once. Its processor time counts, which leaves out any time that it waited.
    """
    folder = model.parent
    names = [str(each.name) for each in tosa_mx.load(model).inputs]
    with np.load(folder / "inputs.npz") as inputs:
        for name in names:
            np.save(folder / f"{name}.npy", inputs[name])
    description = {
        "tosa_file": model.with_suffix(".tosa").name,
        "ifm_name": names,
        "ifm_file": [f"{name}.npy" for name in names],
        "ofm_name": [output],
        "ofm_file": ["y.npy"],
    }
    (folder / "desc.json").write_text(json.dumps(description))
    arm = process_cost([arm_tool("tosa_reference_model"), "--test_desc", folder / "desc.json"], repeats=1)
    theirs = min(arm.seconds, arm.processor_seconds)
    measured = settled(lambda: [Row(work, process_cost(run_command(model)).seconds, ARM, theirs, goal)])
    with np.load(folder / "y.npz") as results:
        result, expected = results[output], np.load(folder / "y.npy")
    if not np.linalg.norm(result - expected) <= 1e-4 * np.linalg.norm(expected):
        raise SystemExit("the two results differ, so their times cannot be compared")
    return measured


def large_round_trip() -> Iterator[Row]:
    work, x = "`run`: MXFP4 round trip on 8192x8192 f32, from text", gaussian(8192, 8192)
    copy = [sys.executable, "-c", "import numpy as np; np.savez('z.npz', y=np.load('inputs.npz')['x'])"]

    def beside_copy(text: Path) -> Iterator[Row]:
        ours, theirs = costs_in_turn(run_command(text), copy, repeats=4, cwd=text.parent)
        yield Row(work, ours.seconds, "`np.load`, then `np.savez`", theirs.seconds, 1.75)
        yield Row(
            f"{work}, peak memory", ours.peak_mib, "input plus output", 2 * x.nbytes / 2**20, 1.25, "MiB"
        )

    with saved(round_trip(*x.shape), x) as model:
        yield from beside_arm(work, model.with_suffix(".mlir"), 1 / 6)
        yield from settled(lambda: beside_copy(model.with_suffix(".mlir")))


def linear_layers() -> Iterator[Row]:
    with saved(linear(256, 1024), gaussian(1, 256, 1024)) as model:
        yield from beside_arm("`run`: MXFP4 linear, 256x1024 by 1024x1024", model, 1 / 6)
    x, a, b = gaussian(1, 512, 4096), np.ones((512, 4096)), np.ones((4096, 4096))

    def beside_product(*models: Path) -> Iterator[Row]:
        fp4, e5m2 = costs_in_turn(*map(run_command, models), repeats=3)
        (bare,) = best_times(lambda: a @ b.T, repeats=3)
        yield Row(
            "`run`: MXFP4 linear, 512x4096 by 4096x4096", fp4.seconds, "the bare float64 product", bare, 4
        )
        yield Row("`run`: the same in E5M2, where float64 may round", e5m2.seconds, "MXFP4", fp4.seconds, 2.5)

    with saved(linear(512, 4096), x) as narrow, saved(linear(512, 4096, "f8E5M2"), x) as wide:
        yield from settled(lambda: beside_product(narrow, wide))


def tenfold(work: str, large: tuple[str, Array], usual: tuple[str, Array]) -> list[Row]:
    """Measure the growth from one model and its input to another pair, ten times the size."""
    with saved(*large) as first, saved(*usual) as second:
        return settled(
            lambda: growth(work, *costs_in_turn(run_command(first), run_command(second), repeats=1))
        )


def int8_memory() -> Iterator[Row]:
    shape = (1, 1024, 1024, 16)
    for name, text, result_bytes in int8_layers(shape[1]):
        with saved(text, RANDOM.integers(-128, 128, shape, np.int8)) as model:
            ours = process_cost(run_command(model.with_suffix(".mlir")), repeats=1)
        allowed = 4 * math.prod(shape) * (1 + result_bytes) / 2**20 + 100
        peer = "4 times input plus output, plus 100 MiB"
        yield Row(f"`run`: int8 `{name}` on 16 MiB, peak memory", ours.peak_mib, peer, allowed, 1, "MiB")


def minilm() -> Iterator[Row]:
    """A real export, which needs what `examples/pretrained.py` does."""
    with tempfile.TemporaryDirectory() as name:
        plain, quantised = Path(name, "model.tosa"), Path(name, "mxfp4.tosa")
        process_cost([sys.executable, PRETRAINED, MINILM, name, "--tokens=128"], repeats=1)
        process_cost([*TOSA_MX, "convert", plain, "--to=f4E2M1FN", "-o", quantised], repeats=1)
        # Arm's model is quick in f32: a fifteenth of its time is little more than numpy takes to import.
        for label, model, goal in (("f32", plain, 1 / 2), ("MXFP4", quantised, 1 / 15)):
            yield from beside_arm(f"`run`: MiniLM on 128 tokens, {label}", model, goal, output="out0")


def rows() -> Iterator[Row]:
    yield from large_round_trip()
    yield from linear_layers()
    x, row = gaussian(4096, 4096), gaussian(64)
    large, usual = (round_trip(40960, 4096), np.tile(x, (10, 1))), (round_trip(4096, 4096), x)
    yield from tenfold("`run`: round trip on 40960x4096 f32", large, usual)
    yield from tenfold("`run`: 20,000 operators", (chain(20_000), row), (chain(2_000), row))
    yield from int8_memory()
    yield from minilm()
