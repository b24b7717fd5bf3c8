"""The outcome of holding one result to its precision requirement."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.formats import NumberFormat
from tosa_mx.ir import Operation
from tosa_mx.numerics import Array, Tensor, is_real, real_values
from tosa_mx.precision.ulps import within

# An operation's results on some operands, with floats left in float64. The interpreter provides it.
Evaluate = Callable[[Operation, Sequence[Tensor]], Sequence[Tensor]]


class Inaccuracy(NamedTuple):
    """The elements of a result that may conform, but are not shown to be accurate."""

    elements: Array  # a mask of the elements that are not accurate
    right_bits: int  # in the worst of them
    # If both rounding and a fault could explain the errors, these words complete "the result ...".
    doubt: str | None = None


class Allowance(NamedTuple):
    """The range that each element of a result may lie in, and the elements that do not."""

    rule: str  # completes "the result must be"
    violations: Array  # a mask of the elements that break it
    reference: Array
    below: Array | float = 0  # how much smaller the magnitude may be than the reference's
    above: Array | float = 0
    inaccuracy: Inaccuracy | None = None  # None if every element is accurate

    def range_at(self, index: tuple[int, ...]) -> tuple[float, float]:
        """Return the lowest and the highest value that one element may have."""
        reference = self.reference[index].item()
        below, above = (
            np.broadcast_to(x, self.reference.shape)[index].item() for x in (self.below, self.above)
        )
        return (
            (reference - above, reference + below)
            if reference < 0
            else (reference - below, reference + above)
        )


def bounded(rule: str, actual: Array, reference: Array, bound: Array, format: NumberFormat) -> Allowance:
    """Apply `tosa_reference_check_fp_bnd`. A bound that is not finite allows anything but a lost NaN."""
    is_free = ~(np.isfinite(bound) | np.isnan(reference))
    return Allowance(
        rule, ~(within(actual, reference, bound, bound, format) | is_free), reference, bound, bound
    )


def exactly(expected: Tensor, actual: Tensor) -> Allowance:
    """Require equal values. For floats that is a bound of 0 ulp, which allows either zero, and flushing."""
    wanted, got = real_values(expected), real_values(actual)
    if not is_real(expected.format):
        return Allowance("exact", np.asarray(wanted != got), wanted)
    if expected.scales is not None:
        return Allowance("exact", (wanted != got) & ~(np.isnan(wanted) & np.isnan(got)), wanted)
    return bounded("exact", got, wanted, np.zeros(()), expected.format)
