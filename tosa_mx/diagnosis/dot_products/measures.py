"""Measures a dot-product unit from its simplest sums. A *lone product* is a sum with one nonzero term."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tosa_mx.designs import LANE_COUNT, lane_words
from tosa_mx.designs.accumulator import RowPairs, Terms, leading_bit
from tosa_mx.diagnosis.bench_mistakes import stuck_bits
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.formats import F64, FloatFormat
from tosa_mx.numerics import NAN_SCALE, Array, code_dtype, decode, encode
from tosa_mx.support.diagnostics import plural

CODE_COUNT = 256  # of the widest element
_MODERATE = 12  # an exponent within which no sum overflows or underflows, even in f16
_FAR = 100  # an exponent within which no sum overflows or underflows in f32
_MANY = 30  # results, which is too many to agree by chance
_NEIGHBOURS = 4  # lanes that any unit with groups takes together


def _summary(pairs: RowPairs, terms: Terms) -> Array:
    """Return a column of facts about each sum, in the order in which `Measures` unpacks them.

    They include the number of nonzero terms, and the positions and values of the first three.
    """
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
    def _is_plain_product(self) -> Array:
        """Return a mask of the lone products of moderate size that the result's type holds exactly."""
        moderate = _is_moderate(self._terms[0]) & (abs(self._scale_sums) <= _MODERATE)
        return np.asarray(self._lone & moderate & _holds(self._format, self._terms[0]))

    @cached_property
    def lane_gains(self) -> dict[int, float | None]:
        """Return the factor by which each lane multiplies a lone product, or None where that varies."""
        exact, usable = self._terms[0], self._is_plain_product
        lanes, gains = self._positions[0, usable] % LANE_COUNT, self._actual[usable] / exact[usable]
        found = {lane: np.unique(gains[lanes == lane]) for lane in np.unique(lanes).tolist()}
        return {lane: float(each[0]) + 0.0 if len(each) == 1 else None for lane, each in found.items()}

    @property
    def silent_lanes(self) -> tuple[int, ...]:
        """Return the lanes whose lone products come out as zero, unless all do."""
        lanes = tuple(lane for lane, gain in self.lane_gains.items() if gain == 0)
        return lanes if len(lanes) < len(self.lane_gains) else ()

    @property
    def faulty_lanes(self) -> list[int]:
        """Return the lanes that change some lone products, unless all do."""
        lanes = [lane for lane, gain in self.lane_gains.items() if gain != 1]
        return lanes if len(lanes) < len(self.lane_gains) else []

    @property
    def _lanes_disagree(self) -> bool:
        """Return whether codes that fail in one lane pass in another. If not, the codes may be to blame."""
        is_wrong = self._actual != self._terms[0]
        elsewhere = ~np.isin(self._positions[0] % LANE_COUNT, self.faulty_lanes)
        failed, passed = (self._first_codes[self._is_plain_product & each] for each in (is_wrong, elsewhere))
        return bool(np.isin(failed, passed).any())

    @cached_property
    def uses_faulty_lanes(self) -> Array:
        """Return a mask of the results whose first operand has a nonzero element in a faulty lane."""

        def uses(pairs: RowPairs, _: Terms) -> Array:
            blocks = pairs.a.reshape(len(pairs.a), -1, LANE_COUNT)
            return np.asarray(blocks[..., self.faulty_lanes].any(axis=(1, 2)))

        return self._sample.map(uses)

    @cached_property
    def scale_shifts(self) -> list[tuple[int, int, int]]:
        """Return the commonest exponents by which lone products are off, with their ranges of scale sums."""
        with np.errstate(all="ignore"):
            fractions, exponents = np.frexp(self._actual[self._lone] / self._terms[0, self._lone])
        shifts, sums = exponents[fractions == 0.5] - 1, self._scale_sums[self._lone][fractions == 0.5]
        return [
            (shift, int(sums[shifts == shift].min()), int(sums[shifts == shift].max()))
            for shift, _ in Counter(shifts.tolist()).most_common(2)
        ]

    @cached_property
    def _survivals(self) -> tuple[Array, Array, Array]:
        """Look at the sums in which two powers of two cancel, and leave a third that is smaller.

        Return how many bits smaller it is, whether the unit kept it, and the positions of the three terms.
        """
        three = np.flatnonzero((self.term_counts == 3) & np.isfinite(self._terms).all(axis=0))
        order = np.argsort(abs(self._terms[:, three]), axis=0)
        small, large, other = np.take_along_axis(self._terms[:, three], order, axis=0)
        usable = (large == -other) & _is_moderate(large) & (abs(small) >= 2.0**self._format.min_exponent)
        usable &= (abs(np.frexp(small)[0]) == 0.5) & (abs(np.frexp(large)[0]) == 0.5)
        depths = leading_bit(large) - leading_bit(small)
        return depths[usable], (self._actual[three] == small)[usable], self._positions[:, three[usable]]

    @cached_property
    def depths(self) -> list[int]:
        """Return the likely widths of the adder: how many bits below two large terms a small one survives."""
        depths, survived, positions = self._survivals
        first_lost: dict[tuple[int, ...], int] = {}
        for depth, places in zip(depths[~survived].tolist(), positions.T[~survived].tolist(), strict=True):
            first_lost[tuple(places)] = min(depth, first_lost.get(tuple(places), depth))
        close = [depth - 1 for places, depth in first_lost.items() if places[-1] < _NEIGHBOURS]
        common = [depth - 1 for depth, _ in Counter(first_lost.values()).most_common(3)]
        return [depth for depth in dict.fromkeys([*close, *common]) if depth > 0]

    @cached_property
    def group_ends(self) -> list[int]:
        """Return the likely size of a group: the position from which a tiny term survives two that cancel."""
        first, second, small = self._terms
        usable = (self.term_counts == 3) & (self._positions[1] == 1) & (first == -second) & np.isfinite(small)
        positions, survived = self._positions[2, usable], (self._actual == small)[usable]
        return [] if survived.all() else [int(positions[~survived].max()) + 1]

    @cached_property
    def precision(self) -> int:
        """Return the largest number of significant bits in any result."""
        return int(
            _significant_bits(self._actual[np.isfinite(self._actual) & (self._actual != 0)]).max(initial=1)
        )

    def sentences(self) -> Iterator[str]:
        """Yield the unusual things that are true of the results, whatever their cause."""
        yield from self._of_lone_products()
        yield from self._of_stuck_bits()
        yield from self._of_uncleared_total()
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
        """Yield sentences on the lanes, or the widths, in which lone products are wrong."""
        gains = self.lane_gains
        for gain in sorted({gain for gain in gains.values() if gain is not None and abs(gain - 1) > 0}):
            lanes = [lane for lane in gains if gains[lane] == gain]
            where = "any lane" if len(lanes) == LANE_COUNT else lane_words(lanes)
            fate = {0.0: "is lost", -1.0: "changes sign"}.get(gain, f"is multiplied by {gain:g}")
            yield f"a lone product of moderate size in {where} {fate}"
        if None not in gains.values():
            return
        exact = self._terms[0, self._is_plain_product]
        widths, wrong = _significant_bits(exact), self._actual[self._is_plain_product] != exact
        if not wrong.all() and widths[~wrong].max() < widths[wrong].min():
            yield f"a lone product is right up to {widths[~wrong].max()} significant bits, and wrong beyond"
        elif self.faulty_lanes and self._lanes_disagree:
            yield f"lone products of moderate size are wrong only in {lane_words(self.faulty_lanes)}"

    def _of_uncleared_total(self) -> Iterator[str]:
        """Yield a sentence if results include the previous result, judged where both are of like size."""
        last, sums, actual = self._actual[:-1], self._sums[1:], self._actual[1:]
        with np.errstate(all="ignore"):
            telling = (abs(np.log2(abs(last / sums))) < 3) & (np.diff(self._sample.cases) == 0)
            added = telling & (abs(actual - last - sums) < abs(sums) / 32)
        if added.sum() >= max(_MANY, 0.9 * telling.sum()):
            yield "results have the one before added to them: is the total cleared between rows?"

    def _of_stuck_bits(self) -> Iterator[str]:
        """Yield sentences on the bits that never change in the results, although they should."""
        format, numbers = self._format, ~np.isnan(self._actual)  # a NaN's bits were not kept
        given, due = (
            encode(each[numbers], format).view(code_dtype(format)) for each in (self._actual, self._sums)
        )
        stuck = list(stuck_bits(given, due, format.bits))
        for level in (0, 1):
            if bits := [str(bit) for bit, stuck_at in stuck if stuck_at == level]:
                yield f"every result but NaN has {level} in {plural('bit', len(bits))} {', '.join(bits)}"


def _significant_bits(values: Array) -> Array:
    whole = np.ldexp(abs(np.frexp(values)[0]), F64.precision).astype(np.int64)
    return np.asarray(F64.precision - leading_bit(whole & -whole))


def product_codes(pairs: RowPairs) -> Array:
    """Return the codes of each product's two factors, combined into one number."""
    return np.asarray(pairs.a.astype(np.uint16) * CODE_COUNT + pairs.b)


def _is_moderate(values: Array) -> Array:
    return np.asarray(abs(leading_bit(values)) <= _MODERATE)


def _holds(format: FloatFormat, values: Array) -> Array:
    """Return a mask of the values that the format represents exactly."""
    return np.asarray(decode(encode(values, format), format) == values)
