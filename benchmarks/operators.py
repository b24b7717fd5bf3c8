"""Single operators through `tosa_mx.run`, beside the numpy or ml_dtypes code that gives the same result."""

from collections.abc import Iterator

import numpy as np

import tosa_mx
from benchmarks.harness import Row
from benchmarks.one_operator import Work, beside_numpy, dtype_of, sample, timed
from benchmarks.recipes import every_operator
from benchmarks.run import chain
from tosa_mx.formats import FORMATS, FloatFormat, NumberFormat
from tosa_mx.numerics import Array, format_of
from tosa_mx.spec.operators import operator

# These casts have a row of their own. The goal of the others is 2.
CAST_GOALS = {
    ("f32", "bf16"): 1,
    ("bf16", "f32"): 1.5,  # The recipe is a single pass through memory.
    ("f32", "i8"): 1,
    ("f32", "f8E4M3FN"): 0.5,
    ("i32", "f32"): 2,
}
BINARY_GOALS = [
    ("minimum", "f32", np.minimum, 3),
    ("sub", "i32", np.subtract, 4),
    ("sub", "bf16", np.subtract, 2),
]


def plain_cast(source: str, to: str) -> Row:
    dtype = dtype_of(to)

    def recipe(x: Array) -> Array:
        if isinstance(FORMATS[source], FloatFormat) and dtype.kind == "i":
            x = np.rint(x.astype(np.float32, copy=False)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return x.astype(dtype)

    return timed(f"{source} to {to}", Work("cast", [sample(source)], recipe), CAST_GOALS.get((source, to), 2))


def plain_casts() -> dict[tuple[str, str], Row]:
    pairs = (row.types for row in operator("tosa.cast").rows)
    names = [
        (a.name, b.name) for a, b in pairs if isinstance(a, NumberFormat) and isinstance(b, NumberFormat)
    ]
    return {pair: plain_cast(*pair) for pair in names}


def other_operators(goal: float) -> Iterator[Row]:
    for work in every_operator():
        largest = max(work.inputs, key=lambda array: array.nbytes)
        yield timed(f"`{work.operator}` in {format_of(largest.dtype)}", work, goal, repeats=3)


def tiny_operators(count: int) -> Row:
    def recipe(x: Array) -> Array:
        total = x
        for _ in range(count):
            total = total + x
        return total

    model, inputs = tosa_mx.parse(chain(count)), [sample("f32", (64,))]
    return beside_numpy(f"{count:,} tiny operators, run again", model, inputs, recipe, goal=25, repeats=15)


def worst_and_median(rows: list[Row], what: str, goal_of_median: float) -> Iterator[Row]:
    ranked = sorted(rows, key=lambda row: row.ours / row.theirs)
    worst, median = ranked[-1], ranked[len(ranked) // 2]
    yield worst._replace(work=f"{worst.work}, the worst of {len(ranked)} {what}")
    yield median._replace(work=f"{median.work}, the median of {len(ranked)} {what}", goal=goal_of_median)


def rows() -> Iterator[Row]:
    casts = plain_casts()
    yield from (casts[pair] for pair in CAST_GOALS)
    yield from worst_and_median(list(casts.values()), "plain casts", 1.25)
    for name, element, recipe, goal in BINARY_GOALS:
        operands = [sample(element), sample(element, seed=1)]
        yield timed(f"`{name}` in {element}", Work(name, operands, recipe), goal)
    yield from worst_and_median(list(other_operators(goal=10)), "operators and types", 2)
    yield tiny_operators(2000)
    sample.cache_clear()
