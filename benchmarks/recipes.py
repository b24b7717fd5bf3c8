"""Each operator in its usual types, with the numpy code that gives the same result on the same data.

The recipes make none of TOSA's checks. Sums of floats have whole terms, so that their order does not matter.
"""

import math
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.one_operator import SHAPE, Constant, Recipe, Work, dtype_of, sample
from tosa_mx.numerics import Array

FLOATS, INTEGERS = ("f32", "bf16", "f16"), ("i8", "i16", "i32")
IMAGE = (1, 128, 128, 64)
NO_PADDING, UNIT_STRIDE = "pad = array<i64: 0, 0, 0, 0>", "stride = array<i64: 1, 1>"


def every_operator() -> Iterator[Work]:
    for family in (_arithmetic, _functions, _integer_operators, _reductions, _movers, _products, _images):
        yield from family()


def _pair(element: str) -> list[Array]:
    return [sample(element), sample(element, seed=1)]


def _whole(element: str, shape: tuple[int, ...], seed: int = 0) -> Array:
    return (sample("i8", shape, seed) // 8).astype(dtype_of(element))


def _in_float64(function: Recipe, result: str) -> Recipe:
    return lambda *arrays: function(*(each.astype(np.float64) for each in arrays)).astype(dtype_of(result))


def _clamped(low: Array, high: Array, x: Array) -> Array:
    return x.clip(low, high).astype(x.dtype, copy=False)


def _rounded_shift(x: Array, distance: Array) -> Array:
    return np.asarray((x >> distance) + ((x >> (distance - 1)) & (distance > 0)))


def _arithmetic() -> Iterator[Work]:
    for element in (*FLOATS, "i32"):
        for name in ("add", "maximum", "equal", "greater", "greater_equal"):
            yield Work(name, _pair(element), getattr(np, name))
        yield Work("mul", [*_pair(element), Constant(0, "i8")], np.multiply)
        yield Work("abs", [sample(element)], np.abs)
        yield Work("select", [sample("i1"), *_pair(element)], np.where)
    for element in (*FLOATS, "i8"):
        low, high = np.array([-1, 6], dtype_of(element))
        bounds = f"min_val = {low.item()} : {element}, max_val = {high.item()} : {element}"
        yield Work("clamp", [sample(element)], partial(_clamped, low, high), bounds)
    for element in (*FLOATS, *INTEGERS):
        yield Work("negate", [sample(element), Constant(0, element), Constant(0, element)], np.negative)


def _functions() -> Iterator[Work]:
    in_float64: dict[str, Recipe] = {
        "cos": np.cos,
        "exp": np.exp,
        "log": np.log,
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "sin": np.sin,
        "tanh": np.tanh,
    }
    for element in FLOATS:
        positive = (np.abs(sample("f32")) / 20 + 0.5).astype(dtype_of(element))
        for name in ("ceil", "floor", "reciprocal"):
            yield Work(name, [positive], getattr(np, name))
        for name, function in in_float64.items():
            yield Work(name, [positive], _in_float64(function, element))
    positive = np.abs(sample("f32")) / 20 + 0.5
    yield Work("pow", [positive, positive], _in_float64(np.power, "f32"))
    yield Work("erf", [positive[:150]], _in_float64(np.vectorize(math.erf, [float]), "f32"))


def _integer_operators() -> Iterator[Work]:
    for element in INTEGERS:
        x, distance = sample(element), sample(element, seed=1) & 7
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
            yield Work(name, _pair(element), getattr(np, name))
        yield Work("bitwise_not", [x], np.invert)
        yield Work("logical_left_shift", [x, distance], np.left_shift)
        yield Work("logical_right_shift", [np.abs(x), distance], np.right_shift)
        yield Work("arithmetic_right_shift", [x, distance], np.right_shift, "round = false")
        yield Work("arithmetic_right_shift", [x, distance], _rounded_shift, "round = true")
    for name in ("logical_and", "logical_or", "logical_xor"):
        yield Work(name, _pair("i1"), getattr(np, name))
    yield Work("logical_not", [sample("i1")], np.logical_not)
    yield Work("intdiv", [sample("i32"), sample("i32", seed=1) | 1], _in_float64(np.divide, "i32"))
    yield Work("clz", [np.abs(sample("i32"))], lambda x: 32 - np.frexp(x)[1])
    yield Work("table", [sample("i8"), sample("i8", (256,))], lambda x, table: table[x.astype(np.intp) + 128])
    yield Work(
        "rescale",
        [sample("i32"), Constant(1 << 30, "i32"), Constant(29, "i8"), Constant(0, "i32"), Constant(5, "i8")],
        lambda x: ((((x.astype(np.int64) << 30) + (1 << 28)) >> 29) + 5).clip(-128, 127).astype(np.int8),
        "scale32 = true, per_channel = false, input_unsigned = false, output_unsigned = false, "
        "rounding_mode = #tosa.rounding_mode<SINGLE_ROUND>",
    )


def _argmax(axis: int, x: Array) -> Array:
    return np.asarray(x.argmax(axis), np.int32)


def _reductions() -> Iterator[Work]:
    for axis in (0, 1):
        along, keeping = f"axis = {axis} : i32", {"axis": axis, "keepdims": True}
        for element in (*FLOATS, "i8"):
            yield Work("reduce_max", [sample(element)], partial(np.max, **keeping), along)
            yield Work("reduce_min", [sample(element)], partial(np.min, **keeping), along)
            yield Work("argmax", [sample(element)], partial(_argmax, axis), along)
        for element in FLOATS:
            sums = _in_float64(partial(np.sum, **keeping), element)
            yield Work("reduce_sum", [_whole(element, SHAPE)], sums, along)
        yield Work("reduce_sum", [sample("i32")], partial(np.sum, dtype=np.int32, **keeping), along)
        products = _in_float64(partial(np.prod, **keeping), "f32")
        yield Work("reduce_product", [np.sign(sample("f32"))], products, along)
        yield Work("reduce_any", [np.zeros_like(sample("i1"))], partial(np.any, **keeping), along)
        yield Work("reduce_all", [np.ones_like(sample("i1"))], partial(np.all, **keeping), along)


def _movers() -> Iterator[Work]:
    height, width = SHAPE
    rows = np.random.default_rng(0).permutation(height).astype(np.int32)[None]

    def scattered(values: Array, indices: Array, updates: Array) -> Array:
        result = values.copy()
        result[0, indices[0]] = updates[0]
        return result

    for element in ("f32", "i8"):
        x = sample(element)
        yield Work("identity", [x], np.copy)
        yield Work("reshape", [x, [width, height]], lambda x: x.reshape(width, height).copy())
        yield Work("transpose", [x], lambda x: x.T.copy(), "perms = array<i32: 1, 0>")
        yield Work("reverse", [x], lambda x: x[:, ::-1].copy(), "axis = 1 : i32")
        yield Work("slice", [x, [1, 1], [height - 1, width - 1]], lambda x: x[1:, 1:].copy())
        yield Work("tile", [x, [1, 2]], lambda x: np.tile(x, 2))
        yield Work("concat", [x, x], lambda *parts: np.concatenate(parts, 1), "axis = 1 : i32")
        yield Work("pad", [x, [1, 1, 1, 1], Constant(0, element)], lambda x: np.pad(x, 1))
        yield Work("gather", [x[None], rows], lambda x, indices: x[0, indices])
        yield Work("scatter", [x[None], rows, x[None]], scattered)


def _products() -> Iterator[Work]:
    def convolved(images: Array, filters: Array, bias: Array) -> Array:
        windows = sliding_window_view(images, (3, 3), (1, 2))
        return np.asarray(np.tensordot(windows, filters, ((4, 5, 3), (1, 2, 3))) + bias)

    def transposed(images: Array, filters: Array, bias: Array) -> Array:
        return convolved(np.pad(images, [(0, 0), (2, 2), (2, 2), (0, 0)]), filters[:, ::-1, ::-1], bias)

    def depthwise(images: Array, filters: Array, bias: Array) -> Array:
        windows = sliding_window_view(images, (3, 3), (1, 2))
        return np.asarray(np.einsum("nhwcyx,yxc->nhwc", windows, filters[..., 0]) + bias)

    for element, result in (("f32", "f32"), ("bf16", "bf16"), ("i8", "i32")):
        zeros, accumulator = [Constant(0, element)] * 2, "i32" if element == "i8" else "f32"
        matrices = [_whole(element, (1, 768, 768), seed) for seed in (0, 1)]
        yield Work("matmul", [*matrices, *zeros], _in_float64(np.matmul, accumulator))
        common = f"{UNIT_STRIDE}, acc_type = {accumulator}"
        plain = f"{NO_PADDING}, dilation = array<i64: 1, 1>, {common}"
        for name, images, filters, recipe, attributes in (
            ("conv2d", IMAGE, (64, 3, 3, 64), convolved, plain),
            ("conv2d", (1, 224, 224, 3), (64, 3, 3, 3), convolved, plain),
            ("transpose_conv2d", IMAGE, (64, 3, 3, 64), transposed, f"out_{NO_PADDING}, {common}"),
            ("depthwise_conv2d", IMAGE, (3, 3, 64, 1), depthwise, plain),
        ):
            operands = [_whole(element, images), _whole(element, filters), _whole(result, (64,))]
            yield Work(name, [*operands, *zeros], _in_float64(recipe, result), attributes)


def _images() -> Iterator[Work]:
    def corners(images: Array) -> list[Array]:
        return [images[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]

    pool = f"kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, {NO_PADDING}"
    for element in ("f32", "bf16", "i8"):
        images = sample(element, IMAGE)
        yield Work("max_pool2d", [images], lambda x: reduce(np.maximum, corners(x)), pool)
        doubling = [[4, 2, 4, 2], [-1, -1], [1, 1]]
        nearest = "mode = #tosa.resize_mode<NEAREST_NEIGHBOR>"
        yield Work("resize", [images, *doubling], lambda x: x.repeat(2, 1).repeat(2, 2), nearest)
    for element in FLOATS:
        zeros = [Constant(0, element)] * 2
        means = _in_float64(lambda x: reduce(np.add, corners(x)) / 4, element)
        yield Work("avg_pool2d", [_whole(element, IMAGE), *zeros], means, f"{pool}, acc_type = f32")
