"""Operators that index. The interpreter checks that the indices are in range."""

from tosa_mx.checker.codes import Code
from tosa_mx.checker.node import Node
from tosa_mx.checker.rules.common import Shapes, planar_list, planar_scales, rule
from tosa_mx.checker.sizes import Shape, Size, best_known
from tosa_mx.support.errors import Problem


@rule("gather")
def gather(node: Node) -> Shapes:
    return [node.named("N W C")]


def _gathered_rows(node: Node, batch: Size, channels: Size) -> Shape:
    (width,), count = node.named("W"), node.scalar("row_count")
    if count < 1:
        raise Problem(Code.ROW_COUNT, f"row_count is {count}, but must be at least 1")
    return batch, width * count, channels


@rule("row_gather")
def row_gather(node: Node) -> Shapes:
    return [_gathered_rows(node, *node.named("N C"))]


@rule("row_gather_block_scaled")
def row_gather_block_scaled(node: Node) -> Shapes:
    scaled = planar_list(node, "values")
    (batch, _, channels), (index_batch,) = node.ranked("values", 3), node.named("N")
    if batch != index_batch:
        raise Problem(
            Code.DIMENSION_MISMATCH, f"dimension N is {batch} in values, but {index_batch} in indices"
        )
    shape = _gathered_rows(node, best_known(batch, index_batch), channels)
    return [shape, planar_scales(shape)] if scaled else [shape]


@rule("scatter")
def scatter(node: Node) -> Shapes:
    rows, width = node.named("K W")
    if width > rows:
        raise Problem(Code.SCATTER_INDICES, f"{width} indices into {rows} rows must write some row twice")
    if isinstance(width, int) and (indices := node.elements("indices")):
        for start in range(0, len(indices), width):
            if len(set(indices[start : start + width])) < width:
                raise Problem(
                    Code.SCATTER_INDICES, f"the indices of batch {start // width} write a row twice"
                )
    return [node.named("N K C")]
