"""The kinds of result to which a fault that no accumulator has may be confined."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import product as every_pair

import numpy as np

from tosa_mx.designs import LANE_COUNT, LANES, every_value, lane_words, smallest_normal
from tosa_mx.designs.accumulator import Accumulator, DotProduct
from tosa_mx.diagnosis.addressing import Case, Matrices, Positions, row_products
from tosa_mx.diagnosis.dot_products.adder_steps import AdderSteps
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array

_Test = Callable[[Array], Array]  # It marks the elements of a class.
_OFTEN = 0.2  # a share of the results of a kind
_EXTREME = 100  # the exponent of a scale
_MOST_SHARED = 8  # elements, or products, that are tried


class ResultKinds:
    """Measures every result's operands. Each mask is flat, and runs over all the cases."""

    def __init__(
        self, product: DotProduct, unit: Accumulator, cases: Sequence[Case], predicted: Array
    ) -> None:
        self._product, self._unit, self._predicted = product, unit, predicted
        self._matrices = [Matrices.of(case.operands) for case in cases]
        self._positions = Positions(cases)
        self.exact = self._over_cases(Matrices.sums)
        self.product_counts = self._count(_is_nonzero, _is_nonzero)

    def tiers(self, wrong: Array, right: Array) -> Iterator[list[Kind]]:
        """Yield lists of kinds, the plainest first. Those with a threshold take it from the wrong results."""
        yield [*self._of_values, *self._of_classes, *self._of_scales(wrong)]
        yield [
            *self._of_shared_products(wrong),
            *self._of_lanes(wrong, right),
            *self._of_widths(wrong, right),
        ]
        yield list(self._steps.kinds(wrong))
        # Each case has its own data, so a position is a clue only if most results there are wrong.
        places = self._positions.conditions(wrong, right)
        yield [kind for kind in places if np.count_nonzero(kind.mask & right) <= np.count_nonzero(wrong)]

    def _over_cases(self, function: Callable[[Matrices], Array]) -> Array:
        return np.concatenate([function(each) for each in self._matrices], axis=-1)

    def _count(self, in_a: _Test, in_b: _Test) -> Array:
        """Return how many products of each result have factors that pass these tests."""

        def counted(matrices: Matrices) -> Array:
            a = in_a(matrices.a.elements)
            return row_products(a, in_b(matrices.b.elements)) if a.any() else np.zeros(matrices.shape).ravel()

        return self._over_cases(counted)

    def _has(self, side: int, part: str, test: _Test) -> Array:
        """Return a mask of the results in whose row of one operand an element, or a scale, passes a test."""

        def of_case(matrices: Matrices) -> Array:
            passes = test(getattr(matrices[side], part))
            rows = passes.reshape(*passes.shape[:2], -1).any(axis=2)
            return np.broadcast_to(np.expand_dims(rows, 2 - side), matrices.shape).reshape(-1)

        return self._over_cases(of_case)

    @cached_property
    def _steps(self) -> AdderSteps:
        return AdderSteps(self._product, self._unit, self._matrices)

    @cached_property
    def _of_values(self) -> list[Kind]:
        values, format = self._predicted, self._product.result
        sizes, counts = abs(values), self.product_counts
        kinds = [
            Kind("should be zero", values == 0),
            Kind("should be NaN", np.isnan(values)),
            Kind("should be infinite", np.isinf(values)),
            Kind("should be subnormal", (sizes > 0) & (sizes < 2.0**format.min_exponent)),
            Kind("should be in the top binade or beyond", sizes >= 2.0**format.max_exponent),
            Kind("should be negative", np.signbit(values) & ~np.isnan(values)),
            Kind("should be positive", values > 0),
            Kind("have a sum of exactly zero", (values == 0) & (self.exact == 0)),
            Kind("have no nonzero product", counts == 0),
            Kind("have products that cancel to zero", (values == 0) & (self.exact == 0) & (counts > 1)),
            Kind("underflow to zero", (values == 0) & (self.exact != 0)),
            Kind("overflow", np.isinf(values) & np.isfinite(self.exact)),
            Kind("add several products", counts > 1),
            Kind("need rounding", np.isfinite(values) & (values != self.exact)),
        ]
        if self._product.has_addend:
            addends = self._over_cases(Matrices.addends)
            classes = _classes(format).items()
            kinds += [Kind(f"have {words} as the addend", test(addends)) for words, test in classes]
        return kinds

    @cached_property
    def _of_classes(self) -> list[Kind]:
        """Return the kinds that have an element of some class, and those that multiply two classes."""
        of_a, of_b = _classes(self._product.a), _classes(self._product.b)
        kinds, either = [], dict[str, Array]()
        for side, classes in enumerate((of_a, of_b)):
            for words, test in classes.items():
                mask = self._has(side, "elements", test)
                if words == "a zero":
                    continue  # Nearly every row has one.
                kinds.append(Kind(f"have {words} in arg{side}", mask))
                either[f"have {words}"] = either.get(f"have {words}", False) | mask
        for (first, in_a), (second, in_b) in every_pair(of_a.items(), of_b.items()):
            if _is_worth_pairing(first, second):
                mask = self._count(in_a, in_b) > 0
                kinds.append(Kind(f"multiply {first} of arg0 by {second} of arg1", mask))
                words = "multiply {} by {}".format(*sorted((first, second), key=_CLASS_ORDER.index))
                either[words] = either.get(words, False) | mask
        has_nan_scale = [self._has(side, "scales", np.isnan) for side in (0, 1)]
        either["have a NaN scale"] = has_nan_scale[0] | has_nan_scale[1]
        kinds += [Kind(f"have a NaN scale in arg{side}", mask) for side, mask in enumerate(has_nan_scale)]
        either["add infinities of both signs"] = self._over_cases(_has_opposite_infinities)
        return [*map(Kind._make, either.items()), *kinds]

    @cached_property
    def _scale_extremes(self) -> Array:
        return self._over_cases(_scale_extremes)

    def _of_scales(self, wrong: Array) -> Iterator[Kind]:
        """Yield the kinds whose scales are at least as extreme as those of every wrong result."""
        nouns = ("a scale of", "a scale in arg0 of", "a scale in arg1 of", "scales that multiply to")
        for (noun, sign), values in zip(every_pair(nouns, (1, -1)), self._scale_extremes, strict=True):
            # The second limit serves a fault that shows at both ends of the range.
            for limit in {values[wrong].min(), values[wrong & (values > _EXTREME)].min(initial=np.inf)}:
                # Each case has its own scales, so a mild limit is a clue only if results often fail there.
                fails_often = _OFTEN * np.count_nonzero(values >= limit) <= np.count_nonzero(wrong)
                if 0 < limit < np.inf and (limit > _EXTREME or fails_often):
                    side = "more" if sign > 0 else "less"
                    yield Kind(f"have {noun} 2^{sign * limit:.0f} or {side}", values >= limit)

    def _of_shared_products(self, wrong: Array) -> Iterator[Kind]:
        """Yield a kind for each element, and each product, that all the wrong results seem to have."""
        shared: set[tuple[int | None, int | None]] | None = None
        starts = np.cumsum([np.prod(each.shape) for each in self._matrices])
        for matrices, part in zip(self._matrices, np.split(wrong, starts[:-1]), strict=True):
            numbers = np.flatnonzero(part)
            for number in numbers[:: len(numbers) // 8 + 1].tolist() if shared != set() else ():
                batch, row, column = np.unravel_index(number, matrices.shape)
                a = _bits(matrices.a.elements[batch, row]).ravel().tolist()
                b = _bits(matrices.b.elements[batch % len(matrices.b.scales), column]).ravel().tolist()
                own = {*zip(a, b, strict=True), *((x, None) for x in a), *((None, y) for y in b)}
                shared = own if shared is None else shared & own
        nonzero = sorted((each for each in shared or () if 0 not in each), key=str)
        elements, products = ([each for each in nonzero if (None in each) == lone] for lone in (True, False))
        for pair in (*elements[:_MOST_SHARED], *products[:_MOST_SHARED]):
            tests = [
                lambda x, bits=bits: np.full(x.shape, True) if bits is None else _bits(x) == bits
                for bits in pair
            ]
            formats = self._product.a, self._product.b
            codes = [
                f"0x{_code(format, bits):02x}"
                for format, bits in zip(formats, pair, strict=True)
                if bits is not None
            ]
            words = (
                f"multiply code {' by '.join(codes)}"
                if len(codes) == 2
                else f"have code {codes[0]} in arg{pair.index(None) ^ 1}"
            )
            mask = self._count(*tests) > 0
            # The results of one case share many codes, so one is a clue only if it often fails.
            if _OFTEN * np.count_nonzero(mask) <= np.count_nonzero(wrong):
                yield Kind(words, mask)

    def _of_lanes(self, wrong: Array, right: Array) -> Iterator[Kind]:
        """Yield the kind that uses some lanes, if a lone product is wrong there but right elsewhere."""
        lone = np.flatnonzero((self.product_counts == 1) & (wrong | right))
        if not wrong[lone].any():
            return
        lanes, *data = self._lone_products[:, lone]
        _, same_data = np.unique(np.transpose(data), axis=0, return_inverse=True)
        same_data = same_data.reshape(-1)
        is_contested = np.isin(same_data, same_data[wrong[lone]]) & np.isin(same_data, same_data[right[lone]])
        faulty = np.unique(lanes[is_contested & wrong[lone]]).astype(int)
        if len(faulty) and not np.isin(lanes[is_contested & right[lone]], faulty).any():
            in_lanes = np.isin(LANES, faulty)
            mask = self._count(lambda x: (x != 0) & in_lanes, _is_nonzero) > 0
            yield Kind(
                f"have a product in {lane_words(faulty.tolist())} (the same product is right in other lanes)",
                mask,
            )

    def _of_widths(self, wrong: Array, right: Array) -> Iterator[Kind]:
        """Yield the kind with a wide product, if lone products are wrong only from some width on."""
        is_lone = (self.product_counts == 1) & np.isfinite(self.exact)
        if not ((is_lone & wrong).any() and (is_lone & right).any()):
            return
        significands = _odd_part(self._lone_products[1]) * _odd_part(self._lone_products[3])
        bits = int(significands[is_lone & wrong].min()).bit_length() - 1
        if bits < 1 or np.mean(wrong[is_lone & (wrong | right) & (significands >> bits > 0)]) < 1 / 2:
            return
        mask = np.zeros_like(wrong)
        for odd in np.unique(_odd_part(every_value(self._product.a))).tolist():
            mask |= self._count(partial(_has_odd_part, odd), partial(_makes_wide, odd, bits)) > 0
        yield Kind(f"have a product of more than {bits} significant bits", mask)

    @cached_property
    def _lone_products(self) -> Array:
        """Return the lane, both elements, both scales and the addend of each result that has one product."""

        def of_case(matrices: Matrices) -> Array:
            a, b = (each.elements != 0 for each in (matrices.a, matrices.b))
            of_a = np.arange(LANE_COUNT), matrices.a.elements, matrices.a.scales[..., None]
            of_b = matrices.b.elements, matrices.b.scales[..., None]
            sums = [row_products(np.nan_to_num(a * each), b) for each in of_a]
            sums += [row_products(a, np.nan_to_num(b * each)) for each in of_b]
            return np.nan_to_num([*sums, matrices.addends()])

        return self._over_cases(of_case)


_CLASS_ORDER = (
    *("a NaN", "an infinity", "a subnormal", "a zero", "a negative zero", "a negative number"),
    *("a number of the top binade", "the most negative number"),
)


def _classes(format: NumberFormat) -> dict[str, _Test]:
    """Return a test for each notable class of number, by its words."""
    lowest = -format.largest if smallest_normal(format) else every_value(format).min()
    tests: tuple[_Test, ...] = (
        np.isnan,
        np.isinf,
        lambda x: (x != 0) & (abs(x) < smallest_normal(format)),
        lambda x: x == 0,
        lambda x: (x == 0) & np.signbit(x),
        lambda x: x < 0,
        lambda x: np.isfinite(x) & (abs(x) >= 2.0**format.max_exponent),
        lambda x: x == lowest,
    )
    return dict(zip(_CLASS_ORDER, tests, strict=True))


def _is_worth_pairing(first: str, second: str) -> bool:
    """Return whether multipliers treat this pair apart: it has a NaN or an infinity, or is of one class."""
    return first == second or not {first, second}.isdisjoint(_CLASS_ORDER[:2])


def _is_nonzero(elements: Array) -> Array:
    return np.asarray(elements != 0)


def _odd_part(elements: Array) -> Array:
    """Return each element's significand as an odd integer, or 0 if it is zero or not finite."""
    integers = np.ldexp(abs(np.frexp(np.where(np.isfinite(elements), elements, 0))[0]), 8).astype(np.int32)
    return np.asarray(integers // np.maximum(integers & -integers, 1))


def _has_odd_part(odd: int, elements: Array) -> Array:
    return np.asarray(_odd_part(elements) == odd)


def _makes_wide(odd: int, bits: int, elements: Array) -> Array:
    return np.asarray((odd * _odd_part(elements)) >> bits > 0)


def _bits(values: Array) -> Array:
    return values.astype(np.float32, copy=False).view(np.uint32)


def _code(format: NumberFormat, bits: int) -> int:
    return int((_bits(every_value(format)) == bits).argmax())


def _has_opposite_infinities(matrices: Matrices) -> Array:
    a, b = matrices.a.elements, matrices.b.elements
    if not (np.isinf(a).any() or np.isinf(b).any()):
        return np.zeros(matrices.shape, bool).reshape(-1)

    def has(sign: int) -> Array:
        pairs = [(x * a, x * sign * b) for x in (1, -1)]
        found = sum(row_products(x == np.inf, y > 0) + row_products(x > 0, y == np.inf) for x, y in pairs)
        return np.asarray((found > 0) | (matrices.addends() == sign * np.inf))

    return np.asarray(has(1) & has(-1))


def _scale_extremes(matrices: Matrices) -> Array:
    """Return the highest and the negated lowest exponent of either scale, each scale, and their product."""
    a, b = (np.nan_to_num(np.log2(each.scales)).astype(np.int16) for each in (matrices.a, matrices.b))
    a, b = a[:, :, None], b[:, None]
    of_a, of_b, of_sum = ([each.max(axis=3), -each.min(axis=3)] for each in (a, b, a + b))
    ends = [*map(np.maximum, of_a, of_b), *of_a, *of_b, *of_sum]
    return np.array([np.broadcast_to(end, matrices.shape).reshape(-1) for end in ends], float)
