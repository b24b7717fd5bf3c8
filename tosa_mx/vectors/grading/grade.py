"""The results of one case, and the verdict on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tosa_mx.designs.accumulator import DotOperands, DotProduct
from tosa_mx.diagnosis.casts import Diagnosis, Evidence, Failure
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.numerics import Tensor
from tosa_mx.vectors.suite import ManifestEntry

Requirement = Literal["exact", "spec"]


class Results(NamedTuple):
    operands: Sequence[Tensor]
    expected: Tensor  # from the design, or from the user's reference if there is one
    actual: Tensor

    def of_cast(self) -> Evidence:
        """Return the results as the diagnosis of a cast takes them."""
        return Evidence(self.operands[0], self.expected, self.actual)

    def of_dot_product(self, product: DotProduct) -> DotEvidence:
        """Return the results as the diagnosis of a dot product takes them, without any spare lanes."""
        return DotEvidence(DotOperands(*self.operands).cut(product.length), self.expected, self.actual)


class NoResultError(Exception):
    """A case has no result that can be judged, and so it fails."""


@dataclass(frozen=True)
class Grade:
    """How a unit did on one case."""

    entry: ManifestEntry
    exact: bool
    conforms: bool
    reason: str | None = None  # why it is not exact
    failure: Failure | None = None
    diagnosis: Diagnosis | None = None
    sum_is_open: bool = False  # The case counts as exact because the design allows any way of summing.
    is_undecided: bool = False  # A result is far off, but under an open sum rounding could be the cause.

    def passes(self, require: Requirement) -> bool:
        return self.exact if require == "exact" else self.conforms
