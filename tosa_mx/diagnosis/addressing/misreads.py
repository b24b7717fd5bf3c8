"""The ways in which a unit may read its scales, rows or addend from the wrong place."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing.addresses import BlockIndex, wrong_addresses
from tosa_mx.diagnosis.addressing.matrices import Matrices, Operand
from tosa_mx.numerics import Array

SIDES_BY_WORDS = {"arg0": "a", "arg1": "b", "both operands": "ab"}

BlockChoice = Callable[[Array, int], Array]  # It marks blocks, given their numbers and how many a row has.
_AddendChange = Callable[[Array, int], Array]  # It is given the addends, and how many blocks a row has.


class Misread(NamedTuple):
    """A possible fault. `read` returns the matrices that the unit multiplies in place of the given ones."""

    name: str  # the identifier in the JSON report
    words: str  # They complete "the unit ...".
    read: Callable[[Matrices], Matrices]

    def then(self, other: "Misread") -> "Misread":
        """Return the misread of a unit that has two faults: first this one, and then the other."""
        name, words = f"{self.name}+{other.name}", f"{self.words}; it also {other.words}"
        return Misread(name, words, lambda matrices: other.read(self.read(matrices)))


def address_misreads(product: DotProduct) -> Iterator[Misread]:
    """Yield each wrong address as a misread of the scales, elements or both, in either operand or both.

    Of two that give the same results, the likelier is first.
    """
    nouns = {"scales": "scales", "blocks": "elements and scales", "elements": "elements, but not the scales,"}
    if not product.has_scales:
        nouns = {"blocks": "elements"}
    for part, noun in nouns.items():
        for name, words, offsets_of in wrong_addresses():
            for operand, sides in SIDES_BY_WORDS.items():
                read = partial(_readdressed, offsets_of, part, sides)
                yield Misread(f"{part}-of-{sides}-{name}", f"reads the {noun} of {operand} {words}", read)


def _readdressed(
    offsets_of: Callable[[BlockIndex], Array], part: str, sides: str, matrices: Matrices
) -> Matrices:
    """Return the matrices as a unit sees them if it reads each block from the offset that `offsets_of` gives.

    `part` says what it reads from there: the "scales", the "elements", or whole "blocks". `sides` names the
    operands that it reads so: "a", "b" or "ab".
    """

    def readdressed(operand: Operand) -> Operand:
        """Return one operand with its scales, its elements or both (as `part` says) read from wrong offsets.

        What lies outside the operand is unknown. A block that is read from there gets a scale of NaN, which
        makes its results NaN, so that they count neither for the misread nor against it.
        """
        batch_count, row_count, block_count = operand.scales.shape
        batch, row, block = np.ix_(range(batch_count), range(row_count), range(block_count))
        _, rows_of_a, rows_of_b = matrices.shape
        other_row_count = rows_of_b if row_count == rows_of_a else rows_of_a
        index = BlockIndex(batch, row, block, batch_count, row_count, block_count, other_row_count)
        offsets = offsets_of(index)
        if part == "scales":
            return operand._replace(scales=operand.scales_at(offsets))
        if part == "blocks":
            return operand.blocks_at(offsets)
        return operand.blocks_at(offsets)._replace(
            scales=np.where(operand.has(offsets), operand.scales, np.nan)
        )

    return matrices.with_each(sides, readdressed)


def addend_misreads() -> Iterator[Misread]:
    """Yield the ways in which a unit may mishandle the addend, which is the C of D = C + dot(A, B)."""
    # Each function takes the addends `c`, by batch, row and column, and the number of blocks in a row.
    changes: list[tuple[str, str, _AddendChange]] = [
        ("ignored", "ignores the addend", lambda c, _: np.zeros_like(c)),
        ("twice", "adds the addend twice", lambda c, _: 2 * c),
        ("negated", "subtracts the addend", lambda c, _: -c),
        ("for-each-block", "adds the addend once for each block", lambda c, blocks: blocks * c),
        ("from-first-row", "reads the addend from its first row", lambda c, _: c[:, :1]),
        ("from-first-column", "reads the addend from its first column", lambda c, _: c[:, :, :1]),
        ("from-first-batch", "reads the addend from the first batch", lambda c, _: c[:1]),
        # The last two differ only if C is not square. The first takes C's rows for columns, and so reads
        # [[0, 1, 2], [3, 4, 5]] as [[0, 2, 4], [1, 3, 5]]. The second does the reverse, and reads it as
        # [[0, 3, 1], [4, 2, 5]].
        (
            "transposed",
            "reads the addend transposed",
            lambda c, _: c.reshape(len(c), -1, c.shape[1]).swapaxes(1, 2),
        ),
        ("transposed-back", "reads the addend transposed", lambda c, _: c.swapaxes(1, 2).reshape(c.shape)),
    ]
    for name, words, change in changes:
        yield Misread(f"addend-{name}", words, partial(_with_changed_addend, change))


def _with_changed_addend(change: _AddendChange, matrices: Matrices) -> Matrices:
    """Return the matrices with the addends that `change` makes from the right ones and the block count."""
    addend = matrices.addends().reshape(matrices.shape)
    return matrices._replace(addend=np.broadcast_to(change(addend, matrices.blocks), addend.shape))
