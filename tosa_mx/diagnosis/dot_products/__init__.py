"""Measures what a dot-product unit does, and says it in the terms of an accumulator."""

from tosa_mx.diagnosis.dot_products.examination import examine
from tosa_mx.diagnosis.dot_products.sample import DotEvidence
from tosa_mx.diagnosis.dot_products.trials import (
    LONG,
    Side,
    Trial,
    aimed_trials,
    magnitudes,
    operands_of,
    row_count,
)
