"""Windowed operators in random geometries, against Arm's model. Integer results must be equal."""

import numpy as np
import pytest

from support.arm_model import run_on_arm
from support.one_operator import model_text, run_operator, typed


def assert_same_as_arm(operator, operands, element, attributes, rank):
    (ours,) = run_operator(operator, operands, ["?x" * rank + element], attributes)
    text = model_text(operator, operands, [typed(ours, element)[0]], attributes)
    inputs = [(type_.rpartition("x")[2], data) for type_, data in operands if isinstance(data, np.ndarray)]
    np.testing.assert_array_equal(ours, run_on_arm(text, inputs, [element])[0])


def ints(name, values):
    return f"{name} = array<i64: {', '.join(map(str, np.ravel(values)))}>"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("operator", ["conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"])
def test_convolution(operator, seed):
    random = np.random.default_rng(seed)
    axes = 3 if operator == "conv3d" else 2
    kernel, stride, dilation = random.integers(1, 4, (3, axes))
    pad = random.integers(0, 3, (axes, 2))
    sizes = random.integers(4, 6, axes) * stride + (kernel - 1) * dilation + 1 - pad.sum(1)
    attributes = [ints("pad", pad), ints("dilation", dilation)]
    if operator == "transpose_conv2d":
        attributes = [ints("out_pad", pad - kernel[:, None] + 1)]
    weight_shape = (*kernel, 2, 3) if operator == "depthwise_conv2d" else (6, *kernel, 2)
    operands = [
        typed(random.integers(-128, 128, (2, *sizes, 2), np.int8), "i8"),
        typed(random.integers(-128, 128, weight_shape, np.int8), "i8"),
        typed(random.integers(-999, 999, 6, np.int32), "i32"),
        ("const 1xi8", [-100]),
        ("const 1xi8", [7]),
    ]
    attributes += [ints("stride", stride), "acc_type = i32"]
    assert_same_as_arm(operator, operands, "i32", ", ".join(attributes), axes + 2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("operator", ["avg_pool2d", "max_pool2d"])
def test_pool(operator, seed):
    random = np.random.default_rng(seed)
    kernel, stride = random.integers(1, 6, (2, 2))
    pad = random.integers(0, kernel[:, None], (2, 2))
    sizes = 4 * stride + kernel - pad.sum(1)
    operands = [typed(random.integers(-128, 128, (2, *sizes, 3), np.int8), "i8")]
    attributes = [ints("kernel", kernel), ints("stride", stride), ints("pad", pad)]
    if operator == "avg_pool2d":
        operands += [("const 1xi8", [-30]), ("const 1xi8", [50])]
        attributes.append("acc_type = i32")
    assert_same_as_arm(operator, operands, "i8", ", ".join(attributes), 4)


def test_matrix_product_wider_than_a_panel():
    random = np.random.default_rng(0)
    matrices = [
        typed(random.integers(-128, 128, shape, np.int8), "i8") for shape in [(2, 3, 5), (2, 5, 2100)]
    ]
    assert_same_as_arm("matmul", [*matrices, ("const 1xi8", [1]), ("const 1xi8", [-2])], "i32", "", 3)
