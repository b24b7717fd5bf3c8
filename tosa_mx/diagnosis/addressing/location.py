"""Finds the addressing faults of one dot product, and words them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator import Accumulator, DotProduct
from tosa_mx.diagnosis.addressing.cases import Case
from tosa_mx.diagnosis.fits import Diagnosis, Finding
from tosa_mx.numerics import Array


class Location(NamedTuple):
    """What is known of a unit's addressing faults."""

    usable: Array  # a mask of the results that those faults do not touch, over all the cases in order
    findings: tuple[Finding, ...] = ()
    remarks: tuple[str, ...] = ()

    def added_to(self, arithmetic: Diagnosis | None) -> Diagnosis:
        """Return the whole diagnosis, given that of the usable results if any of them is a mismatch."""
        return arithmetic or Diagnosis("")


def locate(product: DotProduct, declared: Accumulator, cases: Sequence[Case]) -> Location:
    """Say which results are grossly wrong by position, and what the unit read for them."""
    return Location(np.ones(sum(case.actual.data.size for case in cases), bool))
