"""A family of bins, which crosses some named kinds with a range of numbers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tosa_mx.numerics import Array
from tosa_mx.vectors.grading.coverage import Coverage, runs_of


class Bins:
    """Each kind has a bin for each number from `first` to `last`, or a single bin if there are no numbers.

    A bin is possible until `allow_only` says otherwise. What is possible never depends on what was seen.
    """

    def __init__(self, kinds: Sequence[str], first: int = 0, last: int | None = None) -> None:
        self._kinds, self._has_numbers = kinds, last is not None
        self.numbers = np.arange(first, (first if last is None else last) + 1)
        self._seen = np.zeros((len(kinds), len(self.numbers)), bool)
        self._possible = ~self._seen

    def allow_only(self, possible: ArrayLike) -> "Bins":
        """Rule out each bin that is false in this mask, which broadcasts to a row for each kind."""
        self._possible &= np.asarray(possible)
        return self

    def mark(self, where: ArrayLike, kinds: ArrayLike, numbers: ArrayLike = 0) -> None:
        """Note the kinds and numbers that occur where the mask is true. Other numbers have no bin."""
        where, kinds, columns = np.broadcast_arrays(where, kinds, np.subtract(numbers, self.numbers[0]))
        where = where & (columns >= 0) & (columns < len(self.numbers))
        self._seen[kinds[where].astype(int), columns[where]] = True

    def report(self) -> Coverage:
        return {
            "covered": self._listed(self._seen),
            "not_covered": self._listed(~self._seen & self._possible),
            "impossible": self._listed(~self._possible),
        }

    def _listed(self, mask: Array) -> object:
        rows = {kind: row for kind, row in zip(self._kinds, mask, strict=True) if row.any()}
        if not self._has_numbers:
            return list(rows)
        return {kind: runs_of(row, int(self.numbers[0])) for kind, row in rows.items()}
