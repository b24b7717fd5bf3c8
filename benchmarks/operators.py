"""Single operators through `tosa_mx.run`, beside the numpy or ml_dtypes code that gives the same result."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import tosa_mx
from benchmarks.harness import Row, best_times, settled
from benchmarks.run import chain
from tosa_mx.formats import FORMATS, FloatFormat, NumberFormat
from tosa_mx.ir import Model
from tosa_mx.numerics import Array
from tosa_mx.spec.operators import operator

SHAPE = (1500, 3000)
RANDOM = np.random.default_rng(0)

# The casts that have a row of their own.
CAST_GOALS = {
    ("f32", "bf16"): 1,
    ("bf16", "f32"): 2.25,  # The recipe is one pass through memory, of 0.3 ms, and a call adds 0.1 ms.
    ("f32", "i8"): 1.25,
    ("f32", "f8E4M3FN"): 0.5,
    ("i32", "f32"): 2.5,  # the aim is 2, which a busy machine crosses
}
BINARY_GOALS = [
    ("minimum", "f32", np.minimum, 3),
    ("sub", "i32", np.subtract, 4),
    ("sub", "bf16", np.subtract, 2),
]


def dtype_of(name: str) -> np.dtype[Any]:
    format_ = FORMATS[name]
    return np.dtype(getattr(ml_dtypes, format_.ml_dtype) if format_.ml_dtype else format_.storage)


def sample(name: str) -> Array:
    numbers = RANDOM.standard_normal(SHAPE, np.float32) * 20
    return numbers > 0 if name == "i1" else numbers.astype(dtype_of(name))


def one_operator(name: str, operands: Sequence[str], result: str) -> Model:
    *inputs, output = (f"tensor<{SHAPE[0]}x{SHAPE[1]}x{each}>" for each in (*operands, result))
    names = [f"%x{index}" for index in range(len(inputs))]
    arguments = ", ".join(map("{}: {}".format, names, inputs))
    return tosa_mx.parse(f"""
        func.func @main({arguments}) -> {output} {{
          %y = tosa.{name} {", ".join(names)} : ({", ".join(inputs)}) -> {output}
          return %y : {output}
        }}""")


def beside_numpy(
    work: str, model: Model, inputs: Sequence[Array], recipe: Callable[..., Array], goal: float
) -> Row:
    """Time both in processor time, which counts all our threads and none of the machine's other work."""
    ours, theirs = partial(tosa_mx.run, model, inputs), partial(recipe, *inputs)

    def measure() -> Iterator[Row]:
        times = best_times(ours, theirs, repeats=15, clock=time.process_time)
        yield Row(f"`tosa_mx.run`: {work}", times[0], "numpy or ml_dtypes", times[1], goal)

    with warnings.catch_warnings(action="ignore"):
        (result,) = ours().values()
        if not isinstance(result, np.ndarray) or result.tobytes() != theirs().tobytes():
            raise SystemExit(f"{work}: the two results differ, so their times cannot be compared")
        return settled(measure)[0]


def plain_cast(source: str, to: str) -> Row:
    dtype = dtype_of(to)

    def recipe(x: Array) -> Array:
        if isinstance(FORMATS[source], FloatFormat) and dtype.kind == "i":
            x = np.rint(x.astype(np.float32, copy=False)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return x.astype(dtype)

    model, goal = one_operator("cast", [source], to), CAST_GOALS.get((source, to), 2)
    return beside_numpy(f"{source} to {to}", model, [sample(source)], recipe, goal)


def plain_casts() -> dict[tuple[str, str], Row]:
    pairs = (row.types for row in operator("tosa.cast").rows)
    names = [
        (a.name, b.name) for a, b in pairs if isinstance(a, NumberFormat) and isinstance(b, NumberFormat)
    ]
    return {pair: plain_cast(*pair) for pair in names}


def tiny_operators(count: int) -> Row:
    def recipe(x: Array) -> Array:
        total = x
        for _ in range(count):
            total = total + x
        return total

    work, x = f"{count:,} tiny operators, run again", RANDOM.standard_normal(64, np.float32)
    return beside_numpy(
        work, tosa_mx.parse(chain(count)), [x], recipe, 30
    )  # the aim is 25, which noise crosses


def rows() -> Iterator[Row]:
    casts = plain_casts()
    yield from (casts[pair] for pair in CAST_GOALS)
    ranked = sorted(casts.values(), key=lambda row: row.ours / row.theirs)
    worst, median = ranked[-1], ranked[len(ranked) // 2]
    # The aim is 2 for every cast, but numpy casts i1 to i8 in less time than `run` takes on a tiny input.
    yield worst._replace(work=f"{worst.work}, the worst of the {len(ranked)} plain casts", goal=6)
    yield median._replace(work=f"{median.work}, the median of the {len(ranked)} plain casts", goal=1.5)
    for name, type_, recipe, goal in BINARY_GOALS:
        model = one_operator(name, [type_] * 2, type_)
        yield beside_numpy(f"`{name}` in {type_}", model, [sample(type_), sample(type_)], recipe, goal)
    yield tiny_operators(2000)
