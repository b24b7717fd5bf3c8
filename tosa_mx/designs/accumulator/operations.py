"""The few operations of which every dot-product unit is composed. `summing` defines what each one does.

A pipeline starts with the products of one row, as a list of terms. Each operation turns a list of terms into
another, and the last `Add` leaves a single one.
"""

import math
from typing import Literal, NamedTuple

from tosa_mx.formats import FloatFormat

NO_FLOOR = -300  # This exponent is below that of every product.
ALL_TERMS = 0
NAN_RESULTS = {"nan": math.nan, "zero": 0.0, "infinity": math.inf}


class FixedPoint(NamedTuple):
    """A two's complement type. Its integer bits include the sign."""

    integer_bits: int
    fraction_bits: int


class Round(NamedTuple):
    """Round each term to a type."""

    format: FloatFormat | FixedPoint
    mode: str = "ties-even"
    # The values are those of `round_to`; "saturates", which makes an infinity finite too; and "wraps".
    overflow: str = "ieee"
    flush: str = "never"


class Flush(NamedTuple):
    """Replace each term that is below the normal numbers of a type by a zero."""

    format: FloatFormat


class Scale(NamedTuple):
    """Multiply each term, exactly, by one or both scales of the block that it comes from."""

    side: Literal["a", "b", "both"]
    terms_per_block: int


class Alignment(NamedTuple):
    """Before some terms are added, each is cut to `bits` bits below the largest exponent among them."""

    bits: int
    cut: str
    by_leading_bit: bool  # If false, a term has the exponent that it carries from the earlier operations.
    lowest: int  # Terms are never aligned to a lower exponent.
    total_bits: int | None  # The running total is cut to this many bits instead, or not at all if None.
    total_lowest: int  # A nonzero total counts as having at least this exponent.
    total_reach: int | None = None  # A total that is further than this below the largest exponent is dropped.


class Add(NamedTuple):
    """Replace each span of neighbouring terms by its sum, or by several interleaved sums.

    A span that runs past the last term is filled with zeros. In a chain, a running total takes `step` terms
    at a time: they are aligned, added exactly, and rounded. A tree adds and rounds pairs of terms.
    """

    span: int = ALL_TERMS
    interleave: int = 1  # A span has this many sums, which take its terms in turn.
    is_reversed: bool = False
    shape: Literal["chain", "tree-of-neighbours", "tree-of-halves"] = "chain"
    step: int = ALL_TERMS
    alignment: Alignment | None = None
    roundings: tuple[Round, ...] = ()  # These are applied in turn to each sum. Without any, it stays exact.
    # A sum that is exactly zero is -0 "never", or "if-all" or "if-any" of its terms have a negative sign.
    negative_zero: Literal["never", "if-all", "if-any"] = "never"
    # A chain starts from +0, from the zero that changes no term, or from the addend if there is one.
    start: Literal["positive-zero", "nothing"] = "nothing"
    takes_addend: bool = False


class PositiveZero(NamedTuple):
    """Replace -0 by +0."""


Operation = Round | Flush | Scale | Add | PositiveZero
