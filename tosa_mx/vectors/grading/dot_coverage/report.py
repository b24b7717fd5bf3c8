"""Gathers the bins of a dot product's coverage, and words them for the JSON report."""

from collections.abc import Iterable

import numpy as np

from tosa_mx.designs.accumulator import DotOperands, DotProduct
from tosa_mx.vectors.grading.coverage import Coverage
from tosa_mx.vectors.grading.dot_coverage.adder_bins import AdderBins
from tosa_mx.vectors.grading.dot_coverage.operand_bins import OperandBins
from tosa_mx.vectors.grading.dot_coverage.reach import Reach
from tosa_mx.vectors.grading.dot_coverage.sums import sums_of


def dot_coverage_of(product: DotProduct, cases: Iterable[DotOperands]) -> dict[str, Coverage]:
    """Return, for each family of bins, those that are covered, not covered and impossible."""
    reach = Reach(product)
    models = AdderBins(reach), OperandBins(reach)
    with np.errstate(all="ignore"):  # Infinities and NaNs take part in the arithmetic.
        for operands in cases:
            sums = sums_of(operands)
            for model in models:
                model.count(sums)
    return {name: bins.report() for model in models for name, bins in vars(model).items() if name[0] != "_"}
