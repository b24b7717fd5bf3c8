"""The choices that a converter makes in one conversion. The defaults are TOSA's.

A field here is also a key of the design file, a keyword of `Design`, and a parameter that diagnosis fits.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from tosa_mx.designs.conversions import CastKind
from tosa_mx.designs.converter.narrowings import NARROWINGS
from tosa_mx.designs.converter.values import (
    BRACKET,
    BYTE_MEANINGS,
    LANE_LIST,
    Reader,
    number_between,
    whole_between,
)
from tosa_mx.numerics import NAN_SCALE, ROUNDINGS, SCALE_RULES

ANY = "any"
ENCODE, DECODE, PLAIN, NVVM = CastKind.ENCODE, CastKind.DECODE, CastKind.PLAIN, CastKind.NVVM
BLOCKS = ENCODE | DECODE
CASTS = BLOCKS | PLAIN | NVVM

Changes = Mapping[str, Any]  # some choices, by key


class Choice(NamedTuple):
    """What a key means, and what it may be set to."""

    kinds: CastKind
    meaning: str
    words: tuple[str | bool, ...]
    reader: Reader | None  # of the values that are not words
    may_be_any: bool


def _one_of(kinds: CastKind, meaning: str, *words: str | bool, otherwise: Reader | None = None) -> Any:
    return field(default=words[0], metadata={"choice": Choice(kinds, meaning, words, otherwise, True)})


def _given(kinds: CastKind, meaning: str, default: object, reader: Reader, may_be_any: bool = False) -> Any:
    words = (default,) if isinstance(default, str) else ()
    return field(default=default, metadata={"choice": Choice(kinds, meaning, words, reader, may_be_any)})


_BYTE, _OFFSET = whole_between(0, NAN_SCALE), whole_between(-NAN_SCALE, NAN_SCALE)
_WORKING_TYPES = "exact", "f32", "input"


@dataclass(frozen=True)
class Choices:
    # From a block's maximum to its scale.
    scale_rule: str | float = _one_of(
        ENCODE,
        "Where the scale steps up: by a rule, or where the maximum's significand reaches a number",
        *SCALE_RULES,
        otherwise=number_between(1, 2),
    )
    scale_rule_bracket: tuple[float, ...] = _given(
        ENCODE, "The range in which the suite looks for a scale_rule that is a number", (), BRACKET
    )
    on_threshold: str = _one_of(
        ENCODE, "What a maximum exactly on the threshold does to the scale", "rule", "stays", "steps"
    )
    threshold_type: str = _one_of(ENCODE, "The type that the threshold is rounded to", "exact", "input")
    ratio_type: str = _one_of(ENCODE, "The type that maximum / threshold is rounded to", *_WORKING_TYPES)
    ratio_underflow: str = _one_of(
        ENCODE, "The scale of a block for which that ratio rounds to zero", "lowest", "zero-block"
    )
    log2_type: str = _one_of(ENCODE, "The type that the scale's log2 is rounded to", *_WORKING_TYPES)
    log2_of: str = _one_of(ENCODE, "What a rounded log2 is taken of", "maximum", "ratio", "both")
    scale_offset: int = _given(ENCODE, "Steps added to the scale before it is clamped and used", 0, _OFFSET)

    # The scale's clamps and special cases.
    lowest_scale: int = _given(ENCODE, "The lowest scale byte", 0, _BYTE, may_be_any=True)
    highest_scale: int = _given(ENCODE, "The highest scale byte", NAN_SCALE - 1, _BYTE, may_be_any=True)
    below_lowest: str = _one_of(ENCODE, "A scale below the lowest", "clamped", "wraps", "nan", "zero")
    above_highest: str | int = _one_of(
        ENCODE,
        "A scale above the highest, or the byte of one that overflows to Inf",
        "clamped",
        "wraps",
        "nan",
        otherwise=_BYTE,
    )
    clamped_elements: str = _one_of(
        ENCODE,
        "The scale that elements are divided by, past a clamp",
        "stored",
        "unclamped",
        "unclamped-below",
        "zeroed",
    )
    zero_block_scale: str | int = _given(ENCODE, "The byte of a zero block", "lowest", _BYTE, may_be_any=True)
    nan_scale: int = _given(ENCODE, "The byte of a block with NaN", NAN_SCALE, _BYTE, may_be_any=True)
    infinity_scale: str | int = _given(ENCODE, "The byte of a block with Inf", "rule", _BYTE, may_be_any=True)
    special_elements: str = _one_of(
        ENCODE,
        "The code of a NaN or Inf under a finite scale",
        *("converted", "zero", "nan-zero", "nan-signed-zero"),
    )
    beside_specials: str = _one_of(ENCODE, "The other elements of such a block", "converted", "zero")

    # Finding the maximum.
    maximum: str = _one_of(
        ENCODE,
        "How the maximum is found",
        *("magnitude", "signed", "signed-then-magnitude", "first-by-exponent", "last-by-exponent"),
    )
    maximum_through: str = _one_of(ENCODE, "A type that the maximum is narrowed to", *NARROWINGS)
    maximum_without: tuple[int, ...] = _given(ENCODE, "Lanes left out of the maximum", (), LANE_LIST)
    specials_found: str = _one_of(
        ENCODE,
        "How the scale learns of a NaN or Inf",
        *("apart", "by-maximum", "nan-never", "nan-if-all", "nan-in-lane-0", "infinity-never", "never"),
    )

    # Storing and reading the scale.
    bias_error: int = _given(BLOCKS, "Steps added to the byte as it is stored, or as it is read", 0, _OFFSET)
    bias_error_wraps: bool = _one_of(ENCODE, "Whether that sum wraps, or else is clamped", False, True)
    scale_meanings: tuple[tuple[int, float], ...] = _given(
        BLOCKS, "Scale bytes that are taken for another number", (), BYTE_MEANINGS
    )
    scale_type: str = _one_of(DECODE, "The type that the scale is converted to first", "exact", "result")
    scale_applied: str = _one_of(
        DECODE,
        "Whether the scale multiplies, or is added to an 8-bit exponent field",
        *("multiplied", "wraps", "wraps-zeros-too", "carries", "carries-zeros-too"),
    )
    scale_from: str = _one_of(
        BLOCKS,
        "Which blocks a block's scale comes from",
        *("own", "previous", "previous-or-own", "previous-or-zero", "row-so-far", "tensor-so-far"),
        *("row", "first-of-row", "first-row", "transposed"),
    )

    # Reading elements.
    subnormal_inputs: str = _one_of(
        CASTS, "How a subnormal input is read", "kept", "flushed", "flushed-to-positive", "leading-one"
    )
    nan: str = _one_of(CASTS, "What a NaN is taken for", "nan", "zero", "infinity", "largest", "number")
    infinity: str = _one_of(CASTS, "What Inf is taken for", "infinity", "zero", "largest", "number", "nan")
    inputs_through: str = _one_of(BLOCKS, "A type that elements are narrowed to before scaling", *NARROWINGS)
    results_through: str = _one_of(CASTS, "A type that results are narrowed to before rounding", *NARROWINGS)

    # Rounding.
    rounding: str = _one_of(CASTS, "The rounding mode", *ROUNDINGS)
    sticky_bits: str | int = _given(
        CASTS, "How many bits below the last place the rounding sees", "all", whole_between(1, 64)
    )
    tie_window: float = _given(CASTS, "What is this near a tie counts as one", 0.0, number_between(0, 1))
    tie_window_bracket: tuple[float, ...] = _given(
        ENCODE, "The range in which the suite looks for the tie_window", (), BRACKET
    )
    half_added_in: str = _one_of(CASTS, "The type in which a half is added to round", *_WORKING_TYPES)

    # The ends of the result's range.
    subnormal_results: str = _one_of(
        CASTS, "Whether subnormal results are flushed", "kept", "flushed", "flushed-before-rounding"
    )
    negative_zero: str = _one_of(
        CASTS,
        "Whether a zero result keeps its sign",
        *("kept", "lost", "lost-on-underflow", "lost-on-zero", "set-on-zero"),
    )
    overflow: str = _one_of(
        CASTS,
        "A result beyond the largest",
        *("tosa", "saturates", "saturates-infinity-too", "unsaturated", "early"),
    )
    largest_element: str | float = _given(
        ENCODE, "The magnitude at which elements saturate", "format", number_between(0, 2**16)
    )
    finite_products: bool = _one_of(
        ENCODE, "Whether elements saturate where element * scale would overflow f32", False, True
    )

    # Integers, and the order of lanes.
    integer_range: str = _one_of(
        BLOCKS | PLAIN, "Whether the most negative code is used, as -2 in mxint8", "full", "symmetric"
    )
    mxint8: str = _one_of(BLOCKS, "How mxint8 is encoded", "twos-complement", "sign-magnitude")
    signedness: str = _one_of(PLAIN, "How an integer input is extended", "declared", "inverted")
    true_is: str = _one_of(PLAIN, "The integer that true becomes", "one", "all-ones")
    truth: str = _one_of(PLAIN, "What becomes true", "nonzero", "low-bit", "positive")
    relu: str = _one_of(NVVM, "Whether relu is applied when asked for", "applied", "ignored")
    lane_order: str = _one_of(
        BLOCKS | NVVM,
        "The order of a block's results",
        *("in-order", "pairs-swapped", "reversed", "interleaved", "deinterleaved"),
    )

    # The keys that are "any". Their fields hold TOSA's choice, which is the one that `convert` makes.
    open: frozenset[str] = frozenset()

    @staticmethod
    def of(values: Changes) -> "Choices":
        stated = {key: value for key, value in values.items() if value != ANY}
        return Choices(**stated, open=frozenset(values.keys() - stated.keys()))

    def changed(self, changes: Changes) -> "Choices":
        """As `dataclasses.replace`, which is too slow for a search that does this thousands of times."""
        result = object.__new__(Choices)
        vars(result).update(vars(self), **changes)
        return result

    def stated(self, key: str) -> Any:
        """As a design file has it."""
        return ANY if key in self.open else getattr(self, key)

    def departures(self, base: "Choices") -> dict[str, Any]:
        return {key: self.stated(key) for key in CHOICES if self.stated(key) != base.stated(key)}


CHOICES: dict[str, Choice] = {each.name: each.metadata["choice"] for each in fields(Choices) if each.metadata}
TOSA = Choices()
