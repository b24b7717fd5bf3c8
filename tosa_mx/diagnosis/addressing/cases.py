"""The cases of one dot product, with their results joined into flat arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.diagnosis.addressing.matrices import Matrices, values_in
from tosa_mx.numerics import Array, Tensor


class DotEvidence(NamedTuple):
    """The operands of a case, with the result that the design gives and the result that the unit gave."""

    operands: DotOperands
    expected: Tensor
    actual: Tensor


class CasePart(NamedTuple):
    """Some of the results of one case."""

    operands: DotOperands
    matrices: Matrices
    results: Array  # their flat indices within the case
    start: int  # the index of the case's first result among those of all the cases

    @property
    def joined_indices(self) -> Array:
        """Return the indices that these results have in an array of the results of all the cases."""
        return self.start + self.results


class JoinedCases:
    """The results of all the cases, one case after another. Every mask of results has that order."""

    def __init__(self, cases: Sequence[DotEvidence]) -> None:
        """Decode the cases, and keep three flat arrays that have a value for each result.

        `actual` is what the unit gave, `expected` is what the design gives, and `exact_sums` is the dot
        product in float64, before any unit's rounding.
        """
        self._cases = cases
        self.matrices = [Matrices.of(case.operands) for case in cases]
        self.actual = values_in(case.actual for case in cases)
        self.expected = values_in(case.expected for case in cases)
        self.exact_sums = self.over_cases(Matrices.sums)
        self.case_sizes = np.array([case.actual.data.size for case in cases])
        self.starts = np.cumsum(self.case_sizes) - self.case_sizes  # the index of each case's first result

    def over_cases(self, function: Callable[[Matrices], Array]) -> Array:
        """Apply a function to each case's operands, and join the arrays of results that it returns."""
        return np.concatenate([function(each) for each in self.matrices], axis=-1)

    def count_by_case(self, mask: Array) -> Array:
        """Return how many results of each case are marked, given a mask of the results of all the cases."""
        return np.add.reduceat(mask, self.starts, dtype=int)

    def by_case(self, mask: Array) -> list[CasePart]:
        """Return the marked results of each case that has any, given a mask of those of all the cases."""
        masks = np.split(mask, self.starts[1:])
        return [
            CasePart(case.operands, matrices, np.flatnonzero(marked), int(start))
            for case, matrices, marked, start in zip(
                self._cases, self.matrices, masks, self.starts, strict=True
            )
            if marked.any()
        ]
