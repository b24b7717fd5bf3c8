"""The ways in which a unit may leave out part of a row, or count part of it twice."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tosa_mx.designs import LANE_COUNT
from tosa_mx.diagnosis.addressing.cases import Matrices, Operand
from tosa_mx.diagnosis.addressing.misreads import BlockChoice, Misread
from tosa_mx.numerics import Array

DOUBLED = "doubled"  # the name of the one fault here that a design can state

_STEPS = (2, 3, 4, 8, 16, 32, 64, 128)  # in blocks
_COUNTER_LIMITS = (32, 64, 128, 256, 512)
_TREATMENTS = {
    0: ("left-out", "leaves out {}"),
    2: ("twice", "counts {} twice"),
    -1: ("negated", "subtracts {}"),
}


def listed_block_faults() -> Iterator[Misread]:
    """Yield the hypotheses about the ends of a row, and about loops that take several blocks at a time."""
    yield _left_out("no-blocks", "adds no product, as if it never computed the result", lambda k, _: k >= 0)
    yield Misread(DOUBLED, "doubles the sum of the products", partial(_weighted, lambda k, _: k >= 0, 2))
    yield Misread("negated", "negates the sum of the products", partial(_weighted, lambda k, _: k >= 0, -1))
    for step in _STEPS:
        loop = "takes blocks in pairs, and" if step == 2 else f"takes {step} blocks at a time, and"
        tail = "an odd last block" if step == 2 else "the blocks that are left over at the end"
        for fault in _treated(f"tail-of-{step}", tail, partial(in_tail, step)):
            yield fault._replace(words=f"{loop} {fault.words}")
        if step <= 8:
            yield Misread(f"overrun-of-{step}", f"{loop} reads on into the next row", partial(_overrun, step))
    yield from _treated("last-block", "the last block", lambda k, n: k == n - 1)
    yield from _treated("first-block", "the first block", lambda k, _: k == 0)
    yield _left_out("only-last-block", "keeps only the last block", lambda k, n: k < n - 1)
    for step in _STEPS:
        words = f"starts its total again after every {step} blocks"
        yield _left_out(f"restarts-after-{step}", words, partial(in_whole_steps, step, 1))
    for limit in _COUNTER_LIMITS:
        words = f"counts blocks modulo {limit}, and adds only that many from the start of the row"
        yield _left_out(f"count-modulo-{limit}", words, partial(_past_count, limit, 0))
        yield _left_out(f"last-index-modulo-{limit}", words, partial(_past_count, limit, 1))
    for size in (1, 2, 4, 8, 16):
        words = f"leaves out the last {f'{size} elements' if size > 1 else 'element'} of the row"
        yield Misread(f"last-{size}-elements-left-out", words, partial(_cut, lambda n, m: n - m, size))
    for size in (2, 4, 8, 16):
        words = f"takes {size} elements at a time, and leaves out those that are left over at the end"
        yield Misread(f"elements-past-{size}-left-out", words, partial(_cut, lambda n, m: n // m * m, size))


def measured_block_faults(block_sums: Array, excess: Array) -> Iterator[Misread]:
    """Yield hypotheses about the blocks that best account for how far some results are above the right ones.

    `block_sums` has a row for each result.
    """

    def closest(changes: Array) -> int:
        return int(((changes - excess[:, None]) ** 2).sum(axis=0).argmin())

    kept = closest(-np.cumsum(block_sums[:, ::-1], axis=1)[:, ::-1])
    if kept:
        words = f"adds only the first {kept} blocks ({kept * LANE_COUNT} elements), and ignores the rest"
        words = words if kept > 1 else "adds only the first block, and ignores the rest"
        yield _left_out(f"only-{kept}-blocks", words, lambda k, _: k >= kept)
    for block in {closest(block_sums), closest(-block_sums), closest(-2 * block_sums)}:
        if block:  # The first block is among the listed faults.
            yield from _treated(f"block-{block}", f"block {block}", partial(_only, block))
        for step in _STEPS:
            words = f"each block whose number is {block % step} modulo {step}"
            chosen = partial(_every, step, block % step)
            yield from _treated(f"block-{block % step}-modulo-{step}", words, chosen)


def in_whole_steps(step: int, kept_back: int, blocks: Array, total: int) -> Array:
    """Mark the blocks of a main loop, which takes `step` at a time and leaves at least `kept_back`."""
    return blocks < (total - kept_back) // step * step


def in_tail(step: int, blocks: Array, total: int) -> Array:
    """Mark the blocks that are left over after the last whole step."""
    return ~in_whole_steps(step, 0, blocks, total)


def _past_count(limit: int, least: int, blocks: Array, total: int) -> Array:
    return blocks >= (total - least) % limit + least


def _only(block: int, blocks: Array, _: int) -> Array:
    return np.asarray(blocks == block)


def _every(step: int, first: int, blocks: Array, _: int) -> Array:
    return np.asarray(blocks % step == first)


def _treated(name: str, words: str, chosen: BlockChoice) -> Iterator[Misread]:
    for weight, (treatment, sentence) in _TREATMENTS.items():
        yield Misread(f"{name}-{treatment}", sentence.format(words), partial(_weighted, chosen, weight))


def _left_out(name: str, words: str, chosen: BlockChoice) -> Misread:
    return Misread(name, words, partial(_weighted, chosen, 0))


def _weighted(chosen: BlockChoice, weight: int, matrices: Matrices) -> Matrices:
    """Return the matrices with the chosen blocks counted `weight` times."""
    a, b = matrices.a, matrices.b
    mask = chosen(np.arange(matrices.blocks), matrices.blocks)
    if weight == 0:  # Both operands are cleared, since a NaN that is never read has no effect.
        a, b = (Operand(np.where(mask[:, None], 0, x.elements), np.where(mask, 1, x.scales)) for x in (a, b))
    elif weight < 0:
        a = a._replace(elements=np.where(mask[:, None], -a.elements, a.elements))
    else:
        a = a._replace(scales=np.where(mask, weight * a.scales, a.scales))
    return matrices._replace(a=a, b=b)


def _cut(kept: Callable[[int, int], int], size: int, matrices: Matrices) -> Matrices:
    """Return the matrices with zeros from some point on, which `kept` gives from the length and `size`."""
    is_kept = np.arange(matrices.blocks * LANE_COUNT).reshape(-1, LANE_COUNT) < kept(matrices.length, size)

    def cleared(operand: Operand) -> Operand:
        return operand._replace(elements=np.where(is_kept, operand.elements, 0))

    return matrices.with_each("ab", cleared)


def _overrun(step: int, matrices: Matrices) -> Matrices:
    """Return the matrices with each row completed, to a multiple of `step` blocks, by what follows it."""

    def longer(operand: Operand) -> Operand:
        elements, scales = operand
        starts = np.arange(scales.size).reshape(scales.shape)[..., :1]
        offsets = starts + np.arange(matrices.blocks + -matrices.blocks % step)
        return Operand(
            elements.reshape(scales.size, -1).take(offsets, axis=0, mode="clip"),
            np.where(offsets < scales.size, scales.take(offsets, mode="clip"), np.nan),
        )

    return matrices.with_each("ab", longer)
