"""The operands of a dot product as real numbers, so that most questions cost one matrix product."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.numerics import Array, Tensor, decode, encode


def values_in(tensors: Iterable[Tensor]) -> Array:
    """Return the values of the tensors' elements, one tensor after another, in a flat array of float64."""
    return np.concatenate([decode(each.data, each.format).reshape(-1) for each in tensors]).astype(float)


def unequal(a: Array, b: Array) -> Array:
    """Return a mask of the values that differ. The sign of a zero counts, and all NaNs are alike."""
    return np.asarray(((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b)))


def row_products(a: Array, b: Array) -> Array:
    """Return the dot product of each row of `a` with each row of `b` in the same batch, in a flat array.

    The first two axes are batch and row, and any others make up the row. Masks count as ones and zeros, so
    for two masks the result is the number of positions that both mark.
    """
    a, b = (each.reshape(*each.shape[:2], -1) for each in (a, b))
    a, b = (each.astype(np.float32) if each.dtype == bool else each for each in (a, b))
    return np.asarray(a @ b.swapaxes(1, 2)).reshape(-1)


class Operand(NamedTuple):
    """The values of one of the two factors of a matrix product."""

    elements: Array  # with the axes batch, row, block and lane
    scales: Array  # with the axes batch, row and block

    @classmethod
    def of(cls, tensor: Tensor) -> "Operand":
        """Return a tensor's values, split into blocks. Zeros fill a short block, and absent scales are 1."""
        elements = decode(tensor.data, tensor.format).astype(np.float32)
        elements = np.pad(elements, [(0, 0), (0, 0), (0, -elements.shape[2] % LANE_COUNT)])
        elements = elements.reshape(*elements.shape[:2], -1, LANE_COUNT)
        if tensor.scales is None:
            return cls(elements, np.ones(elements.shape[:3]))
        return cls(elements, decode(tensor.scales, E8M0).astype(float))

    def scaled(self) -> Array:
        """Return each element times the scale of its block."""
        return np.asarray(self.elements * self.scales[..., None])

    def scaled_rows(self, batches: Array, rows: Array) -> Array:
        """Return the elements times their scales, for row `rows[i]` of batch `batches[i]` and each i.

        An operand that has only one batch serves for every batch.
        """
        index = batches % len(self.scales), rows
        return np.asarray(self.elements[index] * self.scales[index][..., None])

    def scale_exponents(self) -> Array:
        """Return the base-2 logarithm of each block's scale, as an integer. A NaN scale gives 0."""
        return np.asarray(np.nan_to_num(np.log2(self.scales)).astype(np.int16))

    def row_offsets(self) -> Array:
        """Return the offset in memory of each row's first block, counted in blocks, by batch and row."""
        return np.arange(self.scales.size).reshape(self.scales.shape)[..., 0]

    def has(self, offsets: Array) -> Array:
        """Return a mask of the offsets in memory, counted in blocks, that lie inside this operand."""
        return np.asarray((offsets >= 0) & (offsets < self.scales.size))

    def scales_at(self, offsets: Array) -> Array:
        """Return the scales at these offsets in memory, or NaN for an offset outside the operand."""
        return np.where(self.has(offsets), self.scales.take(offsets, mode="clip"), np.nan)

    def blocks_at(self, offsets: Array) -> "Operand":
        """Return the elements and scales that a unit finds at these offsets in memory, counted in blocks.

        What lies outside the operand is unknown, so such a block gets a scale of NaN.
        """
        elements = self.elements.reshape(self.scales.size, -1).take(offsets, axis=0, mode="clip")
        return Operand(elements, self.scales_at(offsets))

    def encoded_like(self, tensor: Tensor) -> Tensor:
        """Return these values as codes and scale bytes, in the type of the tensor that they came from."""
        elements = self.elements.reshape(*self.scales.shape[:2], -1).astype(float)
        if tensor.shape[2] % LANE_COUNT:  # Drop the zeros that filled a short last block.
            elements = elements[..., : tensor.shape[2]]
        scales = None if tensor.scales is None else encode(self.scales, E8M0)
        return Tensor(tensor.element, encode(elements, tensor.format), scales)


class Matrices(NamedTuple):
    """The operands of one case. Every array of results that a method takes or returns is flat."""

    a: Operand
    b: Operand
    addend: Array | None
    length: int  # of a row, without the zeros that fill its last block

    @classmethod
    def of(cls, operands: DotOperands) -> "Matrices":
        """Return the real values of a case's two factors, and of its addend if it has one."""
        addend = None if operands.c is None else values_in([operands.c]).reshape(operands.result_shape)
        return cls(Operand.of(operands.a), Operand.of(operands.b), addend, operands.length)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Return the shape of the results: the batches, the rows of `a`, and the rows of `b`."""
        return *self.a.scales.shape[:2], self.b.scales.shape[1]

    @property
    def blocks(self) -> int:
        """Return the number of blocks in a row of either operand."""
        return int(self.a.scales.shape[2])

    def with_each(self, sides: str, change: Callable[[Operand], Operand]) -> "Matrices":
        """Return the matrices with `change` applied to the operands that `sides` names: "a", "b" or "ab"."""
        a, b = (change(each) if side in sides else each for side, each in (("a", self.a), ("b", self.b)))
        return self._replace(a=a, b=b)

    def addends(self) -> Array:
        """Return the number that is added to each dot product, which is zero if the case has no addend."""
        return (np.zeros(self.shape) if self.addend is None else self.addend).reshape(-1)

    def sums(self) -> Array:
        """Return every dot product of the case, with its addend, to the precision of float64."""
        return np.asarray(row_products(self.a.scaled(), self.b.scaled()) + self.addends())

    def rows_behind(self, results: Array) -> tuple[Array, Array]:
        """Return the scaled rows of `a` and `b` that are multiplied to give the results with these indices.

        Both arrays have the axes result, block and lane.
        """
        batches, rows, columns = np.unravel_index(results, self.shape)
        return self.a.scaled_rows(batches, rows), self.b.scaled_rows(batches, columns)

    def block_sums(self, results: Array) -> Array:
        """Return the sum of each block's scaled products, with a row for each result index in `results`."""
        # The axes r, k and l are result, block and lane.
        return np.asarray(np.einsum("rkl,rkl->rk", *self.rows_behind(results)))

    def changed_by(self, other: "Matrices") -> Array:
        """Return a mask of the results in which a product or the addend may differ in the other matrices."""
        if other.blocks != self.blocks:
            return np.ones(self.shape, bool).reshape(-1)
        changed = unequal(self.addends(), other.addends())
        a, b, other_a, other_b = (each.scaled() for each in (self.a, self.b, other.a, other.b))
        differs_in_a, differs_in_b = unequal(a, other_a), unequal(b, other_b)
        # An element that differs matters where it is multiplied by something other than zero.
        changed |= row_products(differs_in_a, (b != 0) | (other_b != 0)) > 0
        changed |= row_products((a != 0) | (other_a != 0), differs_in_b) > 0
        # A NaN or an infinity matters even where it meets a zero.
        rows = (differs_in_a & ~np.isfinite(a + other_a)).any(axis=(2, 3))
        columns = (differs_in_b & ~np.isfinite(b + other_b)).any(axis=(2, 3))
        return np.asarray(changed | (rows[:, :, None] | columns[:, None]).reshape(-1))

    def encoded_like(self, operands: DotOperands) -> DotOperands:
        """Return these values as codes and scale bytes, in the types of the operands that they came from."""
        addend = operands.c
        if addend is not None and self.addend is not None:
            addend = Tensor(addend.element, encode(self.addend, addend.format))
        return DotOperands(self.a.encoded_like(operands.a), self.b.encoded_like(operands.b), addend)
