"""Convolutions, pools, matrix products and Fourier transforms."""

from collections.abc import Iterator

from tosa_mx.checker.codes import Code
from tosa_mx.checker.needs import DRAFT, need_of
from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import Shapes, at_least, broadcast, check_planar, check_zero_points, rule
from tosa_mx.checker.sizes import Shape, Size, best_known, differ, show
from tosa_mx.support.errors import Problem

_AXES = ("depth", "height", "width")


def _windows(node: Node, image: Shape, kernel: Shape, dilation: Shape) -> Iterator[Size]:
    """Yield the number of window positions along each axis. The last must end where the padded input does."""
    pad, stride = at_least(node, "pad", 0, Code.PADDING), at_least(node, "stride", 1, Code.STRIDE)
    for at, axis in enumerate(_AXES[-len(image) :]):
        padded = image[at] + pad[2 * at] + pad[2 * at + 1]
        window = (kernel[at] - 1) * dilation[at] + 1
        if window > padded:
            raise Problem(
                Code.WINDOW_FIT, f"the window's {axis} {window} exceeds the padded input's {padded}"
            )
        if (spare := (padded - window) % stride[at]) != 0:
            raise Problem(
                Code.WINDOW_FIT,
                f"padded {axis} {padded} minus window {window} is not a multiple of stride {stride[at]}",
                f"take {spare} off the end of that axis, from its padding or with tosa.slice",
            )
        yield (padded - window) // stride[at] + 1


def _check_bias(node: Node, channels: Size) -> None:
    (length,) = node.named("BC")
    if length != 1 and length != channels:
        raise Problem(Code.BIAS_LENGTH, f"bias has {length} values, but must have 1 or {channels}")


def _convolve(node: Node, channels: Size) -> Shapes:
    dilation = at_least(node, "dilation", 1, Code.DILATION)
    image, kernel = node.named("ID IH IW")[-len(dilation) :], node.named("KD KH KW")[-len(dilation) :]
    shape = (*node.named("N"), *_windows(node, image, kernel, dilation), channels)
    _check_bias(node, channels)
    return [shape]


@rule("conv2d", "conv3d")
def conv(node: Node) -> Shapes:
    check_zero_points(node, "input_zp", "weight_zp")
    return _convolve(node, *node.named("OC"))


@rule("depthwise_conv2d")
def depthwise_conv2d(node: Node) -> Shapes:
    check_zero_points(node, "input_zp", "weight_zp")
    channels, multiplier = node.named("C M")
    return _convolve(node, best_known(channels * multiplier, node.ranked("output", 4)[3]))


@rule("conv2d_block_scaled")
def conv2d_block_scaled(node: Node) -> Shapes:
    check_planar(node, node.named("N IH IW IC"), node.shape("input_scale"), "input_scale")
    check_planar(node, node.named("OC KH KW IC"), node.shape("weight_scale"), "weight_scale")
    return _convolve(node, *node.named("OC"))


@rule("transpose_conv2d")
def transpose_conv2d(node: Node) -> Shapes:
    check_zero_points(node, "input_zp", "weight_zp")
    pad, stride = node.entries("out_pad"), at_least(node, "stride", 1, Code.STRIDE)
    image, kernel = node.named("IH IW"), node.named("KH KW")
    if any(amount + kernel[at // 2] <= 0 for at, amount in enumerate(pad)):
        raise Problem(Code.PADDING, f"out_pad {show(pad)} must crop less than the kernel, {show(kernel)}")
    batch, channels = node.named("N OC")
    _check_bias(node, channels)
    sizes = ((image[at] - 1) * stride[at] + pad[2 * at] + pad[2 * at + 1] + kernel[at] for at in (0, 1))
    return [(batch, *sizes, channels)]


@rule("max_pool2d", "max_pool2d_adaptive")
def pool(node: Node) -> Shapes:
    kernel, pad = at_least(node, "kernel", 1, Code.KERNEL), node.entries("pad")
    if any(amount >= kernel[at // 2] for at, amount in enumerate(pad)):
        raise Problem(Code.PADDING, f"pad {show(pad)} must be less than the kernel, {show(kernel)}")
    batch, channels = node.named("N C")
    return [(batch, *_windows(node, node.named("IH IW"), kernel, (1, 1)), channels)]


@rule("avg_pool2d", "avg_pool2d_adaptive")
def avg_pool2d(node: Node) -> Shapes | None:
    check_zero_points(node, "input_zp", "output_zp")
    return pool(node)


@rule("matmul", "matmul_t")
def matmul(node: Node) -> Shapes:
    """Check a matrix product. Batch dimensions follow Arm's tools, which are ahead of the specification."""
    check_zero_points(node, "A_zp", "B_zp")
    a, b, output = node.shape("A"), node.shape("B"), node.shape("output")
    *_, rows, inner = node.ranked("A", 2)
    *_, b_inner, columns = node.ranked("B", 2)
    if node.operator.name == "tosa.matmul_t":
        b_inner, columns = columns, b_inner
    if inner != b_inner:
        message = f"the inner dimension is {inner} in A {show(a)}, but {b_inner} in B {show(b)}"
        raise Problem(Code.DIMENSION_MISMATCH, message)
    if any(shape and len(shape) != 3 for shape in (a, b, output)) or differ(a and a[:1], b and b[:1]):
        node.needs.append(need_of("a rank other than 3, or a broadcast batch,", DRAFT))
    if a is None or b is None:
        ranks = [len(shape) for shape in (a, b, output) if shape is not None]
        if output is None:
            return [None]
        a, b = node.ranked("A", max(ranks)), node.ranked("B", max(ranks))
    rank = max(len(a), len(b))
    batches = {name: (1,) * (rank - len(shape)) + shape[:-2] for name, shape in (("A", a), ("B", b))}
    return [(*broadcast(batches, "batches"), rows, columns)]


@rule("matmul_t_block_scaled")
def matmul_t_block_scaled(node: Node) -> Shapes:
    check_planar(node, node.named("N H C"), node.shape("A_scale"), "A_scale")
    check_planar(node, node.named("D W C"), node.shape("B_scale"), "B_scale")
    batch, b_batch = node.named("N D")
    if b_batch != 1 and b_batch != batch:
        raise Problem(Code.BROADCAST, f"B_data has a batch of {b_batch}, but must have 1 or {batch}")
    return [node.named("N H W")]


@rule("fft2d", "rfft2d")
def fft2d(node: Node) -> Shapes:
    batch, height, width = node.named("N H W")
    for axis, size in (("height", height), ("width", width)):
        if isinstance(size, int) and size.bit_count() != 1:
            raise Problem(Code.FFT_SIZE, f"{axis} {size} is not a power of two")
    return [(batch, height, width // 2 + 1 if node.operator.name == "tosa.rfft2d" else width)] * 2
