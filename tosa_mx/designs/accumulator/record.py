"""The table of an accumulator's keys. The defaults give the exact sum, rounded once.

An `Accumulator` describes one level of a unit: how some terms are added. Those terms are products, or else
the sums of an inner level, which is another `Accumulator`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tosa_mx.designs.accumulator.operations import ALL_TERMS, NO_FLOOR
from tosa_mx.designs.accumulator.types import FLOAT_BY_WIDTHS, TYPE_BY_WIDTHS
from tosa_mx.designs.blocks import LANE_COUNT
from tosa_mx.designs.keys import Stage, among, other_than, row, table_of
from tosa_mx.designs.values import LANE_LIST, Reader, whole_between
from tosa_mx.numerics import ROUNDINGS
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_ACCUMULATOR_LEVELS

WHOLE_ROW = ALL_TERMS
JOINS = {
    "sequence": ("fused", "rounded"),
    "blocks": ("fused", "rounded", "stepwise", "pairwise", "halves"),
    "aligned": ("fused", "apart", "rounded", "fused-uncut"),
}
_ROUNDING_JOINS = "rounded", "stepwise", "pairwise", "halves"

# These are conditions under which several keys have an effect.
_INEXACT, _ALIGNED = {"sum": other_than("exact")}, {"sum": among("aligned")}
_GROUP_IS_ROUNDED = {"sum": among("blocks", "aligned"), "join": among(*_ROUNDING_JOINS)}
_TOTAL_IS_ALIGNED = _ALIGNED | {"join": among("fused")}
_OPERANDS_HAVE_A_TYPE = {"operands": other_than("exact", "rounded")}
_SCALE_SUM_IS_LIMITED = {"scale_sum": among("wraps", "clamps")}

# The keys of these stages describe the whole unit, so only the outermost table has them.
_OUTERMOST_STAGES = Stage.TERMS, Stage.OPERANDS, Stage.RESULT


def _read_inner_level(given: Any) -> "Accumulator | None":
    if isinstance(given, Accumulator):
        return given
    if not isinstance(given, Mapping):
        return None
    deepest: object = given
    depth = 1
    while isinstance(deepest, Mapping):
        deepest, depth = deepest.get("terms"), depth + 1
        if depth > MAX_ACCUMULATOR_LEVELS:
            raise UsageError(f"an accumulator may have at most {MAX_ACCUMULATOR_LEVELS} levels")
    if unknown := [key for key in given if key not in KEYS]:
        raise UsageError(
            f"unknown key {quoted(str(unknown[0]))} in a table of terms; its keys are {_inner_keys()}"
        )
    if "length" not in given:
        raise UsageError('a table of terms needs a length: the products in each span, such as 32, or "row"')
    return Accumulator(is_inner=True).changed(given)


_INNER_LEVEL = Reader(
    "a table", _read_inner_level, lambda level: {"length": level.length} | level.departures()
)


@dataclass(frozen=True)
class Accumulator:
    """Terms are taken in order, a group at a time. Each group joins a total, which is then rounded."""

    is_inner: bool = False  # whether this level's sums are the terms of another

    # fmt: off
    sum: str = row(
        Stage.SUMMING, "How terms are added. `sequence` adds one at a time, and `blocks` a group at a "
        "time. `aligned` also aligns a group's terms to the largest and cuts them short. `any` "
        "allows every way of summing that stays within TOSA's bound.",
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
        Stage.SUMMING, "How many terms are added in one step. 0 means all of them.",
        LANE_COUNT, whole_between(0, 4096), needs={"sum": among("blocks", "aligned")}, is_main=True,
        wording={WHOLE_ROW: "takes the whole row as one group", ...: "takes groups of {}"})
    join: str = row(
        Stage.SUMMING, "How a group joins the total. `fused` adds both in one step, and `rounded` rounds the "
        "group's sum first. For `blocks`, `stepwise` rounds at each step of a chain, `pairwise` at each step "
        "of a tree of neighbours, and `halves` of a tree that adds the second half to the first. For "
        "`aligned`, `apart` leaves the total out of the alignment, and `fused-uncut` aligns to it without "
        "cutting it.",
        *JOINS["aligned"], *JOINS["blocks"], needs=_INEXACT, is_main=True, wording={
            "fused": "adds new terms and the total in one step",
            "apart": "aligns a group apart from the total",
            "rounded": "rounds what it adds to the total first",
            "fused-uncut": "aligns to the total too, but does not cut it",
            "stepwise": "sums a group in sequence, rounding at each step",
            "pairwise": "sums a group in a tree of pairs, rounding at each step",
            "halves": "sums a group by adding its halves, rounding at each step"})
    order: str = row(
        Stage.SUM_DETAILS, "The order in which the terms are taken.", "in-order", "reversed",
        needs=_INEXACT,
        wording={"in-order": "takes its terms in order", "reversed": "takes its terms in reverse"})
    total_bits: str | int = row(
        Stage.SUM_DETAILS, "The bits that the total keeps when it is aligned, if that is not `bits`.",
        "same", whole_between(1, 250), needs=_TOTAL_IS_ALIGNED,
        wording={"same": "cuts the total as it cuts the terms", ...: "cuts the total to {} bits"})
    total_reach: str | int = row(
        Stage.SUM_DETAILS, "A total whose exponent is more than this below the largest is dropped.",
        "unlimited", whole_between(1, 250), needs=_TOTAL_IS_ALIGNED,
        wording={"unlimited": "never drops the total", ...: "drops a total that is over {} binades below"})
    sum_through: str = row(
        Stage.SUM_DETAILS, "A type to which each aligned sum is cut, as `cut` says, before it is rounded.",
        "exact", FLOAT_BY_WIDTHS, needs=_TOTAL_IS_ALIGNED | {"type": other_than("exact")},
        wording={"exact": "rounds each aligned sum directly", ...: "cuts each sum to {} before rounding it"})
    group_rounding: str = row(
        Stage.SUM_DETAILS, "How a group's own sum is rounded.",
        "same", *ROUNDINGS, needs=_GROUP_IS_ROUNDED, wording={...: "rounds a group's own sum {}"})
    scaling: str = row(
        Stage.SUM_DETAILS, "What the scales multiply.", "products", "group-sums", needs=_GROUP_IS_ROUNDED,
        wording={"products": "scales each product", "group-sums": "rounds a group's sum before it scales it"})
    type: str = row(
        Stage.SUMMING, "The type of the total. `e8m13` has 8 exponent and 13 fraction bits. `q24.16` is "
        "two's complement, with 24 integer bits, the sign included, and 16 fraction bits. An aligned sum can "
        "stay `exact`. An inner level's exact sum is rounded only if it names a type.",
        "result", "f32", "bf16", "f16", "f64", "exact", TYPE_BY_WIDTHS, needs=_INEXACT, is_main=True,
        wording={
            "exact": "keeps its total exactly", "result": "keeps its total in the result's type",
            ...: "keeps its total in {}"})
    rounding: str = row(
        Stage.SUMMING, "How sums are rounded.", *ROUNDINGS, is_main=True, wording={...: "rounds sums {}"})
    result_rounding: str = row(
        Stage.RESULT, "How a total of another type is rounded to the result.", "same", *ROUNDINGS,
        needs=_INEXACT | {"type": other_than("result", "exact")},
        wording={...: "rounds the total to the result {}"})

    addend: str = row(
        Stage.RESULT, "Whether the total starts from the addend, or adds it in one more step at the end.",
        "first", "last", needs=_INEXACT,
        wording={"first": "starts its total from the addend", "last": "adds the addend last"})

    terms: "str | Accumulator" = row(  # noqa: RUF009
        Stage.LEVELS, "A table, `[accumulator.terms]`, that makes each term a sum of its own. It has the "
        "keys of any sum, and may have `terms` in turn.", "products", _INNER_LEVEL, is_main=True,
        wording={"products": "adds the products themselves", ...: "adds the sums of an inner level"})
    length: str | int = row(
        Stage.INNER, "How many neighbouring products make up each of these sums.",
        "row", whole_between(1, 4096), is_main=True,
        wording={"row": "spans the whole row", ...: "spans {} products"})
    interleave: int = row(
        Stage.INNER, "Each `length` products give this many sums, which take their terms in turn. With 2, "
        "the even and the odd terms are summed apart.", 1, whole_between(1, 256),
        wording={1: "sums neighbouring terms", ...: "deals its terms to {} sums in turn"})
    apply_scales: str = row(
        Stage.INNER, "Whether these sums are of unscaled products, and are multiplied by the scales "
        "afterwards. The last two values round to f32 after the first scale.",
        "no", "both", "a-then-b", "b-then-a", is_main=True, wording={
            "no": "leaves the scales to another stage", "both": "multiplies each sum by both scales",
            "a-then-b": "multiplies each sum by the scale of arg0 in f32, and then by that of arg1",
            "b-then-a": "multiplies each sum by the scale of arg1 in f32, and then by that of arg0"})

    operands: str = row(
        Stage.OPERANDS, "The type that the multipliers are fed. Each element is rounded to it, after it is "
        "scaled unless the scales are applied later, and then has that type's exponent. `rounded` means the "
        "total's type and rounding, as in the specification's pseudocode.",
        "exact", "rounded", "f32", "tf32", "bf16", "f16", "f8E4M3FN", "f8E5M2", FLOAT_BY_WIDTHS, wording={
            "exact": "multiplies exact operands", ...: "converts its operands to {}",
            "rounded": "rounds each element times its scale to the total's type"})
    operand_rounding: str = row(
        Stage.OPERANDS, "How an operand is rounded to that type. One that is too large becomes infinite "
        "under any rounding.", *ROUNDINGS, needs=_OPERANDS_HAVE_A_TYPE,
        wording={...: "rounds its operands {}"})
    subnormal_operands: str = row(
        Stage.OPERANDS, "Whether operands that are subnormal in that type are flushed to zero.",
        "kept", "flushed", needs=_OPERANDS_HAVE_A_TYPE,
        wording={"kept": "keeps subnormal operands", "flushed": "flushes subnormal operands to zero"})
    overflow: str = row(
        Stage.SUM_EDGES, "What a sum that is too large becomes. `infinity` holds under any rounding, and "
        "`saturates` also makes an infinity finite. Fixed point stops at its limits unless it `wraps`.",
        "ieee", "infinity", "largest", "saturates", "wraps", wording={
            "wraps": "lets a fixed-point sum wrap around",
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
        Stage.SUM_EDGES, "Whether terms below the total's normal range are flushed to zero.",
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
        Stage.RESULT, "What a sum that is NaN comes out as.",
        "nan", "zero", "infinity", wording={...: "gives {} where the sum is NaN"})
    lanes_left_out: tuple[int, ...] = row(
        Stage.TERMS, "The lanes whose products are dropped.", (), LANE_LIST, wording={...: "leaves out {}"})
    # fmt: on

    @property
    def last_rounding(self) -> str:
        """How the total becomes the result."""
        return self.rounding if self.result_rounding == "same" else self.result_rounding

    @property
    def sums_groups_apart(self) -> bool:
        """Whether each group has a sum of its own, which then joins the total."""
        return self.sum in ("blocks", "aligned") and self.join in ("apart", *_ROUNDING_JOINS)

    @property
    def is_one_group(self) -> bool:
        """Whether each sum of this inner level takes all its terms as a single group."""
        span = self.span()
        return self.is_inner and (self.group == WHOLE_ROW or 0 < span <= self.group * self.interleave)

    def levels(self) -> list["Accumulator"]:
        """Return the levels in the order in which they work: the innermost first, and this one last."""
        return [*self.terms.levels(), self] if isinstance(self.terms, Accumulator) else [self]

    def span(self) -> int:
        """Return the number of terms in `length` products, or `WHOLE_ROW`."""
        if not isinstance(self.length, int):
            return WHOLE_ROW
        inner = self.terms
        if isinstance(inner, Accumulator) and isinstance(inner.length, int):
            return self.length // inner.length * inner.interleave
        return self.length

    def has_key(self, key: str) -> bool:
        """Return whether a key belongs in this level's table."""
        return KEYS[key].stage not in (_OUTERMOST_STAGES if self.is_inner else (Stage.INNER,))

    def idled_by(self, key: str) -> str | None:
        """Return the name of another key whose value leaves this one without effect, if there is one."""
        if self.is_inner and self.sum == "exact" and key in ("type", "rounding"):
            return "type" if key == "rounding" and self.type == "result" else None
        return KEYS[key].idled_by(self)

    def changed(self, choices: Mapping[str, object]) -> "Accumulator":
        """Return a copy with choices that a user gave, after checking that each has an effect."""
        result = replace(self, **{key: KEYS[key].read(value) for key, value in choices.items()})
        for key in choices:
            if not result.has_key(key):
                place = "the outermost table" if self.is_inner else "a table of terms, [accumulator.terms]"
                raise UsageError(f"the accumulator's {key} belongs in {place}")
            if (other := result.idled_by(key)) and getattr(result, key) != getattr(EXACT, key):
                raise UsageError(
                    f'the accumulator\'s {key} has no effect while {other} is "{getattr(result, other)}"'
                )
        return result.tidied()

    def choices(self) -> dict[str, Any]:
        """Return the choices that have an effect."""
        return {key: getattr(self, key) for key in KEYS if self.has_key(key) and not self.idled_by(key)}

    def departures(self) -> dict[str, Any]:
        """Return the choices that differ from the exact sum, as TOML and JSON hold them."""
        changed = {key: value for key, value in self.choices().items() if value != getattr(EXACT, key)}
        return {key: KEYS[key].plain(value) for key, value in changed.items()}

    def tidied(self) -> "Accumulator":
        """Return the same unit, with the default for each key that has no effect."""
        own = vars(self)
        departing = (key for key, default in _DEFAULTS.items() if own[key] != default)
        changes = {key: _DEFAULTS[key] for key in departing if not self.has_key(key) or self.idled_by(key)}
        if isinstance(self.terms, Accumulator) and (terms := self.terms.tidied()) is not self.terms:
            changes["terms"] = terms
        return replace(self, **changes) if changes else self


EXACT = Accumulator()
KEYS = table_of(Accumulator)
_DEFAULTS = {name: key.default for name, key in KEYS.items()}


def _inner_keys() -> str:
    return ", ".join(filter(Accumulator(is_inner=True).has_key, KEYS))
