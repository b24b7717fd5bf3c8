"""The moves that change an accumulator. The numbers in them are measured from the results."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tosa_mx.designs import LANE_COUNT, Changes
from tosa_mx.designs.accumulator import JOINS, KEYS, NO_FLOOR, WHOLE_ROW, Accumulator, DotProduct, conflict
from tosa_mx.diagnosis.dot_products.measures import Measures
from tosa_mx.diagnosis.search import Move
from tosa_mx.formats import span_bits

_GROUPS = (2, 4, 8, 16, 32, 64, 128, WHOLE_ROW)
# The ranges that a sum of scales has in one byte, depending on where the biases are subtracted.
_BYTE_WINDOWS = (-127, 128), (-128, 127), (-254, 1), (-127, 127), (-126, 127)
_NO_LIMIT = 512


class Moves:
    def __init__(self, product: DotProduct, measures: Measures) -> None:
        self._product, self._measures = product, measures
        # The bits from the smallest product of two elements up to the largest.
        self._span = span_bits(product.a) + span_bits(product.b)

    def of_keys(self, keys: Sequence[str], unit: Accumulator) -> list[Move[Accumulator]]:
        """Return the moves for each of these keys that has an effect in the unit."""
        changes = (change for key in keys if not unit.idled_by(key) for change in self.changes(key, unit))
        return [partial(self.applied, change) for change in changes]

    def applied(self, change: Changes, unit: Accumulator, even_if_needless: bool = False) -> Accumulator:
        """Return the changed unit, or the same unit if the changed one is invalid or needlessly aligned."""
        if any(isinstance(value, int) and value not in KEYS[key].numbers for key, value in change.items()):
            return unit
        changed = replace(unit, **change).tidied()
        return (
            unit
            if conflict(changed) or (self._aligns_needlessly(changed) and not even_if_needless)
            else changed
        )

    def _units(self, unit: Accumulator, changes: Iterable[Changes]) -> list[Accumulator]:
        return list(dict.fromkeys(self.applied(change, unit) for change in changes))

    def starts(self, unit: Accumulator) -> list[Accumulator]:
        """Return the unit with each way of adding, and with the likely widths, types and roundings for it."""
        types = dict.fromkeys(["result", "f32", *self._narrow_types()])
        moves = [
            {**way, "type": type_, "rounding": rounding}
            for way in self._ways(self._measures.depths[:2])
            for type_ in ([*types, "exact"] if way["sum"] == "aligned" else types)
            for rounding in dict.fromkeys([unit.rounding, "ties-even", "toward-zero"])
            if type_ != self._product.result.name
        ]
        return self._units(unit, moves)

    def alignments(self, unit: Accumulator) -> list[Accumulator]:
        """Return aligned units in every combination of the measured widths and the other main choices."""
        depths = [*self._measures.depths, *range(self._span - 4, self._span - 1)]
        choices: dict[str, Iterable[object]] = {
            "join": ("fused", "apart"),
            "align_to": ("exponents", "leading-bit"),
            "bits": dict.fromkeys(depths),
            "cut": ("toward-zero", "downward", "ties-even", "ties-away", "to-odd"),
            "group": dict.fromkeys([unit.group, 8, 16, 32]),
        }
        mixes = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
        return self._units(unit, ({"sum": "aligned", **mix} for mix in mixes))

    def _ways(self, depths: list[int]) -> Iterator[Changes]:
        """Yield each way of adding with each of its joins. Aligned sums get each of the given widths."""
        for way, joins in JOINS.items():
            for join in joins:
                for bits in depths if way == "aligned" else ():
                    yield {"sum": way, "join": join, "bits": bits}
                if way != "aligned" or not depths:
                    yield {"sum": way, "join": join}

    def changes(self, key: str, unit: Accumulator) -> Iterator[Changes]:
        """Yield the changes that are worth trying for one key of the unit."""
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
            for type_ in [*KEYS[key].words, *self._narrow_types(), *wide, "e10m23"]:
                if type_ != self._product.result.name:
                    yield {key: type_}
                    yield {key: type_, "rounding": "ties-even", "result_rounding": unit.last_rounding}
        elif key == "presum":
            for size in (1, 2, 4, 8, 16, 32):
                yield {key: size}
            widths, groups = [unit.bits, *measures.depths], [unit.group, 2 * LANE_COUNT]
            for size, bits, group in itertools.product((16, 32), widths, groups):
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
        elif key == "zero" and unit.type in ("result", "exact", self._product.result.name):
            yield from ({key: word} for word in KEYS[key].words if word != "positive-total")
        else:
            yield from ({key: word} for word in KEYS[key].words)
            yield from self._paired(key, unit)

    def _paired(self, key: str, unit: Accumulator) -> Iterator[Changes]:
        """Yield changes to a key together with another, for where neither alone would explain more."""
        for word in KEYS[key].words:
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
                        yield {**_window(word, *ends), "scale_offset": shift}

    def _narrow_types(self) -> list[str]:
        """Return the types for the total that match the results' precision, if that is unusually low."""
        precision = self._measures.precision
        if not 1 < precision < self._product.result.precision:
            return []
        return {8: ["bf16"], 11: ["f16", "e8m10"]}.get(precision, [f"e8m{precision - 1}"])

    def _aligns_needlessly(self, unit: Accumulator) -> bool:
        """Return whether alignment keeps every bit of a block's products, so that a simpler unit is equal."""
        in_one_block = unit.group != WHOLE_ROW and LANE_COUNT % unit.group == 0
        alone = unit.sum == "aligned" and unit.join in ("apart", "rounded") and in_one_block
        return alone and unit.bits >= self._span - 1 and unit.lowest_alignment == NO_FLOOR


def _around(number: int) -> list[int]:
    """Return some numbers near the given one."""
    return [number + sign * step for step in (1, 2, 5) for sign in (-1, 1)]


def _window(behaviour: str, low: int, high: int) -> Changes:
    """Return the change that wraps or clamps the sum of scales to a range."""
    return {"scale_sum": behaviour, "lowest_scale_sum": low, "highest_scale_sum": high}
