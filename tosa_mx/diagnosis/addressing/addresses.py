"""The wrong addresses from which a unit may read the blocks of an operand, or their scales."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.numerics import Array


class BlockIndex(NamedTuple):
    """The batch, row and block number of every block of an operand, with the sizes that strides come from.

    An operand is stored batch by batch and row by row. Every offset and stride is counted in blocks.
    """

    # These three broadcast together to the shape (batch_count, row_count, block_count).
    batch: Array
    row: Array
    block: Array
    batch_count: int
    row_count: int  # in a batch
    block_count: int  # in a row
    other_row_count: int  # in a batch of the other operand

    @property
    def batch_size(self) -> int:
        """Return the number of blocks in one batch of the operand, which is the correct batch stride."""
        return self.row_count * self.block_count

    def offsets(self) -> Array:
        """Return the correct offset in memory of each block of the operand, counted in blocks."""
        return self.strided(self.batch_size, self.block_count)

    def strided(self, batch_stride: int, row_stride: int, block_stride: int = 1) -> Array:
        """Return the offset in memory that these strides give for each block, all counted in blocks."""
        return np.asarray(self.batch * batch_stride + self.row * row_stride + self.block * block_stride)

    def at_block(self, block: Array | int) -> Array:
        """Return, for each block, the offset in memory of the block numbered `block` in the same row.

        A number past either end of the row stands for the block at that end.
        """
        return np.asarray(self.offsets() + np.clip(block, 0, self.block_count - 1) - self.block)

    def at_row(self, row: Array | int) -> Array:
        """Return, for each block, the offset in memory of the same block in row `row` of the same batch.

        The offset is -1 where there is no such row.
        """
        exists = (row >= 0) & (row < self.row_count)
        return np.where(exists, self.offsets() + (row - self.row) * self.block_count, -1)

    def with_row_stride(self, stride: int) -> Array:
        """Return each block's offset if rows lay `stride` blocks apart, but batches began correctly."""
        return self.strided(self.batch_size, stride)

    def with_batch_stride(self, stride: int) -> Array:
        """Return each block's offset in memory if batches lay `stride` blocks apart."""
        return self.strided(stride, self.block_count)


class Address(NamedTuple):
    """A wrong formula for the offsets of an operand's blocks, which may have one integer parameter.

    The parameter is given to `offsets`, and fills the braces in `name` and `words`.
    """

    name: str
    words: str  # They complete "reads the scales of arg0 ...".
    offsets: Callable[[BlockIndex, int], Array]
    parameters: Sequence[int] = (0,)  # the values to try. A formula without a parameter ignores the 0.
    may_overrun: bool = False  # whether many of the offsets may lie past the end of the operand


def wrong_addresses() -> Iterator[tuple[str, str, Callable[[BlockIndex], Array]]]:
    """Yield each way of addressing blocks wrongly: its identifier, its words, and a function for its offsets.

    Each listed formula is yielded for each value of its parameter. Thus "from {} rows earlier" gives "from 8
    rows earlier", "from 16 rows earlier" and so on. The offsets count blocks from the start of the operand. A
    formula that may run past the end of the operand is yielded twice, the second time wrapping round there.
    """
    for address in _ADDRESSES:
        for parameter in address.parameters:
            name, words = address.name.format(parameter), address.words.format(parameter)
            yield name, words, partial(_offsets, address, parameter, wraps=False)
            if address.may_overrun:
                words += ", wrapping round at the end"
                yield f"{name}-wrapping", words, partial(_offsets, address, parameter, wraps=True)


def _offsets(address: Address, parameter: int, at: BlockIndex, *, wraps: bool) -> Array:
    """Return the offset, in blocks, from which a wrong formula reads each block of an operand.

    `parameter` is the formula's one number, such as the 8 of "from 8 rows earlier". If `wraps` is true, an
    offset past the end of the operand starts again from its beginning.
    """
    offsets = address.offsets(at, parameter)
    return offsets % (at.batch_count * at.batch_size) if wraps else offsets


def _padded(size: int, multiple: int) -> int:
    """Return `size`, rounded up to a multiple of `multiple`."""
    return size + -size % multiple


def _reversed_in_groups(at: BlockIndex, size: int) -> Array:
    """Return the offsets from which a unit reads if it reverses each whole group of `size` blocks in a row.

    `size` is a power of two. The blocks that are left over at the end of the row keep their places.
    """
    is_in_whole_group = at.block // size < at.block_count // size
    return at.at_block(np.where(is_in_whole_group, at.block ^ (size - 1), at.block))


def _read_by_columns(at: BlockIndex, _unused_parameter: int) -> Array:
    """Return the offsets that a unit reads if each batch was transposed first, and is then read row by row.

    It then finds the first block of every row, then the second block of every row, and so on. With 2 rows of
    3 blocks, it reads the offsets 0, 3, 1, 4, 2, 5.
    """
    block, row = np.divmod(at.row * at.block_count + at.block, at.row_count)
    return at._replace(row=row, block=block).offsets()


def _swizzled(at: BlockIndex, _unused_parameter: int) -> Array:
    """Return the offsets that a unit reads if it expects the layout in which tensor cores take their scales.

    That layout has tiles of 128 rows by 4 blocks. Within a tile, rows that are 32 apart are neighbours.
    """
    tile = at.row // 128 * (_padded(at.block_count, 4) // 4) + at.block // 4
    # A tile's 512 scales lie in 32 lines of 16. Line r has 4 for each of rows r, r + 32, r + 64 and r + 96.
    within_tile = at.row % 32 * 16 + at.row % 128 // 32 * 4 + at.block % 4
    return np.asarray(at.batch * at.batch_size + tile * 512 + within_tile)


# Of two addresses that give the same results, the likelier is first.
# fmt: off
_ADDRESSES = (
    Address("from-first-block", "from the first block of the row, for every block",
            lambda at, _: at.at_block(0)),
    Address("from-last-block", "from the last block of the row, for every block",
            lambda at, _: at.at_block(at.block_count - 1)),
    Address("from-next-block-wrapping", "from the next block, wrapping round in the row",
            lambda at, _: at.at_block((at.block + 1) % at.block_count)),
    Address("from-previous-block-wrapping", "from the previous block, wrapping round in the row",
            lambda at, _: at.at_block((at.block - 1) % at.block_count)),
    Address("from-next-block-in-row", "from the next block, if the row has one",
            lambda at, _: at.at_block(at.block + 1)),
    Address("from-previous-block-in-row", "from the previous block, if the row has one",
            lambda at, _: at.at_block(at.block - 1)),
    Address("from-next-block", "from the next block in memory", lambda at, _: at.offsets() + 1),
    Address("from-previous-block", "from the previous block in memory", lambda at, _: at.offsets() - 1),
    Address("from-{}-blocks-later", "from {} blocks later, wrapping round in the row",
            lambda at, n: at.at_block((at.block + n) % at.block_count), (2, 4)),
    Address("from-{}-blocks-earlier", "from {} blocks earlier, wrapping round in the row",
            lambda at, n: at.at_block((at.block - n) % at.block_count), (2, 4)),
    Address("reversed", "from the row's blocks in reverse order",
            lambda at, _: at.at_block(at.block_count - 1 - at.block)),
    Address("reversed-in-{}", "in reverse order within each {} blocks", _reversed_in_groups, (2, 4, 8)),
    Address("first-of-{}", "from the first of each {} blocks",
            lambda at, n: at.at_block(at.block // n * n), (2, 4, 8)),
    Address("block-over-{}", "from block k / {} for block k",
            lambda at, n: at.at_block(at.block // n), (2, 4, 8)),
    Address("block-times-2", "from block 2k for block k, wrapping round in the row",
            lambda at, _: at.at_block(2 * at.block % at.block_count)),
    Address("block-modulo-{}", "from block k modulo {} for block k",
            lambda at, n: at.at_block(at.block % n), (2, 4, 8, 16, 32, 64, 128, 256)),

    Address("from-first-row", "from its first row, for every row", lambda at, _: at.at_row(0)),
    Address("from-swapped-rows", "from the other row of each pair", lambda at, _: at.at_row(at.row ^ 1)),
    Address("from-next-row", "from its next row", lambda at, _: at.at_row(at.row + 1)),
    Address("from-previous-row", "from its previous row", lambda at, _: at.at_row(at.row - 1)),
    Address("row-modulo-{}", "from row r modulo {} for row r",
            lambda at, n: at.at_row(at.row % n), (4, 8, 16, 32, 64, 128)),
    Address("from-{}-rows-earlier", "from {} rows earlier",
            lambda at, n: at.at_row(at.row - n), (8, 16, 32, 64)),
    Address("from-first-batch", "from the first batch, for every batch",
            lambda at, _: at.with_batch_stride(0)),
    Address("batch-modulo-{}", "from batch n modulo {} for batch n",
            lambda at, n: at._replace(batch=at.batch % n).offsets(), (2, 4, 8, 16)),
    Address("from-next-batch", "from the next batch", lambda at, _: at.offsets() + at.batch_size),
    Address("from-previous-batch", "from the previous batch",
            lambda at, _: at.offsets() - at.batch_size),

    Address("transposed", "transposed, as if they were stored block by block and not row by row",
            lambda at, _: at.strided(at.batch_size, 1, at.row_count)),
    Address("transposed-back", "transposed, as if they had been rearranged block by block", _read_by_columns),
    Address("other-batch-stride", "with the wrong batch stride: that of the other operand",
            lambda at, _: at.with_batch_stride(at.other_row_count * at.block_count), may_overrun=True),
    Address("batch-stride-of-row", "with the wrong batch stride: that of one row",
            lambda at, _: at.with_batch_stride(at.block_count)),
    Address("batch-stride-of-rows", "with the wrong batch stride: the number of rows",
            lambda at, _: at.with_batch_stride(at.row_count)),
    Address("batch-stride-padded-to-{}", "with the batch stride of batches padded to a multiple of {} rows",
            lambda at, n: at.with_batch_stride(_padded(at.row_count, n) * at.block_count), (16, 32, 64, 128),
            may_overrun=True),
    Address("row-stride-too-long", "with a row stride that is one block too long",
            lambda at, _: at.with_row_stride(at.block_count + 1), may_overrun=True),
    Address("row-stride-too-short", "with a row stride that is one block too short",
            lambda at, _: at.with_row_stride(at.block_count - 1)),
    Address("row-stride-padded-to-{}", "with the row stride of rows padded to a multiple of {} blocks",
            lambda at, n: at.with_row_stride(_padded(at.block_count, n)), (2, 4, 8, 16), may_overrun=True),
    Address("row-stride-cut-to-{}", "with a row stride that is rounded down to a multiple of {} blocks",
            lambda at, n: at.with_row_stride(at.block_count // n * n), (2, 4, 8)),
    Address("swizzled", "as if they were swizzled in tiles of 128 rows by 4 blocks", _swizzled,
            may_overrun=True),
)
# fmt: on
