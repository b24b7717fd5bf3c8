"""Turns an accumulator's choices into the list of operations that its results come from."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from tosa_mx.designs.accumulator.operations import (
    ALL_TERMS,
    NO_FLOOR,
    Add,
    Alignment,
    FixedPoint,
    Flush,
    Operation,
    PositiveZero,
    Round,
    Scale,
)
from tosa_mx.designs.accumulator.record import Accumulator
from tosa_mx.designs.accumulator.types import float_type, number_type
from tosa_mx.designs.blocks import LANE_COUNT
from tosa_mx.formats import F32, FloatFormat

_SHAPES: dict[str, Literal["chain", "tree-of-neighbours", "tree-of-halves"]] = {
    "stepwise": "chain",
    "pairwise": "tree-of-neighbours",
    "halves": "tree-of-halves",
}


class Pipeline(NamedTuple):
    """How the products are formed, and the operations that turn them into a result."""

    scales_products: bool  # If false, a `Scale` operation applies the scales later.
    operand_rounding: Round | None  # of each element, times its scale if `scales_products`
    exponent_format: FloatFormat | None  # the operands' type, if a product's exponent is the sum of theirs
    align_to: str | None  # what a product's exponent is, or None if nothing is aligned by it
    operations: tuple[Operation, ...]


@lru_cache(maxsize=256)
def pipeline_of(unit: Accumulator, result: FloatFormat, has_addend: bool) -> Pipeline:
    """Return the pipeline that gives the unit's results in this type."""
    levels = unit.levels()
    operations = [
        operation for level in levels for operation in _Level(level, result, has_addend).operations()
    ]
    if unit.zero == "positive":
        operations.append(PositiveZero())
    aligning = (
        level.align_to for level in levels if level.sum == "aligned" and level.align_to != "leading-bit"
    )
    align_to = next(aligning, None)
    has_operand_exponents = unit.operands not in ("exact", "rounded") and align_to != "scales"
    return Pipeline(
        scales_products=not any(isinstance(operation, Scale) for operation in operations),
        operand_rounding=_operand_rounding(unit, result),
        exponent_format=float_type(unit.operands) if has_operand_exponents else None,
        align_to=align_to,
        operations=tuple(operations),
    )


def _operand_rounding(unit: Accumulator, result: FloatFormat) -> Round | None:
    if unit.operands == "exact":
        return None
    if unit.operands == "rounded":
        return _Level(unit, result, has_addend=False).rounding(unit.rounding)
    flush = "after-rounding" if unit.subnormal_operands == "flushed" else "never"
    return Round(float_type(unit.operands), unit.operand_rounding, "infinity", flush)


class _Level:
    """Makes the operations of one table of an accumulator."""

    def __init__(self, level: Accumulator, result: FloatFormat, has_addend: bool) -> None:
        self._level, self._result = level, result
        self._has_addend = has_addend and not level.is_inner
        is_named = level.type not in ("result", "exact")
        self._format = number_type(level.type) if is_named else result
        self._is_rounded = level.type != "exact" and (is_named or level.sum != "exact")

    def operations(self) -> Iterator[Operation]:
        level = self._level
        if level.subnormal_products == "flushed" and level.scaling == "products":
            yield Flush(self._float_format())
        yield from self._sum()
        if level.addend == "last" and self._has_addend:
            yield self._add(span=1, roundings=self._total_roundings(), takes_addend=True)
        if level.zero == "positive-total" or (level.is_inner and level.zero == "positive"):
            yield PositiveZero()
        flush = "never" if level.subnormal_sums == "kept" else level.flush
        if not level.is_inner:
            overflow = "ieee" if level.overflow == "wraps" else level.overflow
            yield Round(self._result, level.last_rounding, overflow, flush)
        elif self._is_rounded and (level.overflow == "saturates" or level.subnormal_sums == "result-flushed"):
            yield Round(self._format, level.rounding, level.overflow, flush)
        yield from self._scaling()

    def rounding(self, mode: str) -> Round:
        """Return the rounding of a partial sum. An infinity saturates only at the end."""
        level = self._level
        overflow = "largest" if level.overflow == "saturates" else level.overflow
        return Round(
            self._format, mode, overflow, level.flush if level.subnormal_sums == "flushed" else "never"
        )

    def _sum(self) -> Iterator[Operation]:
        """Yield the operations that make the total. Any group that is summed apart from it comes first."""
        level = self._level
        span, interleave = level.span(), level.interleave
        group = {"exact": ALL_TERMS, "sequence": 1}.get(level.sum, level.group)
        if level.presum > 1:
            # A presum of two zeros has the sign that IEEE 754 gives it, and a longer one is +0.
            yield Add(span=level.presum, negative_zero="if-all" if level.presum == 2 else "never")
            span, group = span // level.presum, group // level.presum
        if level.sum == "sequence" and level.join == "rounded":
            yield self.rounding(level.rounding)
        elif level.sums_groups_apart:
            if level.is_one_group:
                yield from self._group_sums(span, interleave)
                span, interleave = 1, 1
            else:
                yield from self._group_sums(group, 1)
                span = span and span // group
            group = 1 if self._is_rounded else ALL_TERMS
        yield self._add(
            span=span,
            interleave=interleave,
            step=group,
            alignment=None if level.sums_groups_apart else self._alignment(),
            roundings=self._total_roundings(),
            start="nothing" if level.zero == "of-products" else "positive-zero",
            takes_addend=self._has_addend and level.addend == "first",
        )

    def _group_sums(self, span: int, interleave: int) -> Iterator[Operation]:
        level = self._level
        rounding = self.rounding(level.rounding if level.group_rounding == "same" else level.group_rounding)
        roundings = () if level.join == "apart" else (rounding,)
        add = self._add(span=span, interleave=interleave, alignment=self._alignment(), roundings=roundings)
        if level.join in _SHAPES:
            yield rounding
            add = add._replace(shape=_SHAPES[level.join], step=1)
        yield add
        if level.scaling == "group-sums":
            yield Scale("both", LANE_COUNT // level.group)
            if level.subnormal_products == "flushed":
                yield Flush(self._float_format())
            yield rounding

    def _scaling(self) -> Iterator[Operation]:
        level = self._level
        if level.apply_scales == "no":
            return
        assert isinstance(level.length, int)
        per_block = LANE_COUNT // level.length * level.interleave
        if level.apply_scales == "both":
            yield Scale("both", per_block)
        elif level.apply_scales == "a-then-b":
            yield from (Scale("a", per_block), Round(F32), Scale("b", per_block))
        else:
            yield from (Scale("b", per_block), Round(F32), Scale("a", per_block))

    def _add(self, **fields: object) -> Add:
        level = self._level
        add = Add(is_reversed=level.order == "reversed")
        if level.zero in ("ieee", "of-products"):
            add = add._replace(negative_zero="if-any" if level.rounding == "downward" else "if-all")
        return add._replace(**fields)  # type: ignore[arg-type]

    def _alignment(self) -> Alignment | None:
        level = self._level
        if level.sum != "aligned":
            return None
        total_bits = level.total_bits if isinstance(level.total_bits, int) else level.bits
        total_has_field = self._is_rounded and level.align_to not in ("leading-bit", "normalised-exponents")
        return Alignment(
            level.bits,
            level.cut,
            by_leading_bit=level.align_to == "leading-bit",
            lowest=level.lowest_alignment,
            total_bits=None if level.join == "fused-uncut" else total_bits,
            total_lowest=self._float_format().min_exponent if total_has_field else NO_FLOOR,
            total_reach=level.total_reach if isinstance(level.total_reach, int) else None,
        )

    def _total_roundings(self) -> tuple[Round, ...]:
        level = self._level
        if not self._is_rounded:
            return ()
        if level.sum_through == "exact":
            return (self.rounding(level.rounding),)
        return Round(float_type(level.sum_through), level.cut, "unbounded"), self.rounding(level.rounding)

    def _float_format(self) -> FloatFormat:
        """Return the type whose normal numbers count. For fixed point, that is the result's."""
        return self._result if isinstance(self._format, FixedPoint) else self._format
