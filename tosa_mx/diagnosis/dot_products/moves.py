"""The units that are one step from a given one. The numbers among them come from the measures."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from tosa_mx.designs import LANE_COUNT
from tosa_mx.designs.accumulator import (
    ACCUMULATOR_CHOICES,
    JOINS,
    NO_FLOOR,
    READING,
    WHOLE_ROW,
    Accumulator,
    DotProduct,
)
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.formats import span_bits

Move = dict[str, Any]

STRUCTURE = ("align_to", "bits", "cut", "group", "rounding", "type", "join")
DETAILS = ("result_rounding", "group_rounding", "scaling", "presum", "operands", "lowest_alignment")
EDGES = ("overflow", "zero", "subnormal_sums", "flush", "subnormal_products", "nan_result")
EVERY_KEY = (*EDGES, *READING, *DETAILS, *STRUCTURE, "sum")

_GROUPS = (2, 4, 8, 16, 32, 64, 128, WHOLE_ROW)
_BYTE_WINDOWS = (
    (-127, 128),
    (-128, 127),
    (-254, 1),
    (-127, 127),
    (-126, 127),
)  # by where the bias is taken off
_NO_LIMIT = 512


class Moves:
    def __init__(self, product: DotProduct, measures: Measures) -> None:
        self._product, self._measures = product, measures
        # The bits from the smallest product of two elements up to the largest.
        self._span = span_bits(product.a) + span_bits(product.b)

    def along(self, key: str, unit: Accumulator) -> list[Accumulator]:
        """Each has another value for the key, or for those that go with it."""
        return [] if unit.idled_by(key) else self.made(unit, self._moves(key, unit))

    def made(self, unit: Accumulator, moves: Iterable[Move]) -> list[Accumulator]:
        units = (replace(unit, **move).tidied() for move in moves if all(map(_in_range, move.items())))
        return [
            each
            for each in dict.fromkeys(units)
            if each != unit and not (each.conflict() or self._is_idle(each))
        ]

    def starts(self, unit: Accumulator) -> list[Accumulator]:
        """Each way of adding, with likely numbers."""
        types = dict.fromkeys(["result", "f32", *self._narrow_types()])
        moves = [
            {**way, "type": type_, "rounding": rounding}
            for way in self._ways(self._measures.depths[:2])
            for type_ in ([*types, "exact"] if way["sum"] == "aligned" else types)
            for rounding in dict.fromkeys([unit.rounding, "ties-even", "toward-zero"])
            if type_ != self._product.result.name
        ]
        return self.made(unit, moves)

    def alignments(self, unit: Accumulator) -> list[Accumulator]:
        """Aligned units, with several choices changed at once. One may cut only a block's very last bits."""
        depths = [*self._measures.depths, *range(self._span - 4, self._span - 1)]
        choices: dict[str, Iterable[object]] = {
            "join": ("fused", "apart"),
            "align_to": ("exponents", "leading-bit"),
            "bits": dict.fromkeys(depths),
            "cut": ("toward-zero", "downward", "ties-even", "ties-away", "to-odd"),
            "group": dict.fromkeys([unit.group, 8, 16, 32]),
        }
        mixes = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
        return self.made(unit, ({"sum": "aligned", **mix} for mix in mixes))

    def _ways(self, depths: list[int]) -> Iterator[Move]:
        for way, joins in JOINS.items():
            for join in joins:
                for bits in depths if way == "aligned" else ():
                    yield {"sum": way, "join": join, "bits": bits}
                if way != "aligned" or not depths:
                    yield {"sum": way, "join": join}

    def _moves(self, key: str, unit: Accumulator) -> Iterator[Move]:
        measures, value = self._measures, getattr(unit, key)
        if key == "sum":
            yield {key: "exact"}
            yield from (way for way in self._ways(measures.depths) if way[key] != value)
        elif key == "bits":
            yield from ({key: bits} for bits in [*measures.depths, *_around(value)])
        elif key == "group":
            yield from ({key: size} for size in [*measures.group_ends, *_GROUPS] if size != 1)
        elif key == "type":
            wide = [f"e8m{depth}" for depth in measures.depths if depth < 50 and depth not in (7, 23)]
            for type_ in [*ACCUMULATOR_CHOICES[key].words, *self._narrow_types(), *wide, "e10m23"]:
                if type_ != self._product.result.name:
                    yield {key: type_}
                    yield {key: type_, "rounding": "ties-even", "result_rounding": unit.last_rounding}
        elif key == "presum":
            for size in (1, 2, 4, 8, 16, 32):
                yield {key: size}
            for size, (bits, group) in itertools.product((16, 32), self._numbers_for_presums(unit)):
                yield {key: size, "align_to": "scales", "bits": bits, "group": group}
        elif key == "lowest_alignment":
            floors = [-126, -133, -139, -149] if value == NO_FLOOR else [NO_FLOOR, *_around(value)]
            yield from ({key: floor} for floor in floors)
        elif key == "lanes_left_out":
            yield from ({key: lanes} for lanes in (measures.silent_lanes, ()))
            yield from ({key: (lane,)} for lane in range(LANE_COUNT) if not measures.lane_gains)
        elif key == "scale_offset":
            yield from ({key: shift} for shift, _, _ in [*measures.scale_shifts, (0, 0, 0)])
        elif key in ("lowest_scale_sum", "highest_scale_sum"):
            yield from ({key: end} for end in [*_around(value), -_NO_LIMIT, _NO_LIMIT])
            for step in _around(0):
                yield _window(unit.scale_sum, unit.lowest_scale_sum + step, unit.highest_scale_sum + step)
        elif key == "zero" and unit.total_format(self._product.result) is self._product.result:
            yield from ({key: word} for word in ACCUMULATOR_CHOICES[key].words if word != "positive-total")
        else:
            yield from ({key: word} for word in ACCUMULATOR_CHOICES[key].words)
            yield from self._paired(key, unit)

    def _paired(self, key: str, unit: Accumulator) -> Iterator[Move]:
        """Where one choice alone would bring no result closer."""
        for word in ACCUMULATOR_CHOICES[key].words:
            if key == "align_to":
                yield from ({key: word, "bits": unit.bits + step} for step in (-1, 1))
            elif key == "rounding":
                yield {key: word, "result_rounding": unit.last_rounding}
                yield {key: word, "group_rounding": unit.rounding}
                if unit.overflow == "ieee":
                    yield {key: word, "overflow": "infinity"}
            elif key == "join":
                yield {key: word, "group_rounding": "toward-zero"}
            elif key == "subnormal_sums":
                yield {key: word, "flush": "before-rounding"}
            elif key == "scale_sum" and word in ("wraps", "clamps"):
                yield from (_window(word, *ends) for ends in _BYTE_WINDOWS)
                for shift, low, high in self._measures.scale_shifts:
                    for ends in ((low, high), (low, low + 255), (high - 255, high)):
                        yield _window(word, *ends) | {"scale_offset": shift}

    def _numbers_for_presums(self, unit: Accumulator) -> Iterator[tuple[int, int]]:
        return itertools.product([unit.bits, *self._measures.depths], [unit.group, 2 * LANE_COUNT])

    def _narrow_types(self) -> list[str]:
        """A total that is narrower than the result shows in every result."""
        precision = self._measures.precision
        if not 1 < precision < self._product.result.precision:
            return []
        return {8: ["bf16"], 11: ["f16", "e8m10"]}.get(precision, [f"e8m{precision - 1}"])

    def _is_idle(self, unit: Accumulator) -> bool:
        """Whether it aligns a block's products with room for all their bits, and so is a simpler unit."""
        in_one_block = unit.group != WHOLE_ROW and LANE_COUNT % unit.group == 0
        alone = unit.sum == "aligned" and unit.join in ("apart", "rounded") and in_one_block
        return alone and unit.bits >= self._span - 1 and unit.lowest_alignment == NO_FLOOR


def _in_range(choice: tuple[str, Any]) -> bool:
    key, value = choice
    return not isinstance(value, int) or value in ACCUMULATOR_CHOICES[key].numbers


def _around(number: int) -> list[int]:
    return [number + sign * step for step in (1, 2, 5) for sign in (-1, 1)]


def _window(behaviour: str, low: int, high: int) -> Move:
    return {"scale_sum": behaviour, "lowest_scale_sum": low, "highest_scale_sum": high}
