"""The cases of a dot product, as plain numbers."""

from typing import Protocol

from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.numerics import Tensor


class Case(Protocol):
    """The operands of a case, the results that were expected, and those that the unit gave."""

    @property
    def operands(self) -> DotOperands: ...
    @property
    def expected(self) -> Tensor: ...
    @property
    def actual(self) -> Tensor: ...
