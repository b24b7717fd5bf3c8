"""Every summing operator as a matrix of terms, and devices that add those terms."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

import tosa_mx
from support.one_operator import model_text, mx, typed

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
}
_BLOCK_DTYPES = {"mxf4E2M1FN": ml_dtypes.float4_e2m1fn, "mxf8E4M3FN": ml_dtypes.float8_e4m3fn}


class Sum(NamedTuple):
    model: object
    inputs: list
    terms: np.ndarray  # with the shape of the result, and one more axis to sum over
    accumulator: str
    result: str
    divisor: int = 1

    def rounded(self, totals):
        return (totals.astype(np.float64) / self.divisor).astype(DTYPES[self.result])

    def judged(self, totals, **options):
        return tosa_mx.compare(self.model, {"out0": self.rounded(totals)}, self.inputs, **options)


def gaussian(random, shape, element):
    """Return an operand for `model_text`, and its numbers."""
    numbers = random.normal(size=shape)
    if element in DTYPES:
        array = numbers.astype(DTYPES[element])
        return typed(array, element), array.astype(np.float64)
    blocks = tosa_mx.to_block_scaled(numbers, element[2:])
    values = blocks.values.view(_BLOCK_DTYPES[element]).astype(np.float64)
    return typed(blocks, mx(element[2:])), values * np.exp2(blocks.scales - 127.0).repeat(32, axis=-1)


def _ints(**lists):
    return ", ".join(f"{key} = array<i64: {', '.join(map(str, value))}>" for key, value in lists.items())


def summing_operator(operator, element, accumulator, result, length, seed=0, rows=3, columns=4):
    """Return an operator whose every result sums `length` Gaussian terms."""
    random = np.random.default_rng(seed)
    zero = (f"const 1x{element if element in DTYPES else 'f32'}", "0.0")
    attributes, divisor, side = f"acc_type = {accumulator}, ", 1, length // 32
    if operator == "reduce_sum":
        operand, terms = gaussian(random, (rows * columns, length), element)
        operands, terms, attributes = [operand], terms[:, None], "axis = 1 : i32"
    elif operator == "avg_pool2d":
        operand, values = gaussian(random, (rows, side, 32, columns), element)
        operands, divisor = [operand, zero, zero], length
        terms = values.reshape(rows, 1, 1, length, columns).swapaxes(-1, -2)
        attributes += _ints(kernel=[side, 32], stride=[1, 1], pad=[0] * 4)
    elif operator in ("matmul", "matmul_t"):
        left, a = gaussian(random, (1, rows, length), element)
        shape = (1, length, columns) if operator == "matmul" else (1, columns, length)
        right, b = gaussian(random, shape, element)
        operands, attributes = [left, right, zero, zero], ""
        terms = a[:, :, None] * (b.mT if operator == "matmul" else b)[:, None]
    elif operator == "depthwise_conv2d":
        left, a = gaussian(random, (rows, side, 32, columns), element)
        right, b = gaussian(random, (side, 32, columns, 1), element)
        operands = [left, right, (f"const 1x{result}", "0.0"), zero, zero]
        terms = (a * b[..., 0]).reshape(rows, 1, 1, length, columns).swapaxes(-1, -2)
        attributes += _ints(pad=[0] * 4, stride=[1, 1], dilation=[1, 1])
    else:
        point = (1, 1, 1) if operator == "conv3d" else (1, 1)
        left, a = gaussian(random, (rows, *point, length), element)
        right, b = gaussian(random, (columns, *point, length), element)
        operands = [left, right, (f"const 1x{result}", "0.0"), zero, zero]
        terms = a[..., None, :] * b.reshape(columns, length)
        if operator == "transpose_conv2d":
            attributes += _ints(out_pad=[0] * 4, stride=point)
        else:
            attributes += _ints(pad=[0, 0] * len(point), stride=point, dilation=point)
    output = "x".join([*map(str, terms.shape[:-1]), result])
    model = tosa_mx.parse(model_text(operator, operands, [output], attributes))
    inputs = [data for type_, data in operands if not type_.startswith("const")]
    return Sum(model, inputs, terms, accumulator, result, divisor)


def in_sequence(terms, dtype):
    return np.add.accumulate(terms.astype(dtype), axis=-1, dtype=dtype)[..., -1]


def in_pairs(terms, dtype):
    totals = terms.astype(dtype)
    while totals.shape[-1] > 1:
        totals = totals[..., ::2] + totals[..., 1::2]
    return totals[..., 0]


def by_blocks(terms, dtype):
    return in_sequence(terms.reshape(*terms.shape[:-1], -1, 32).sum(axis=-1), dtype)


def in_sorted_order(terms, dtype):
    return in_sequence(np.sort(terms), dtype)
