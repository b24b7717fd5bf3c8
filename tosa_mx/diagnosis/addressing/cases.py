"""The cases of a dot product as matrices of real numbers, so that most questions cost one matrix product."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.numerics import Array, Tensor, decode, encode


class Case(Protocol):
    """The operands of a case, the results that were expected, and those that the unit gave."""

    @property
    def operands(self) -> DotOperands: ...
    @property
    def expected(self) -> Tensor: ...
    @property
    def actual(self) -> Tensor: ...


def values_in(tensors: Iterable[Tensor]) -> Array:
    """Return the values of the tensors in one flat array of float64."""
    return np.concatenate([decode(each.data, each.format).reshape(-1) for each in tensors]).astype(float)


def unequal(a: Array, b: Array) -> Array:
    """Return a mask of the values that differ. The sign of a zero counts, and all NaNs are alike."""
    return np.asarray(((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b)))


def row_products(a: Array, b: Array) -> Array:
    """Multiply each row of `a` by each row of `b` in its batch, and return the sums in a flat array."""
    a, b = (each.reshape(*each.shape[:2], -1) for each in (a, b))
    if a.dtype == bool or b.dtype == bool:
        a, b = (each.astype(np.float32) if each.dtype == bool else each for each in (a, b))
    return np.asarray(a @ b.swapaxes(1, 2)).reshape(-1)


class Operand(NamedTuple):
    """The elements have the axes batch, row, block and lane. The scales have the first three."""

    elements: Array
    scales: Array

    @classmethod
    def of(cls, tensor: Tensor) -> "Operand":
        """Return the values of a tensor. Zeros complete a short block, and absent scales are 1."""
        elements = decode(tensor.data, tensor.format).astype(np.float32)
        elements = np.pad(elements, [(0, 0), (0, 0), (0, -elements.shape[2] % LANE_COUNT)])
        elements = elements.reshape(*elements.shape[:2], -1, LANE_COUNT)
        if tensor.scales is None:
            return cls(elements, np.ones(elements.shape[:3]))
        return cls(elements, decode(tensor.scales, E8M0).astype(float))

    def scaled(self) -> Array:
        """Return each element times its scale."""
        return np.asarray(self.elements * self.scales[..., None])

    def rows(self, batches: Array, rows: Array) -> Array:
        """Return the scaled elements of some rows. An operand with one batch serves for every batch."""
        index = batches % len(self.scales), rows
        return np.asarray(self.elements[index] * self.scales[index][..., None])

    def stored_as(self, tensor: Tensor) -> Tensor:
        """Return these values in the format of the tensor that they came from."""
        elements = self.elements.reshape(*self.scales.shape[:2], -1).astype(float)
        if tensor.shape[2] % LANE_COUNT:
            elements = elements[..., : tensor.shape[2]]
        scales = None if tensor.scales is None else encode(self.scales, E8M0)
        return Tensor(tensor.element, encode(elements, tensor.format), scales)


class Matrices(NamedTuple):
    """The operands of one case. Every array of results that a method returns is flat."""

    a: Operand
    b: Operand
    addend: Array | None
    length: int  # of a row, without the zeros that complete its last block

    @classmethod
    def of(cls, operands: DotOperands) -> "Matrices":
        addend = None if operands.c is None else values_in([operands.c]).reshape(operands.result_shape)
        return cls(Operand.of(operands.a), Operand.of(operands.b), addend, operands.length)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of the results."""
        return *self.a.scales.shape[:2], self.b.scales.shape[1]

    @property
    def blocks(self) -> int:
        """The number of blocks in a row."""
        return int(self.a.scales.shape[2])

    def with_each(self, sides: str, change: Callable[[Operand], Operand]) -> "Matrices":
        """Return the matrices after a change to the operands that `sides` names: "a", "b" or "ab"."""
        a, b = (change(each) if side in sides else each for side, each in (("a", self.a), ("b", self.b)))
        return self._replace(a=a, b=b)

    def addends(self) -> Array:
        """Return each result's addend, which is zero if the case has none."""
        return (np.zeros(self.shape) if self.addend is None else self.addend).reshape(-1)

    def sums(self) -> Array:
        """Return the results, to the precision of float64."""
        return np.asarray(row_products(self.a.scaled(), self.b.scaled()) + self.addends())

    def pairs(self, results: Array) -> tuple[Array, Array]:
        """Return the two scaled rows behind each of these results, with the axes result, block and lane."""
        batches, rows, columns = np.unravel_index(results, self.shape)
        return self.a.rows(batches, rows), self.b.rows(batches, columns)

    def block_sums(self, results: Array) -> Array:
        """Return the scaled sum of each block, with a row for each of these results."""
        return np.asarray(np.einsum("rkl,rkl->rk", *self.pairs(results)))

    def changed_by(self, other: "Matrices") -> Array:
        """Return a mask of the results in which the other matrices have any different term."""
        if other.blocks != self.blocks:
            return np.ones(self.shape, bool).reshape(-1)
        changed = unequal(self.addends(), other.addends())
        a, b, other_a, other_b = (each.scaled() for each in (self.a, self.b, other.a, other.b))
        is_special_a, is_special_b = ~np.isfinite(a + other_a), ~np.isfinite(b + other_b)
        in_a, in_b = unequal(a, other_a), unequal(b, other_b)
        changed |= row_products(in_a, (b != 0) | (other_b != 0)) > 0
        changed |= row_products((a != 0) | (other_a != 0), in_b) > 0
        # A NaN or an infinity matters even where it meets a zero.
        rows, columns = (each.any(axis=(2, 3)) for each in (in_a & is_special_a, in_b & is_special_b))
        return np.asarray(changed | (rows[:, :, None] | columns[:, None]).reshape(-1))

    def stored_as(self, operands: DotOperands) -> DotOperands:
        """Return these values in the formats of the operands that they came from."""
        addend = operands.c
        if addend is not None and self.addend is not None:
            addend = Tensor(addend.element, encode(self.addend, addend.format))
        return DotOperands(self.a.stored_as(operands.a), self.b.stored_as(operands.b), addend)
