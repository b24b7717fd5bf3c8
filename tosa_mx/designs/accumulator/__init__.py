"""How a dot-product unit sums: its choices, and the bits that follow from them."""

from tosa_mx.designs.accumulator.arguments import operands_from
from tosa_mx.designs.accumulator.compiled import unit_fields
from tosa_mx.designs.accumulator.consistency import conflict
from tosa_mx.designs.accumulator.operations import NO_FLOOR, FixedPoint
from tosa_mx.designs.accumulator.product import (
    LENGTH,
    ROW_BLOCKS,
    DotOperands,
    DotProduct,
    RowPairs,
    dot_products,
)
from tosa_mx.designs.accumulator.record import EXACT, JOINS, KEYS, WHOLE_ROW, Accumulator
from tosa_mx.designs.accumulator.results import all_results, defined_results, expected, pair_results
from tosa_mx.designs.accumulator.tables import ANY_SUM, Accumulators, checked
from tosa_mx.designs.accumulator.terms import leading_bit
from tosa_mx.designs.accumulator.types import number_type
from tosa_mx.designs.accumulator.wording import ROUNDING_WORDS, choice_words, type_words
