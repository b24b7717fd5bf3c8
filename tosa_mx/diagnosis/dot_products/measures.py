"""What can be read straight off the results whose sums are simple, with no model of the unit."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tosa_mx.designs import LANE_COUNT, lane_words
from tosa_mx.designs.accumulator import RowPairs, Terms, leading_bit
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.formats import F64, FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, code_dtype, decode, encode
from tosa_mx.support.diagnostics import plural

CODE_COUNT = 256  # of the widest element
_MODERATE = 12  # an exponent within which no sum overflows or underflows, even in f16
_FAR = 100  # the same in f32
_MANY = 30  # results, which do not all share a bit by chance
_NEIGHBOURS = 4  # lanes that any unit with groups takes together


def _summary(pairs: RowPairs, terms: Terms) -> Array:
    """Of each sum: its number of terms, its first three with their positions, and what is special in it."""
    products = np.ascontiguousarray(terms.products.T)
    rows, left = np.arange(len(products)), products != 0
    counts, positions, values = left.sum(axis=1), [], []
    for _ in range(3):
        positions.append(left.argmax(axis=1))
        values.append(np.where(left[rows, positions[-1]], products[rows, positions[-1]], 0))
        left[rows, positions[-1]] = False
    nan_scale = ((pairs.a_scales == NAN_SCALE) | (pairs.b_scales == NAN_SCALE)).any(axis=1)
    nan_element = np.isnan(np.maximum(*terms.elements)).any(axis=0)
    scale_sum = leading_bit(terms.scales[positions[0], rows])
    sizes = np.where(products == 0, 1, abs(products))
    ordinary = (sizes.max(axis=1) < 2.0**_FAR) & (sizes.min(axis=1) > 2.0**-_FAR)
    flags = nan_scale, nan_element, ordinary
    first_codes = product_codes(pairs)[rows, positions[0]]
    return np.stack([counts, scale_sum, *flags, *positions, *values, products.sum(axis=1), first_codes])


class Measures:
    def __init__(self, sample: DotSample) -> None:
        self._sample, self._actual, self._format = sample, sample.actual, sample.product.result
        summary = sample.map(_summary)
        self.term_counts, self._scale_sums = summary[:2].astype(int)
        self.has_nan_scale, self.has_nan_element, self.is_ordinary = summary[2:5].astype(bool)
        self._positions, self._terms = summary[5:8].astype(int), summary[8:11]
        self._sums = summary[11]  # in float64, so nearly exact
        self._first_codes = summary[12]
        self._lone = (self.term_counts == 1) & np.isfinite(self._terms[0])

    @cached_property
    def _plain(self) -> Array:
        """Where the result should be a lone product of moderate size, as it is."""
        moderate = _is_moderate(self._terms[0]) & (abs(self._scale_sums) <= _MODERATE)
        return np.asarray(self._lone & moderate & _holds(self._format, self._terms[0]))

    @cached_property
    def lane_gains(self) -> dict[int, float | None]:
        """What each lane multiplies a lone product by, or None if that varies."""
        exact, usable = self._terms[0], self._plain
        lanes, gains = self._positions[0, usable] % LANE_COUNT, self._actual[usable] / exact[usable]
        found = {lane: np.unique(gains[lanes == lane]) for lane in np.unique(lanes).tolist()}
        return {lane: float(each[0]) + 0.0 if len(each) == 1 else None for lane, each in found.items()}

    @property
    def silent_lanes(self) -> tuple[int, ...]:
        lanes = tuple(lane for lane, gain in self.lane_gains.items() if gain == 0)
        return lanes if len(lanes) < len(self.lane_gains) else ()

    @property
    def unsound_lanes(self) -> list[int]:
        """Those that change some lone products, where others change none."""
        lanes = [lane for lane, gain in self.lane_gains.items() if gain != 1]
        return lanes if len(lanes) < len(self.lane_gains) else []

    @property
    def _lanes_disagree(self) -> bool:
        """Whether codes that fail in one lane pass in another. If not, a rare code may be to blame."""
        is_wrong = self._actual != self._terms[0]
        elsewhere = ~np.isin(self._positions[0] % LANE_COUNT, self.unsound_lanes)
        failed, passed = (self._first_codes[self._plain & each] for each in (is_wrong, elsewhere))
        return bool(np.isin(failed, passed).any())

    @cached_property
    def use_unsound_lanes(self) -> Array:
        """By the first operand alone, since such a lane may take a factor that is meant for another."""

        def uses(pairs: RowPairs, _: Terms) -> Array:
            blocks = pairs.a.reshape(len(pairs.a), -1, LANE_COUNT)
            return np.asarray(blocks[..., self.unsound_lanes].any(axis=(1, 2)))

        return self._sample.map(uses)

    @cached_property
    def scale_shifts(self) -> list[tuple[int, int, int]]:
        """The commonest powers of two by which lone products are off, each with its range of scale sums."""
        with np.errstate(all="ignore"):
            fractions, exponents = np.frexp(self._actual[self._lone] / self._terms[0, self._lone])
        shifts, sums = exponents[fractions == 0.5] - 1, self._scale_sums[self._lone][fractions == 0.5]
        return [
            (shift, int(sums[shifts == shift].min()), int(sums[shifts == shift].max()))
            for shift, _ in Counter(shifts.tolist()).most_common(2)
        ]

    @cached_property
    def _survivals(self) -> tuple[Array, Array, Array]:
        """Where two terms cancel and the third is a power of two: its depth, its fate, and the positions."""
        three = np.flatnonzero((self.term_counts == 3) & np.isfinite(self._terms).all(axis=0))
        order = np.argsort(abs(self._terms[:, three]), axis=0)
        small, large, other = np.take_along_axis(self._terms[:, three], order, axis=0)
        usable = (large == -other) & _is_moderate(large) & (abs(small) >= 2.0**self._format.min_exponent)
        usable &= (abs(np.frexp(small)[0]) == 0.5) & (abs(np.frexp(large)[0]) == 0.5)
        depths = leading_bit(large) - leading_bit(small)
        return depths[usable], (self._actual[three] == small)[usable], self._positions[:, three[usable]]

    @cached_property
    def depths(self) -> list[int]:
        """How far down a small term survives, in the commonest places. The bits kept are near these."""
        depths, survived, positions = self._survivals
        first_lost: dict[tuple[int, ...], int] = {}
        for depth, places in zip(depths[~survived].tolist(), positions.T[~survived].tolist(), strict=True):
            first_lost[tuple(places)] = min(depth, first_lost.get(tuple(places), depth))
        close = [depth - 1 for places, depth in first_lost.items() if places[-1] < _NEIGHBOURS]
        common = [depth - 1 for depth, _ in Counter(first_lost.values()).most_common(3)]
        return [depth for depth in dict.fromkeys([*close, *common]) if depth > 0]

    @cached_property
    def group_ends(self) -> list[int]:
        """The first position at which a tiny term outlives two that cancel at the start, if any does not."""
        first, second, small = self._terms
        usable = (self.term_counts == 3) & (self._positions[1] == 1) & (first == -second) & np.isfinite(small)
        positions, survived = self._positions[2, usable], (self._actual == small)[usable]
        return [] if survived.all() else [int(positions[~survived].max()) + 1]

    @cached_property
    def precision(self) -> int:
        """The most significant bits that any result has."""
        return int(
            _significant_bits(self._actual[np.isfinite(self._actual) & (self._actual != 0)]).max(initial=1)
        )

    def sentences(self) -> Iterator[str]:
        """Each is true of the results as they stand, whatever the cause."""
        yield from self._of_lone_products()
        yield from self._of_stuck_bits()
        yield from self._of_leftovers()
        depths, survived, positions = self._survivals
        places = {
            "in neighbouring lanes": positions[2] < _NEIGHBOURS,
            "in the blocks on either side": (np.diff(positions // LANE_COUNT, axis=0) > 0).all(axis=0),
        }
        for where, chosen in places.items():
            kept, lost = depths[chosen & survived], depths[chosen & ~survived]
            if len(kept) and len(lost) and 1 < kept.max() < lost.min():
                yield (
                    f"beside two terms that cancel {where}, a small one survives {kept.max()} bits below "
                    f"them, but not {lost.min()}"
                )
        for name, marked in (("scale", self.has_nan_scale), ("element", self.has_nan_element)):
            if count := np.count_nonzero(marked & ~np.isnan(self._actual)):
                yield f"a NaN {name} gives no NaN in {count} of {np.count_nonzero(marked)} results"

    def _of_lone_products(self) -> Iterator[str]:
        gains = self.lane_gains
        for gain in sorted({gain for gain in gains.values() if gain is not None and abs(gain - 1) > 0}):
            lanes = [lane for lane in gains if gains[lane] == gain]
            where = "any lane" if len(lanes) == LANE_COUNT else lane_words(lanes)
            fate = {0.0: "is lost", -1.0: "changes sign"}.get(gain, f"is multiplied by {gain:g}")
            yield f"a lone product of moderate size in {where} {fate}"
        if None not in gains.values():
            return
        exact = self._terms[0, self._plain]
        widths, wrong = _significant_bits(exact), self._actual[self._plain] != exact
        if not wrong.all() and widths[~wrong].max() < widths[wrong].min():
            yield f"a lone product is right up to {widths[~wrong].max()} significant bits, and wrong beyond"
        elif self.unsound_lanes and self._lanes_disagree:
            yield f"lone products of moderate size are wrong only in {lane_words(self.unsound_lanes)}"

    def _of_leftovers(self) -> Iterator[str]:
        """Judged where the last result and this sum are of like size, so that each would show."""
        last, sums, actual = self._actual[:-1], self._sums[1:], self._actual[1:]
        with np.errstate(all="ignore"):
            telling = (abs(np.log2(abs(last / sums))) < 3) & (np.diff(self._sample.cases) == 0)
            added = telling & (abs(actual - last - sums) < abs(sums) / 32)
        if added.sum() >= max(_MANY, 0.9 * telling.sum()):
            yield "results have the one before added to them: is the total cleared between rows?"

    def _of_stuck_bits(self) -> Iterator[str]:
        """A few results, or those of narrow types, may all lack a bit by right."""
        format, numbers = self._format, ~np.isnan(self._actual)  # a NaN's bits were not kept
        given, due = (
            encode(each[numbers], format).view(code_dtype(format)) for each in (self._actual, self._sums)
        )
        for level in (0, 1):
            bits = [
                str(bit)
                for bit in range(format.bits)
                if (((given >> bit) & 1) == level).all() and (((due >> bit) & 1) != level).sum() >= _MANY
            ]
            if bits:
                yield f"every result but NaN has {level} in {plural('bit', len(bits))} {', '.join(bits)}"


def _significant_bits(values: Array) -> Array:
    whole = np.ldexp(abs(np.frexp(values)[0]), F64.precision).astype(np.int64)
    return np.asarray(F64.precision - leading_bit(whole & -whole))


def product_codes(pairs: RowPairs) -> Array:
    """The codes of each product's two factors, as one number."""
    return np.asarray(pairs.a.astype(np.uint16) * CODE_COUNT + pairs.b)


def _is_moderate(values: Array) -> Array:
    return np.asarray(abs(leading_bit(values)) <= _MODERATE)


def _holds(format: FloatFormat, values: Array) -> Array:
    return np.asarray(decode(encode(values, format), format) == values)
