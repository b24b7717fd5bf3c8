"""The ways in which a unit may leave out part of a row, or count part of it twice."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tosa_mx.designs import LANE_COUNT
from tosa_mx.diagnosis.addressing.matrices import Matrices, Operand
from tosa_mx.diagnosis.addressing.misreads import BlockChoice, Misread
from tosa_mx.numerics import Array

DOUBLED = "doubled"  # the name of the one fault here that a design can state

_STEPS = (2, 3, 4, 8, 16, 32, 64, 128)  # in blocks
_LONGEST_OVERRUNNING_STEP = 8  # in blocks
_COUNTER_LIMITS = (32, 64, 128, 256, 512)
_TREATMENTS_BY_WEIGHT = {
    0: ("left-out", "leaves out {}"),
    2: ("twice", "counts {} twice"),
    -1: ("negated", "subtracts {}"),
}


def listed_block_misreads() -> Iterator[Misread]:
    """Yield the usual ways to drop, repeat or negate part of a row: at its ends, or as a loop miscounts."""
    # In each lambda, `k` holds the numbers of a row's blocks, and `n` is how many there are.
    yield _left_out("no-blocks", "adds no product, as if it never computed the result", all_blocks)
    yield Misread(DOUBLED, "doubles the sum of the products", partial(_weighted, all_blocks, weight=2))
    yield Misread("negated", "negates the sum of the products", partial(_weighted, all_blocks, weight=-1))
    for step in _STEPS:
        loop = "takes blocks in pairs, and" if step == 2 else f"takes {step} blocks at a time, and"
        tail = "an odd last block" if step == 2 else "the blocks that are left over at the end"
        for misread in _miscounts(f"tail-of-{step}", tail, partial(in_tail, step)):
            yield misread._replace(words=f"{loop} {misread.words}")
        if step <= _LONGEST_OVERRUNNING_STEP:
            yield Misread(f"overrun-of-{step}", f"{loop} reads on into the next row", partial(_overrun, step))
    yield from _miscounts("last-block", "the last block", lambda k, n: k == n - 1)
    yield from _miscounts("first-block", "the first block", lambda k, _: k == 0)
    yield _left_out("only-last-block", "keeps only the last block", lambda k, n: k < n - 1)
    for step in _STEPS:
        words = f"starts its total again after every {step} blocks"
        yield _left_out(f"restarts-after-{step}", words, partial(before_last_step, step))
    for limit in _COUNTER_LIMITS:
        words = f"counts blocks modulo {limit}, and adds only that many from the start of the row"
        # The counter holds either the number of blocks or the index of the last. The two differ only if that
        # number is a multiple of the limit, so they share their words.
        for name, holds_last_index in (("count", False), ("last-index", True)):
            never_reached = partial(_past_wrapped_counter, limit, holds_last_index)
            yield _left_out(f"{name}-modulo-{limit}", words, never_reached)
    for size in (1, 2, 4, 8, 16):
        words = f"leaves out the last {f'{size} elements' if size > 1 else 'element'} of the row"
        yield Misread(f"last-{size}-elements-left-out", words, partial(_without_last_elements, size))
    for size in (2, 4, 8, 16):
        words = f"takes {size} elements at a time, and leaves out those that are left over at the end"
        yield Misread(f"elements-past-{size}-left-out", words, partial(_without_leftover_elements, size))


def measured_block_misreads(block_sums: Array, excess: Array) -> Iterator[Misread]:
    """Yield the ways of dropping, repeating or negating blocks that best account for some results' errors.

    `block_sums` has a row for each result, with what each block should add to it. `excess` is how far each
    of the unit's results is above the right one.
    """

    def closest(changes: Array) -> int:
        """Return the column of `changes` that is nearest to the results' errors, by least squares.

        `changes` has a row for each result, and a column for each block at which a fault could lie.
        """
        return int(((changes - excess[:, None]) ** 2).sum(axis=0).argmin())

    # Column k has what a result loses if the unit stops before block k.
    sums_to_the_end = np.cumsum(block_sums[:, ::-1], axis=1)[:, ::-1]
    if kept := closest(-sums_to_the_end):
        words = f"adds only the first {kept} blocks ({kept * LANE_COUNT} elements), and ignores the rest"
        words = words if kept > 1 else "adds only the first block, and ignores the rest"
        yield _left_out(f"only-{kept}-blocks", words, lambda blocks, _: blocks >= kept)
    # These are the errors from counting one block twice, from leaving it out, and from subtracting it.
    for block in {closest(block_sums), closest(-block_sums), closest(-2 * block_sums)}:
        if block:  # The first block is among the listed misreads.
            yield from _miscounts(f"block-{block}", f"block {block}", partial(_is_block, block))
        for step in _STEPS:
            words = f"each block whose number is {block % step} modulo {step}"
            chosen = partial(_has_remainder, step, block % step)
            yield from _miscounts(f"block-{block % step}-modulo-{step}", words, chosen)


def all_blocks(blocks: Array, _: int) -> Array:
    """Return a mask that marks every one of a row's blocks, given their numbers."""
    return np.ones(len(blocks), bool)


def in_whole_steps(step: int, blocks: Array, total: int) -> Array:
    """Return a mask of the block numbers that fill whole steps, if `total` are taken `step` at a time."""
    return blocks < total // step * step


def in_tail(step: int, blocks: Array, total: int) -> Array:
    """Return a mask of the block numbers left over when `total` blocks are taken `step` at a time."""
    return blocks >= total // step * step


def before_last_step(step: int, blocks: Array, total: int) -> Array:
    """Return a mask of the block numbers before the last step, whole or not, of a loop over `total` blocks.

    The loop takes `step` blocks at a time. With steps of 4, that is blocks 0 to 3 in a row of 5 to 8.
    """
    return blocks < (total - 1) // step * step


def _past_wrapped_counter(limit: int, holds_last_index: bool, blocks: Array, total: int) -> Array:
    """Return a mask of the block numbers that a unit never reaches if its counter wraps at `limit`.

    The row has `total` blocks. The counter holds that number, or else the index of the last block.
    """
    return blocks > (total - 1) % limit if holds_last_index else blocks >= total % limit


def _is_block(number: int, blocks: Array, _: int) -> Array:
    """Return a mask that marks only the block with this number, given the numbers of a row's blocks."""
    return np.asarray(blocks == number)


def _has_remainder(step: int, remainder: int, blocks: Array, _: int) -> Array:
    """Return a mask of the block numbers that leave this remainder when they are divided by `step`."""
    return np.asarray(blocks % step == remainder)


def _miscounts(name: str, words: str, chosen: BlockChoice) -> Iterator[Misread]:
    """Yield three misreads: the blocks that `chosen` marks are left out, counted twice, or subtracted.

    `name` and `words` stand for those blocks in each misread's identifier and description.
    """
    for weight, (treatment, sentence) in _TREATMENTS_BY_WEIGHT.items():
        yield Misread(
            f"{name}-{treatment}", sentence.format(words), partial(_weighted, chosen, weight=weight)
        )


def _left_out(name: str, words: str, chosen: BlockChoice) -> Misread:
    """Return the misread, with this name and these words, that omits the blocks which `chosen` marks."""
    return Misread(name, words, partial(_weighted, chosen, weight=0))


def _weighted(chosen: BlockChoice, matrices: Matrices, *, weight: int) -> Matrices:
    """Return matrices in which each row's blocks that `chosen` marks count `weight` times: 0, -1 or 2."""
    a, b = matrices.a, matrices.b
    mask = chosen(np.arange(matrices.blocks), matrices.blocks)
    if weight == 0:  # Both operands are cleared, since a NaN that is never read has no effect.
        a, b = (Operand(np.where(mask[:, None], 0, x.elements), np.where(mask, 1, x.scales)) for x in (a, b))
    elif weight < 0:
        a = a._replace(elements=np.where(mask[:, None], -a.elements, a.elements))
    else:
        a = a._replace(scales=np.where(mask, weight * a.scales, a.scales))
    return matrices._replace(a=a, b=b)


def _without_last_elements(number: int, matrices: Matrices) -> Matrices:
    """Return the matrices with zeros in place of the last `number` elements of each row."""
    return _cut_short(matrices, kept_length=matrices.length - number)


def _without_leftover_elements(step: int, matrices: Matrices) -> Matrices:
    """Return the matrices with zeros for the elements left over when a row is taken `step` at a time."""
    return _cut_short(matrices, kept_length=matrices.length // step * step)


def _cut_short(matrices: Matrices, kept_length: int) -> Matrices:
    """Return the matrices with zeros after the first `kept_length` elements of each row."""
    positions = np.arange(matrices.blocks * LANE_COUNT).reshape(-1, LANE_COUNT)
    is_kept = positions < kept_length
    return matrices.with_each("ab", lambda each: each._replace(elements=np.where(is_kept, each.elements, 0)))


def _overrun(step: int, matrices: Matrices) -> Matrices:
    """Return the matrices with each row read on past its end in memory, to a multiple of `step` blocks."""
    blocks = np.arange(matrices.blocks + -matrices.blocks % step)
    return matrices.with_each("ab", lambda each: each.blocks_at(each.row_offsets()[..., None] + blocks))
