"""The terms of each result add up to that result."""

import numpy as np
import pytest

from support.one_operator import run_operator, typed
from tosa_mx.precision.terms import terms_of

WINDOW = {"pad": (1, 2, 0, 1), "stride": (2, 1), "dilation": (1, 2)}
VOLUME = {"pad": (0, 0, 1, 2, 0, 1), "stride": (1, 2, 1), "dilation": (1, 1, 2)}
CASES = [
    ("reduce_sum", [(2, 3, 4)], (2, 1, 4), {"axis": 1}),
    ("matmul", [(2, 3, 4), (2, 4, 5)], (2, 3, 5), {}),
    ("matmul_t", [(2, 3, 4), (1, 5, 4)], (2, 3, 5), {}),
    ("avg_pool2d", [(2, 4, 4, 3)], (2, 3, 4, 3), {"kernel": (3, 2), "pad": (1, 2, 0, 1), "stride": (2, 1)}),
    ("conv2d", [(2, 4, 4, 3), (5, 3, 2, 3), (5,)], (2, 3, 3, 5), WINDOW),
    ("conv3d", [(1, 2, 4, 4, 3), (5, 2, 3, 2, 3), (1,)], (1, 1, 3, 3, 5), VOLUME),
    ("depthwise_conv2d", [(2, 4, 4, 3), (3, 2, 3, 2), (6,)], (2, 3, 3, 6), WINDOW),
    (
        "transpose_conv2d",
        [(1, 3, 2, 3), (2, 3, 2, 3), (2,)],
        (1, 7, 5, 2),
        {"out_pad": (-1, 1, 0, 0), "stride": (2, 3)},
    ),
]


@pytest.mark.parametrize(
    ("operator", "shapes", "result_shape", "attributes"), CASES, ids=[x[0] for x in CASES]
)
def test_terms(operator, shapes, result_shape, attributes):
    random = np.random.default_rng(0)
    arrays = [random.integers(-9, 10, shape).astype(np.float32) for shape in shapes]
    text = [
        f"{key} = {value} : i32" if key == "axis" else f"{key} = array<i64: {str(value)[1:-1]}>"
        for key, value in attributes.items()
    ]
    text += ["acc_type = f32"] if "stride" in attributes else []
    operands = [typed(each, "f32") for each in arrays] + [("const 1xf32", "0.0")] * 2 * (
        operator != "reduce_sum"
    )
    (result,) = run_operator(operator, operands, [typed(np.empty(result_shape), "f32")[0]], ", ".join(text))
    totals = [
        terms_of(f"tosa.{operator}", attributes, arrays, index).sum() for index in np.ndindex(result_shape)
    ]
    assert totals == pytest.approx(result.ravel().tolist(), abs=1e-5)
