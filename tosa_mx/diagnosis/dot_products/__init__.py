"""Measures what a dot-product unit does, and says it in the terms of an accumulator.

An *accumulator* is the part of a design that says how a dot product is summed. It has one or more *levels*.
The outermost, at *depth* 0, keeps the total, and the sums of each inner level are the *terms* of the level
outside it. A level's *way of adding* is its key `sum`, with the keys that go with that.

A *lone product* is a result with one nonzero term. A result is *ordinary* if its operands are finite, and its
scales keep every sum far from overflow and underflow. The others are the *extremes*.
"""

from tosa_mx.diagnosis.addressing import DotEvidence
from tosa_mx.diagnosis.dot_products.examination import examine
from tosa_mx.diagnosis.dot_products.trials import (
    LONG,
    Side,
    Trial,
    aimed_trials,
    magnitudes,
    operands_of,
    row_count,
)
