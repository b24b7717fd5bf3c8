"""The choices that a dot-product unit makes. The defaults give the exact sum, rounded once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from tosa_mx.designs.blocks import LANE_COUNT
from tosa_mx.formats import BF16, F16, F32, F64, FloatFormat
from tosa_mx.numerics import ROUNDINGS
from tosa_mx.support.diagnostics import clip, quoted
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
_ROUNDING_JOINS = ("rounded", "stepwise", "pairwise")


class AccumulatorChoice(NamedTuple):
    meaning: str
    words: tuple[str, ...] = ()
    numbers: range = range(0)
    is_main: bool = False  # part of any description of a unit, even where it has its default


def _words(meaning: str, *words: str, main: bool = False) -> Any:
    return field(
        default=words[0],
        metadata={"choice": AccumulatorChoice(meaning, tuple(dict.fromkeys(words)), is_main=main)},
    )


def _number(meaning: str, default: object, least: int, most: int, main: bool = False) -> Any:
    return field(
        default=default, metadata={"choice": AccumulatorChoice(meaning, (), range(least, most + 1), main)}
    )


@dataclass(frozen=True)
class Accumulator:
    """Products are taken in order, a group at a time. Each group joins a total, which is then rounded."""

    sum: str = _words("How products are added", "exact", *JOINS, main=True)
    bits: int = _number("The bits kept below the exponent that terms are aligned to", 25, 1, 250, main=True)
    cut: str = _words("How an aligned term loses the rest", "toward-zero", *ROUNDINGS, main=True)
    align_to: str = _words(
        "What counts as a term's exponent",
        *("exponents", "leading-bit", "normalised-exponents", "exponents-of-zeros-too", "scales"),
        main=True,
    )
    lowest_alignment: int = _number("Terms are never aligned to a lower exponent", NO_FLOOR, NO_FLOOR, 0)
    presum: int = _number("The products added exactly to make one aligned term", 1, 1, LANE_COUNT)
    group: int = _number("The products added in one step; 0 is the whole row", LANE_COUNT, 0, 4096, main=True)
    join: str = _words("How a group joins the total", *JOINS["aligned"], *JOINS["blocks"], main=True)
    group_rounding: str = _words("How a group's own sum is rounded", "same", *ROUNDINGS)
    scaling: str = _words("What the scales multiply", "products", "group-sums")
    type: str = _words("The total's type, or one such as e8m13", "result", *_NAMED_TYPES, "exact", main=True)
    rounding: str = _words("How sums are rounded", *ROUNDINGS, main=True)
    result_rounding: str = _words("How a total of another type becomes the result", "same", *ROUNDINGS)

    operands: str = _words("Whether element times scale is rounded to the total's type", "exact", "rounded")
    overflow: str = _words("What a sum that is too large becomes", "ieee", "infinity", "largest", "saturates")
    zero: str = _words(
        "The sign of a zero", "of-underflow", "positive", "positive-total", "ieee", "of-products"
    )
    subnormal_elements: str = _words("Subnormal elements", "kept", "flushed", "flushed-in-a", "flushed-in-b")
    subnormal_products: str = _words("Scaled products below the total's normal range", "kept", "flushed")
    subnormal_sums: str = _words("Subnormal totals and results", "kept", "result-flushed", "flushed")
    flush: str = _words("When a sum is found to be subnormal", "after-rounding", "before-rounding")

    scale_sum: str = _words("The sum of two scales' exponents", "exact", "wraps", "clamps", "f32")
    lowest_scale_sum: int = _number("Where it wraps or clamps, below", -127, -512, 0, main=True)
    highest_scale_sum: int = _number("Where it wraps or clamps, above", 128, 0, 512, main=True)
    scale_offset: int = _number("Added to that sum afterwards", 0, -127, 127)
    lowest_scale: str = _words("What scale byte 0 is read as", "2^-127", "zero", "2^-126")
    nan_scale: str = _words(
        "What scale byte 255 is read as", "nan", "number", "zero", "one", "largest", "infinity"
    )
    nan_element: str = _words("What a NaN element is read as", "nan", "number", "zero", "largest", "infinity")
    infinite_element: str = _words(
        "What an infinite element is read as", "infinity", "number", "zero", "largest", "nan"
    )
    nan_product: str = _words("What a product that is NaN counts as", "nan", "zero")
    nan_result: str = _words("What a sum that is NaN comes out as", "nan", "zero", "infinity")
    lanes_left_out: tuple[int, ...] = _number("Lanes whose products are dropped", (), 0, LANE_COUNT - 1)

    @property
    def rounds_once(self) -> bool:
        return "exact" in (self.sum, self.type)

    @property
    def last_rounding(self) -> str:
        """How the total becomes the result."""
        return self.rounding if self.result_rounding == "same" else self.result_rounding

    def total_format(self, result: FloatFormat) -> FloatFormat:
        """For an exact total, the format in which it is rounded at last."""
        if self.type == "result" or self.rounds_once:
            return result
        if match := _OTHER_TYPE.fullmatch(self.type):
            exponent, fraction = map(int, match.groups())
            return FloatFormat(self.type, 1 + exponent + fraction, "float64", None, exponent, fraction, True)
        return _NAMED_TYPES[self.type]

    def idled_by(self, key: str) -> str | None:
        """The choice, if any, that leaves this one without effect."""
        if key in ("bits", "cut", "align_to", "lowest_alignment", "presum"):
            return None if self.sum == "aligned" else "sum"
        if key in ("lowest_scale_sum", "highest_scale_sum"):
            return None if self.scale_sum in ("wraps", "clamps") else "scale_sum"
        if key == "flush":
            return "subnormal_sums" if self.subnormal_sums == "kept" else None
        if key in ("type", "join", "result_rounding") and self.sum == "exact":
            return "sum"
        if key in ("group", "group_rounding", "scaling") and self.sum in ("exact", "sequence"):
            return "sum"
        if key in ("group_rounding", "scaling") and self.join not in _ROUNDING_JOINS:
            return "join"
        return "type" if key == "result_rounding" and self.type in ("result", "exact") else None

    def conflict(self) -> str | None:
        """Why the choices do not make a unit. Those without effect must have their defaults."""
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
        """With choices that a user gave."""
        result = replace(self, **{key: _checked(key, value) for key, value in choices.items()})
        for key in choices:
            if (other := result.idled_by(key)) and getattr(result, key) != getattr(EXACT, key):
                raise UsageError(
                    f'the accumulator\'s {key} has no effect while {other} is "{getattr(result, other)}"'
                )
        if conflict := result.tidied().conflict():
            raise UsageError(f"in the accumulator, {conflict}")
        return result.tidied()

    def choices(self) -> dict[str, Any]:
        """Those that have an effect."""
        return {key: getattr(self, key) for key in ACCUMULATOR_CHOICES if not self.idled_by(key)}

    def departures(self) -> dict[str, Any]:
        """As TOML and JSON hold them."""
        changed = {key: value for key, value in self.choices().items() if value != getattr(EXACT, key)}
        return {key: list(value) if isinstance(value, tuple) else value for key, value in changed.items()}

    def tidied(self) -> "Accumulator":
        """The same unit, with the defaults where a choice has no effect."""
        return Accumulator(**self.choices())


EXACT = Accumulator()
ACCUMULATOR_CHOICES: dict[str, AccumulatorChoice] = {
    each.name: each.metadata["choice"] for each in fields(Accumulator)
}


def _checked(key: str, value: object) -> Any:
    if key not in ACCUMULATOR_CHOICES:
        raise UsageError(
            f"an accumulator has no choice {quoted(key)}; its choices are {', '.join(ACCUMULATOR_CHOICES)}"
        )
    _, words, numbers, _ = ACCUMULATOR_CHOICES[key]
    if words:
        if isinstance(value, str) and (value in words or (key == "type" and _OTHER_TYPE.fullmatch(value))):
            return value
        wanted = f"one of {', '.join(words)}{', or e4m1 to e10m49' if key == 'type' else ''}"
    elif key == "lanes_left_out":
        if isinstance(value, list | tuple) and all(type(n) is int and n in numbers for n in value):
            return tuple(sorted(set(value)))
        wanted = f"a list of lanes from {numbers[0]} to {numbers[-1]}"
    elif type(value) is int and value in numbers:
        return value
    else:
        wanted = f"a whole number from {numbers[0]} to {numbers[-1]}"
    raise UsageError(f"the accumulator's {key} must be {wanted}, not {clip(ascii(value))}")
