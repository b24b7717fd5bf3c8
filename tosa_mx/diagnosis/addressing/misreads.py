"""The ways in which a unit may read its scales, rows or addend from the wrong place."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.diagnosis.addressing.addresses import ADDRESSES, Address, Index
from tosa_mx.diagnosis.addressing.cases import Matrices, Operand
from tosa_mx.numerics import Array

SIDES = {"arg0": "a", "arg1": "b", "both operands": "ab"}


BlockChoice = Callable[[Array, int], Array]  # It marks blocks, given their numbers and how many a row has.


class Misread(NamedTuple):
    """A hypothesis: `read` returns the matrices that the unit multiplies in place of the given ones."""

    name: str  # the identifier in the JSON report
    words: str  # They complete "the unit ...".
    read: Callable[[Matrices], Matrices]

    def then(self, other: "Misread") -> "Misread":
        """Return the hypothesis that the unit has this fault and the other too."""
        name, words = f"{self.name}+{other.name}", f"{self.words}; it also {other.words}"
        return Misread(name, words, lambda matrices: other.read(self.read(matrices)))


def listed_misreads(product: DotProduct) -> Iterator[Misread]:
    """Yield the hypotheses about addresses. Of two that fit alike, the likelier is first."""
    parts = {"scales": "scales", "blocks": "elements and scales", "elements": "elements, but not the scales,"}
    for part, noun in parts.items() if product.has_scales else [("blocks", "elements")]:
        for name, words, offsets in _addresses():
            for operand, sides in SIDES.items():
                read = partial(_readdressed, offsets, part, sides)
                yield Misread(f"{part}-of-{sides}-{name}", f"reads the {noun} of {operand} {words}", read)
    if product.has_addend:
        yield from _of_addend()


def _addresses() -> Iterator[tuple[str, str, Callable[[Index], Array]]]:
    """Yield the name, the words and the offsets of each member of each family of addresses."""

    def offsets(address: Address, number: int, wraps: bool, at: Index) -> Array:
        found = address.offsets(at, number)
        return found % (at.batches * at.rows * at.blocks) if wraps else found

    for address in ADDRESSES:
        for number in address.numbers:
            name, words = address.name.format(number), address.words.format(number)
            yield name, words, partial(offsets, address, number, False)
            if address.may_overrun:
                words += ", wrapping round at the end"
                yield f"{name}-wrapping", words, partial(offsets, address, number, True)


def _readdressed(offsets: Callable[[Index], Array], part: str, sides: str, matrices: Matrices) -> Matrices:
    """Return the matrices with one part of some operands read from other offsets.

    What lies outside an operand is unknown, and gets a scale of NaN.
    """

    def gathered(operand: Operand) -> Operand:
        elements, scales = operand
        batches, rows, blocks = scales.shape
        batch, row, block = np.ix_(range(batches), range(rows), range(blocks))
        other_rows = sum(matrices.shape[1:]) - rows
        places = offsets(Index(batch, row, block, batches, rows, blocks, other_rows))
        if part != "scales":
            elements = elements.reshape(scales.size, -1).take(places, axis=0, mode="clip")
        if part != "elements":
            scales = scales.take(places, mode="clip")
        return Operand(elements, np.where((places >= 0) & (places < scales.size), scales, np.nan))

    return matrices.with_each(sides, gathered)


def _of_addend() -> Iterator[Misread]:
    def changed(change: Callable[[Array, int], Array], matrices: Matrices) -> Matrices:
        addend = matrices.addends().reshape(matrices.shape)
        return matrices._replace(addend=np.broadcast_to(change(addend, matrices.blocks), addend.shape))

    changes: list[tuple[str, str, Callable[[Array, int], Array]]] = [
        ("ignored", "ignores the addend", lambda c, _: np.zeros_like(c)),
        ("twice", "adds the addend twice", lambda c, _: 2 * c),
        ("negated", "subtracts the addend", lambda c, _: -c),
        ("for-each-block", "adds the addend once for each block", lambda c, blocks: blocks * c),
        ("from-first-row", "reads the addend from its first row", lambda c, _: c[:, :1]),
        ("from-first-column", "reads the addend from its first column", lambda c, _: c[:, :, :1]),
        ("from-first-batch", "reads the addend from the first batch", lambda c, _: c[:1]),
        (
            "transposed",
            "reads the addend transposed",
            lambda c, _: c.reshape(len(c), -1, c.shape[1]).swapaxes(1, 2),
        ),
        ("transposed-back", "reads the addend transposed", lambda c, _: c.swapaxes(1, 2).reshape(c.shape)),
    ]
    for name, words, change in changes:
        yield Misread(f"addend-{name}", words, partial(changed, change))
