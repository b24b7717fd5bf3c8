"""The table of an accumulator's keys. The defaults give the exact sum, rounded once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tosa_mx.designs.blocks import LANE_COUNT
from tosa_mx.designs.keys import Stage, among, other_than, row, table_of
from tosa_mx.designs.values import LANE_LIST, Reader, whole_between
from tosa_mx.formats import BF16, F16, F32, F64, FloatFormat
from tosa_mx.numerics import ROUNDINGS
from tosa_mx.support.errors import UsageError

NO_FLOOR = -300  # below every product
WHOLE_ROW = 0
_NAMED_TYPES = {format.name: format for format in (F32, BF16, F16, F64)}
_OTHER_TYPE = re.compile(r"e([4-9]|10)m([1-9]|[1-4][0-9])")
_MOST_BITS_IN_AN_EXACT_TOTAL = 38  # so that float64 holds the sum of the largest group

JOINS = {
    "sequence": ("fused", "rounded"),
    "blocks": ("fused", "rounded", "stepwise", "pairwise"),
    "aligned": ("fused", "apart", "rounded", "fused-uncut"),
}
_TYPE_BY_WIDTHS = Reader("e4m1 to e10m49", lambda x: x if _OTHER_TYPE.fullmatch(str(x)) else None)

# These are conditions under which several keys have an effect.
_INEXACT, _ALIGNED = {"sum": other_than("exact")}, {"sum": among("aligned")}
_GROUP_IS_ROUNDED = {"sum": among("blocks", "aligned"), "join": among("rounded", "stepwise", "pairwise")}
_SCALE_SUM_IS_LIMITED = {"scale_sum": among("wraps", "clamps")}


@dataclass(frozen=True)
class Accumulator:
    """Products are taken in order, a group at a time. Each group joins a total, which is then rounded."""

    # fmt: off
    sum: str = row(
        Stage.SUMMING, "How products are added. `sequence` adds one at a time, and `blocks` a group at a "
        "time. `aligned` also aligns a group's terms to the largest and cuts them short. `any` "
        "allows every result within TOSA's bound.",
        "exact", *JOINS, may_be_any=True, is_main=True, wording={
            "exact": "adds exactly, and rounds once", "sequence": "adds the products in sequence",
            "blocks": "adds the products by groups", "aligned": "aligns terms to the largest"})
    bits: int = row(
        Stage.SUMMING, "The bits that are kept below the exponent that terms are aligned to. If your window "
        "of N bits counts the leading one, write N - 1.",
        25, whole_between(1, 250), needs=_ALIGNED, is_main=True,
        wording={...: "keeps {} bits below the exponent that it aligns to"})
    cut: str = row(
        Stage.SUMMING, "How an aligned term loses its other bits. A two's complement shift is `downward`.",
        "toward-zero", *ROUNDINGS, needs=_ALIGNED, is_main=True, wording={...: "cuts aligned terms {}"})
    align_to: str = row(
        Stage.SUMMING, "What counts as a product's exponent: the sum of its factors' exponents (`exponents` "
        "and its two variants), its leading bit, or the exponent of the scales.",
        "exponents", "leading-bit", "normalised-exponents", "exponents-of-zeros-too", "scales",
        needs=_ALIGNED, is_main=True, wording={
            "exponents": "takes a product's exponent as the sum of its factors'",
            "leading-bit": "takes a term's exponent from its leading bit",
            "normalised-exponents": "takes a product's exponent as the sum of its factors', once normalised",
            "exponents-of-zeros-too": "lets the exponents of zero products count in the alignment",
            "scales": "takes a product's exponent from the scales alone"})
    lowest_alignment: int = row(
        Stage.SUM_DETAILS, "Terms are never aligned to an exponent below this.",
        NO_FLOOR, whole_between(NO_FLOOR, 0), needs=_ALIGNED,
        wording={NO_FLOOR: "aligns to any exponent, however low", ...: "aligns to no exponent below {}"})
    presum: int = row(
        Stage.SUM_DETAILS, "How many products are added exactly to make each aligned term.",
        1, whole_between(1, LANE_COUNT), needs=_ALIGNED,
        wording={1: "aligns each product by itself",
                 ...: "adds {} products exactly to make each aligned term"})
    group: int = row(
        Stage.SUMMING, "How many products are added in one step. 0 means the whole row.",
        LANE_COUNT, whole_between(0, 4096), needs={"sum": among("blocks", "aligned")}, is_main=True,
        wording={WHOLE_ROW: "takes the whole row as one group", ...: "takes groups of {}"})
    join: str = row(
        Stage.SUMMING, "How a group joins the total. `fused` adds both in one step, and `rounded` rounds the "
        "group's sum first. For `blocks`, `stepwise` and `pairwise` round at each step of a chain or a tree. "
        "For `aligned`, `apart` leaves the total out of the alignment, and `fused-uncut` aligns to it "
        "without cutting it.",
        *JOINS["aligned"], *JOINS["blocks"], needs=_INEXACT, is_main=True, wording={
            "fused": "adds new terms and the total in one step",
            "apart": "aligns a group apart from the total",
            "rounded": "rounds what it adds to the total first",
            "fused-uncut": "aligns to the total too, but does not cut it",
            "stepwise": "sums a group in sequence, rounding at each step",
            "pairwise": "sums a group in a tree of pairs, rounding at each step"})
    group_rounding: str = row(
        Stage.SUM_DETAILS, "How a group's own sum is rounded.",
        "same", *ROUNDINGS, needs=_GROUP_IS_ROUNDED, wording={...: "rounds a group's own sum {}"})
    scaling: str = row(
        Stage.SUM_DETAILS, "What the scales multiply.", "products", "group-sums", needs=_GROUP_IS_ROUNDED,
        wording={"products": "scales each product", "group-sums": "rounds a group's sum before it scales it"})
    type: str = row(
        Stage.SUMMING, "The type of the total. Only an aligned sum can have an `exact` total.",
        "result", *_NAMED_TYPES, "exact", _TYPE_BY_WIDTHS, needs=_INEXACT, is_main=True, wording={
            "exact": "keeps its total exactly", "result": "keeps its total in the result's type",
            ...: "keeps its total in {}"})
    rounding: str = row(
        Stage.SUMMING, "How sums are rounded.", *ROUNDINGS, is_main=True, wording={...: "rounds sums {}"})
    result_rounding: str = row(
        Stage.SUM_DETAILS, "How a total of another type is rounded to the result.", "same", *ROUNDINGS,
        needs=_INEXACT | {"type": other_than("result", "exact")},
        wording={...: "rounds the total to the result {}"})

    operands: str = row(
        Stage.SUM_DETAILS, "Whether element * scale is rounded to the total's type, as it is in the "
        "specification's pseudocode.", "exact", "rounded", wording={
            "exact": "multiplies exact operands",
            "rounded": "rounds each element times its scale to the total's type"})
    overflow: str = row(
        Stage.SUM_EDGES, "What a sum that is too large becomes. `infinity` holds under any rounding, and "
        "`saturates` also makes an infinity finite.", "ieee", "infinity", "largest", "saturates", wording={
            "ieee": "overflows as IEEE 754 says for its rounding",
            "infinity": "overflows to infinity whatever the rounding",
            "largest": "stops at the largest finite sum",
            "saturates": "gives the largest finite result for overflow and for infinity"})
    zero: str = row(
        Stage.SUM_EDGES, "When a result is -0. With `of-underflow`, it is only if a negative sum underflows. "
        "With `positive` no result is, and with `positive-total` no total is. `ieee` follows IEEE 754 from a "
        "total of +0, and `of-products` follows it from the first product.",
        "of-underflow", "positive", "positive-total", "ieee", "of-products", wording={
            "of-underflow": "gives -0 only where a negative sum underflows",
            "positive": "never gives -0", "positive-total": "never has a total of -0",
            "ieee": "signs zeros as IEEE 754 does, from a total of +0",
            "of-products": "signs zeros as IEEE 754 does, from the first product"})
    subnormal_elements: str = row(
        Stage.TERMS, "Whether subnormal elements are flushed to zero.",
        "kept", "flushed", "flushed-in-a", "flushed-in-b", wording={
            "kept": "keeps subnormal elements", "flushed": "flushes subnormal elements to zero",
            "flushed-in-a": "flushes the subnormal elements of arg0 to zero",
            "flushed-in-b": "flushes the subnormal elements of arg1 to zero"})
    subnormal_products: str = row(
        Stage.SUM_EDGES, "Whether scaled products below the total's normal range are flushed to zero.",
        "kept", "flushed",
        wording={"kept": "keeps subnormal products", "flushed": "flushes subnormal products to zero"})
    subnormal_sums: str = row(
        Stage.SUM_EDGES, "Whether subnormal totals and results are flushed to zero.",
        "kept", "result-flushed", "flushed", wording={
            "kept": "keeps subnormal results", "result-flushed": "flushes subnormal results to zero",
            "flushed": "flushes subnormal results and partial sums to zero"})
    flush: str = row(
        Stage.SUM_EDGES, "When a sum is found to be subnormal.", "after-rounding", "before-rounding",
        needs={"subnormal_sums": other_than("kept")}, wording={...: "tests for a subnormal sum {}"})

    scale_sum: str = row(
        Stage.TERMS, "How the exponents of two scales are added. `f32` multiplies the scales in that type.",
        "exact", "wraps", "clamps", "f32", wording={
            "exact": "the scale sum is exact", "wraps": "the scale sum wraps",
            "clamps": "the scale sum is clamped", "f32": "multiplies the scales in f32"})
    lowest_scale_sum: int = row(
        Stage.TERMS, "The scale sum wraps or clamps below this.", -127, whole_between(-512, 0),
        needs=_SCALE_SUM_IS_LIMITED, is_main=True, wording={...: "the lowest scale sum that it holds is {}"})
    highest_scale_sum: int = row(
        Stage.TERMS, "The scale sum wraps or clamps above this.", 128, whole_between(0, 512),
        needs=_SCALE_SUM_IS_LIMITED, is_main=True, wording={...: "the highest scale sum that it holds is {}"})
    scale_offset: int = row(
        Stage.TERMS, "This is added to the scale sum after it wraps or clamps.", 0, whole_between(-127, 127),
        wording={0: "adds no offset to the scale sum", ...: "scales every product by 2^{}"})
    lowest_scale: str = row(
        Stage.TERMS, "What scale byte 0 is read as.",
        "2^-127", "zero", "2^-126", wording={...: "reads scale byte 0 as {}"})
    nan_scale: str = row(
        Stage.TERMS, "What scale byte 255 is read as.",
        "nan", "number", "zero", "one", "largest", "infinity", wording={...: "reads a NaN scale as {}"})
    nan_element: str = row(
        Stage.TERMS, "What a NaN element is read as.",
        "nan", "number", "zero", "largest", "infinity", wording={...: "reads a NaN element as {}"})
    infinite_element: str = row(
        Stage.TERMS, "What an infinite element is read as.",
        "infinity", "number", "zero", "largest", "nan", wording={...: "reads an infinite element as {}"})
    nan_product: str = row(
        Stage.TERMS, "What a product that is NaN counts as.",
        "nan", "zero", wording={...: "counts a NaN product as {}"})
    nan_result: str = row(
        Stage.SUM_EDGES, "What a sum that is NaN comes out as.",
        "nan", "zero", "infinity", wording={...: "gives {} where the sum is NaN"})
    lanes_left_out: tuple[int, ...] = row(
        Stage.TERMS, "The lanes whose products are dropped.", (), LANE_LIST, wording={...: "leaves out {}"})
    # fmt: on

    @property
    def rounds_once(self) -> bool:
        return "exact" in (self.sum, self.type)

    @property
    def last_rounding(self) -> str:
        """How the total becomes the result."""
        return self.rounding if self.result_rounding == "same" else self.result_rounding

    def total_format(self, result: FloatFormat) -> FloatFormat:
        """Return the total's format, which for an exact total is the result's."""
        if self.type == "result" or self.rounds_once:
            return result
        if match := _OTHER_TYPE.fullmatch(self.type):
            exponent, fraction = map(int, match.groups())
            return FloatFormat(self.type, 1 + exponent + fraction, "float64", None, exponent, fraction, True)
        return _NAMED_TYPES[self.type]

    def idled_by(self, key: str) -> str | None:
        """Return the name of another key whose value leaves this one without effect, if there is one."""
        return KEYS[key].idled_by(self)

    def conflict(self) -> str | None:
        """Return why the choices do not make a unit, if so. Keys without effect must have their defaults."""
        if self.sum != "exact" and self.join not in JOINS[self.sum]:
            return f'with sum "{self.sum}", join must be one of {", ".join(JOINS[self.sum])}'
        if self.scaling == "group-sums" and (
            self.sum != "blocks" or not self.group or LANE_COUNT % self.group
        ):
            return f'scaling "group-sums" needs sum "blocks", and a group that divides {LANE_COUNT}'
        if LANE_COUNT % self.presum or self.group % self.presum:
            return f"presum must divide both the group and a block of {LANE_COUNT}"
        if self.operands == "rounded":
            for key in ("scaling", "scale_sum", "scale_offset", "nan_product"):
                if getattr(self, key) != getattr(EXACT, key):
                    return f'operands "rounded" cannot go with a choice of {key}'
        if self.type == "f64" and (self.rounding != "ties-even" or self.group_rounding != "same"):
            return "a total in f64 is rounded to nearest even; result_rounding says how it becomes the result"
        if self.type == "exact" and (self.sum != "aligned" or self.join not in ("fused", "apart")):
            return 'type "exact" needs sum "aligned", and join "fused" or "apart"'
        if self.type == "exact" and self.join == "fused" and self.bits > _MOST_BITS_IN_AN_EXACT_TOTAL:
            return f'with type "exact" and join "fused", bits is at most {_MOST_BITS_IN_AN_EXACT_TOTAL}'
        return None

    def changed(self, choices: Mapping[str, object]) -> "Accumulator":
        """Return a copy with choices that a user gave, after checking that they make a unit."""
        result = replace(self, **{key: KEYS[key].read(value) for key, value in choices.items()})
        for key in choices:
            if (other := result.idled_by(key)) and getattr(result, key) != getattr(EXACT, key):
                raise UsageError(
                    f'the accumulator\'s {key} has no effect while {other} is "{getattr(result, other)}"'
                )
        if conflict := result.tidied().conflict():
            raise UsageError(f"in the accumulator, {conflict}")
        return result.tidied()

    def choices(self) -> dict[str, Any]:
        """Return the choices that have an effect."""
        return {key: getattr(self, key) for key in KEYS if not self.idled_by(key)}

    def departures(self) -> dict[str, Any]:
        """Return the choices that differ from the exact sum, as TOML and JSON hold them."""
        changed = {key: value for key, value in self.choices().items() if value != getattr(EXACT, key)}
        return {key: list(value) if isinstance(value, tuple) else value for key, value in changed.items()}

    def tidied(self) -> "Accumulator":
        """Return the same unit, with the default for each key that has no effect."""
        return Accumulator(**self.choices())


EXACT = Accumulator()
KEYS = table_of(Accumulator)
