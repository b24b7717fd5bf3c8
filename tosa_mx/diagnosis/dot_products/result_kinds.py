"""The kinds of result to which a fault that no accumulator has may be confined."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import product as combinations_of

import numpy as np

from tosa_mx.designs import LANE_COUNT, LANES, count, every_value, lane_words, smallest_normal
from tosa_mx.designs.accumulator import Accumulator, DotProduct
from tosa_mx.diagnosis.addressing import JoinedCases, Matrices, Positions, row_products
from tosa_mx.diagnosis.dot_products.adder_steps import AdderSteps, group_sums
from tosa_mx.diagnosis.symptoms import Kind
from tosa_mx.formats import NumberFormat
from tosa_mx.numerics import Array

_Test = Callable[[Array], Array]  # It marks the elements of a class.
_Factors = tuple[int | None, int | None]  # an element of each operand, as the bits of an f32, or None for any
_OFTEN = 0.2  # a share of the results of a kind
_EXTREME_EXPONENT = 100  # of a scale
_MOST_SHARED = 8  # elements, or products, that are tried


class ResultKinds:
    """Measures every result's operands. Each mask is flat, and runs over all the cases."""

    def __init__(
        self,
        product: DotProduct,
        fit: Accumulator,
        cases: JoinedCases,
        positions: Positions,
        predicted: Array,
    ) -> None:
        """Keep the cases and the fit's value for each result, `predicted`, and count the nonzero products."""
        self._product, self._fit, self._predicted = product, fit, predicted
        self._cases, self._positions = cases, positions
        self.product_counts = self._count_products(_is_nonzero, _is_nonzero)

    def tiers(self, wrong: Array, right: Array) -> Iterator[list[Kind]]:
        """Yield lists of the kinds of result that a fault may keep to, the plainest list first.

        A kind is words, such as "have a NaN scale", and a mask. Those with a threshold take it from the
        results marked `wrong` and `right`. The later lists cost more, so each is made only when it is asked
        for.
        """
        yield [*self._by_value, *self._by_class_of_operand, *self._by_scale(wrong)]
        yield [
            *self._by_shared_code(wrong),
            *self._by_lane(wrong, right),
            *self._by_product_width(wrong, right),
        ]
        yield [*self._adder_steps.kinds(wrong), *self._by_block_sum(wrong)]
        # Each case has its own data, so a position is a clue only if most results there are wrong.
        conditions = self._positions.shared_conditions(wrong, right)
        yield [kind for kind in conditions if count(kind.mask & right) <= count(wrong)]

    def _count_products(self, in_a: _Test, in_b: _Test) -> Array:
        """Return how many products of each result have factors from arg0 and arg1 that pass these tests."""

        def of_case(matrices: Matrices) -> Array:
            """Count, for each result of one case, the products whose factors pass `in_a` and `in_b`."""
            if not (passes := in_a(matrices.a.elements)).any():  # This spares a matrix product.
                return np.zeros(matrices.shape).ravel()
            return row_products(passes, in_b(matrices.b.elements))

        return self._cases.over_cases(of_case)

    def _has(self, side: int, part: str, test: _Test) -> Array:
        """Return a mask of the results for which some number in the row of one operand passes a test.

        `side` is 0 for arg0 or 1 for arg1, and `part` says which numbers are tested: "elements" or "scales".
        """

        def of_case(matrices: Matrices) -> Array:
            """Mark the results of one case whose row of operand `side` has a number that passes the test."""
            passes = test(getattr((matrices.a, matrices.b)[side], part))
            rows = passes.reshape(*passes.shape[:2], -1).any(axis=2)
            return np.broadcast_to(np.expand_dims(rows, 2 - side), matrices.shape).reshape(-1)

        return self._cases.over_cases(of_case)

    @cached_property
    def _adder_steps(self) -> AdderSteps:
        """Return every addition of a group's sum to a total, in all the results. It is made once."""
        return AdderSteps(self._product, self._fit, self._cases)

    @cached_property
    def _by_value(self) -> list[Kind]:
        """Return the kinds of result that are defined by the fit's value, the exact sum, or the addend."""
        values, exact, format = self._predicted, self._cases.exact, self._product.result
        sizes, counts = abs(values), self.product_counts
        kinds = [
            Kind("should be zero", values == 0),
            Kind("should be NaN", np.isnan(values)),
            Kind("should be infinite", np.isinf(values)),
            Kind("should be subnormal", (sizes > 0) & (sizes < 2.0**format.min_exponent)),
            Kind("should be in the top binade or beyond", sizes >= 2.0**format.max_exponent),
            Kind("should be negative", np.signbit(values) & ~np.isnan(values)),
            Kind("should be positive", values > 0),
            Kind("have a sum of exactly zero", (values == 0) & (exact == 0)),
            Kind("have no nonzero product", counts == 0),
            Kind("have products that cancel to zero", (values == 0) & (exact == 0) & (counts > 1)),
            Kind("underflow to zero", (values == 0) & (exact != 0)),
            Kind("overflow", np.isinf(values) & np.isfinite(exact)),
            Kind("add several products", counts > 1),
            Kind("need rounding", np.isfinite(values) & (values != exact)),
        ]
        if self._product.has_addend:
            addends = self._cases.over_cases(Matrices.addends)
            classes = _classes(format).items()
            kinds += [Kind(f"have {words} as the addend", test(addends)) for words, test in classes]
        return kinds

    @cached_property
    def _by_class_of_operand(self) -> list[Kind]:
        """Return the kinds of result that have a class of number, such as a NaN, or multiply two classes.

        Each is given for one side, as in "have a NaN in arg0", and for either side. The latter come first.
        """
        of_a, of_b = _classes(self._product.a), _classes(self._product.b)
        one_sided, either_side = list[Kind](), dict[str, Array]()

        def add(words: str, words_for_either_side: str, mask: Array) -> None:
            """Record a kind that names an operand, and add its results to the kind for either operand."""
            one_sided.append(Kind(words, mask))
            either_side[words_for_either_side] = either_side.get(words_for_either_side, False) | mask

        for side, classes in enumerate((of_a, of_b)):
            for words, test in classes.items():
                if words != "a zero":  # Nearly every row has one.
                    add(f"have {words} in arg{side}", f"have {words}", self._has(side, "elements", test))
        for (first, in_a), (second, in_b) in combinations_of(of_a.items(), of_b.items()):
            if _is_worth_pairing(first, second):
                either_way = "multiply {} by {}".format(*sorted((first, second), key=list(of_a).index))
                add(
                    f"multiply {first} of arg0 by {second} of arg1",
                    either_way,
                    self._count_products(in_a, in_b) > 0,
                )
        for side in (0, 1):
            add(f"have a NaN scale in arg{side}", "have a NaN scale", self._has(side, "scales", np.isnan))
        either_side["add infinities of both signs"] = self._cases.over_cases(_has_opposite_infinities)
        return [*(Kind(words, mask) for words, mask in either_side.items()), *one_sided]

    @cached_property
    def _scale_extremes(self) -> Array:
        """Return eight rows, with a column for each result, that say how large and small its scales get."""
        return self._cases.over_cases(_scale_extremes)

    def _by_scale(self, wrong: Array) -> Iterator[Kind]:
        """Yield kinds such as "have a scale of 2^100 or more", whose limits the `wrong` results reach."""
        nouns = ("a scale of", "a scale in arg0 of", "a scale in arg1 of", "scales that multiply to")
        # Each row of exponents is negated if it holds the lowest ones, so that larger is always more extreme.
        for (noun, sign), exponents in zip(
            combinations_of(nouns, (1, -1)), self._scale_extremes, strict=True
        ):
            # The second limit serves a fault that shows at both ends of the range.
            extreme = exponents[wrong & (exponents > _EXTREME_EXPONENT)]
            for limit in {exponents[wrong].min(), extreme.min(initial=np.inf)}:
                # Each case has its own scales, so a mild limit is a clue only if results often fail there.
                fails_often = _OFTEN * count(exponents >= limit) <= count(wrong)
                if 0 < limit < np.inf and (limit > _EXTREME_EXPONENT or fails_often):
                    side = "more" if sign > 0 else "less"
                    yield Kind(f"have {noun} 2^{sign * limit:.0f} or {side}", exponents >= limit)

    def _by_shared_code(self, wrong: Array) -> Iterator[Kind]:
        """Yield a kind for each nonzero code, or product of two, that the `wrong` results seem to share."""
        shared = sorted((each for each in self._shared_factors(wrong) if 0 not in each), key=str)
        elements, products = (
            [each for each in shared if None in each],
            [each for each in shared if None not in each],
        )
        for bits_of_a, bits_of_b in (*elements[:_MOST_SHARED], *products[:_MOST_SHARED]):
            code_of_a, code_of_b = (
                _code_words(self._product.a, bits_of_a),
                _code_words(self._product.b, bits_of_b),
            )
            if code_of_a and code_of_b:
                words = f"multiply code {code_of_a} by {code_of_b}"
            else:
                words = f"have code {code_of_a} in arg0" if code_of_a else f"have code {code_of_b} in arg1"
            mask = self._count_products(partial(_has_bits, bits_of_a), partial(_has_bits, bits_of_b)) > 0
            # The results of one case share many codes, so one is a clue only if it often fails.
            if _OFTEN * count(mask) <= count(wrong):
                yield Kind(words, mask)

    def _shared_factors(self, wrong: Array) -> set[_Factors]:
        """Return the products, and the single elements, that a few `wrong` results from each case all have.

        A product is a pair of elements, each as the bits of an f32. A single element is paired with None.
        """
        shared: set[_Factors] | None = None
        for _, matrices, results, _ in self._cases.by_case(wrong):
            for result in results[:: len(results) // 8 + 1].tolist():
                batch, row, column = np.unravel_index(result, matrices.shape)
                a = _f32_bits(matrices.a.elements[batch, row]).ravel().tolist()
                b = _f32_bits(matrices.b.elements[batch % len(matrices.b.scales), column]).ravel().tolist()
                factors = {*zip(a, b, strict=True), *((x, None) for x in a), *((None, y) for y in b)}
                if not (shared := factors if shared is None else shared & factors):
                    return set()
        return shared or set()

    def _by_lane(self, wrong: Array, right: Array) -> Iterator[Kind]:
        """Yield the kind of result that has a product in certain lanes, if those lanes are clearly faulty.

        They are if results of a single product are wrong there, and never right there, while the very same
        elements, scales and addend give a right result in another lane.
        """
        lone = np.flatnonzero((self.product_counts == 1) & (wrong | right))
        if not wrong[lone].any():
            return
        lanes, *operands = self._lone_products[:, lone]
        same_data = np.unique(np.transpose(operands), axis=0, return_inverse=True)[1].reshape(-1)
        goes_both_ways = np.isin(same_data, same_data[wrong[lone]]) & np.isin(
            same_data, same_data[right[lone]]
        )
        faulty = np.unique(lanes[goes_both_ways & wrong[lone]]).astype(int)
        if len(faulty) and not np.isin(lanes[goes_both_ways & right[lone]], faulty).any():
            is_faulty = np.isin(LANES, faulty)
            mask = self._count_products(lambda x: (x != 0) & is_faulty, _is_nonzero) > 0
            words = (
                f"have a product in {lane_words(faulty.tolist())} (the same product is right in other lanes)"
            )
            yield Kind(words, mask)

    def _by_product_width(self, wrong: Array, right: Array) -> Iterator[Kind]:
        """Yield the kind of result that has a product of many bits, if the multiplier seems narrow.

        It does if results of a single product are `wrong` only from some width on, and mostly wrong from
        there.
        """
        is_lone = (self.product_counts == 1) & np.isfinite(self._cases.exact)
        if not ((is_lone & wrong).any() and (is_lone & right).any()):
            return
        _, a, _, b, *_ = self._lone_products
        significands = _odd_part(a) * _odd_part(b)
        safe_bits = int(significands[is_lone & wrong].min()).bit_length() - 1
        if (
            safe_bits < 1
            or np.mean(wrong[is_lone & (wrong | right) & (significands >> safe_bits > 0)]) < 1 / 2
        ):
            return
        mask = np.zeros_like(wrong)
        for odd in np.unique(_odd_part(every_value(self._product.a))).tolist():
            mask |= (
                self._count_products(partial(_has_odd_part, odd), partial(_makes_wide, odd, safe_bits)) > 0
            )
        yield Kind(f"have a product of more than {safe_bits} significant bits", mask)

    def _by_block_sum(self, wrong: Array) -> Iterator[Kind]:
        """Yield the kind of result in which a block's unscaled sum is large, as it is in every `wrong` one.

        That suggests an adder tree that overflows, so there is no such kind if one product could be as large.
        """
        limit = np.exp2(np.floor(np.log2(self._largest_block_sums[wrong].min())))
        if limit > self._product.a.largest * self._product.b.largest:
            words = f"have a block whose unscaled sum is of size 2^{np.log2(limit):.0f} or more"
            yield Kind(words, self._largest_block_sums >= limit)

    @cached_property
    def _largest_block_sums(self) -> Array:
        """Return, for each result, the largest size of any block's finite sum of unscaled products."""
        return self._cases.over_cases(_largest_block_sums)

    @cached_property
    def _lone_products(self) -> Array:
        """Return six rows, with a column for each result, that describe its product if it has only one.

        They are the lane, arg0's element and scale, arg1's element and scale, and the addend.
        """
        return self._cases.over_cases(_lone_products)


def _classes(format: NumberFormat) -> dict[str, _Test]:
    """Return a test for each notable class of number in a format, such as "a subnormal", by its words."""
    lowest = -format.largest if smallest_normal(format) else every_value(format).min()
    return {
        "a NaN": np.isnan,
        "an infinity": np.isinf,
        "a subnormal": lambda x: (x != 0) & (abs(x) < smallest_normal(format)),
        "a zero": lambda x: x == 0,
        "a negative zero": lambda x: (x == 0) & np.signbit(x),
        "a negative number": lambda x: x < 0,
        "a number of the top binade": lambda x: np.isfinite(x) & (abs(x) >= 2.0**format.max_exponent),
        "the most negative number": lambda x: x == lowest,
    }


def _is_worth_pairing(first: str, second: str) -> bool:
    """Return whether a multiplier may treat two classes of number apart: they match, or one is not finite."""
    return first == second or not {first, second}.isdisjoint(("a NaN", "an infinity"))


def _is_nonzero(elements: Array) -> Array:
    """Return a mask of the values that are not zero, which includes NaNs."""
    return np.asarray(elements != 0)


def _odd_part(elements: Array) -> Array:
    """Return each element's significand as an odd integer, such as 3 for 1.5, or 0 for zero, NaN or Inf."""
    integers = np.ldexp(abs(np.frexp(np.where(np.isfinite(elements), elements, 0))[0]), 8).astype(np.int32)
    return np.asarray(integers // np.maximum(integers & -integers, 1))


def _has_odd_part(odd: int, elements: Array) -> Array:
    """Return a mask of the elements whose size is this odd integer times a power of two."""
    return np.asarray(_odd_part(elements) == odd)


def _makes_wide(odd: int, bits: int, elements: Array) -> Array:
    """Return a mask of the elements whose product with the integer `odd` has over `bits` significant bits."""
    return np.asarray((odd * _odd_part(elements)) >> bits > 0)


def _f32_bits(values: Array) -> Array:
    """Return the bits of each value as an f32, so that signed zeros and NaNs can be compared as integers."""
    return values.astype(np.float32, copy=False).view(np.uint32)


def _has_bits(bits: int | None, elements: Array) -> Array:
    """Return a mask of the elements that have these bits as an f32. If `bits` is None, it marks them all."""
    return np.full(elements.shape, True) if bits is None else np.asarray(_f32_bits(elements) == bits)


def _code_words(format: NumberFormat, bits: int | None) -> str | None:
    """Return the code, as in "0x3c", that a format gives the value with these f32 bits, or None for None."""
    return None if bits is None else f"0x{_has_bits(bits, every_value(format)).argmax():02x}"


def _has_opposite_infinities(matrices: Matrices) -> Array:
    """Return a flat mask of a case's results that have both +Inf and -Inf among their products and addend."""
    a, b = matrices.a.elements, matrices.b.elements
    if not (np.isinf(a).any() or np.isinf(b).any()):
        return np.zeros(matrices.shape, bool).reshape(-1)

    def has_infinity(sign: int) -> Array:
        """Mark the results with an infinite product or addend of this sign, which is 1 or -1."""
        # Flipping signs turns each way of getting that infinity into +Inf times a positive number.
        flipped = [(flip * a, flip * sign * b) for flip in (1, -1)]
        found = sum(row_products(x == np.inf, y > 0) + row_products(x > 0, y == np.inf) for x, y in flipped)
        return np.asarray((found > 0) | (matrices.addends() == sign * np.inf))

    return np.asarray(has_infinity(1) & has_infinity(-1))


def _scale_extremes(matrices: Matrices) -> Array:
    """Return eight rows, with a column for each result of a case, that hold its scales' extreme exponents.

    The rows are in pairs: the highest exponent in any block, and the lowest one negated. The pairs are for
    either operand, for arg0, for arg1, and for the product of the two scales.
    """
    a, b = matrices.a.scale_exponents()[:, :, None], matrices.b.scale_exponents()[:, None]
    of_a, of_b, of_product = ([each.max(axis=3), -each.min(axis=3)] for each in (a, b, a + b))
    rows = [*map(np.maximum, of_a, of_b), *of_a, *of_b, *of_product]
    return np.array([np.broadcast_to(row, matrices.shape).reshape(-1) for row in rows], float)


def _largest_block_sums(matrices: Matrices) -> Array:
    """Return, for each result of a case, the largest size of any block's finite sum of unscaled products."""
    sums = group_sums(matrices.a.elements.astype(float), matrices.b.elements.astype(float), LANE_COUNT)
    return np.asarray(abs(np.where(np.isfinite(sums), sums, 0)).max(axis=0))


def _lone_products(matrices: Matrices) -> Array:
    """Return six rows, with a column for each result of a case: lane, element and scale of each side, addend.

    Each of the first five is summed over the result's nonzero products. So where there is only one, the rows
    are its lane, arg0's element and scale, and arg1's element and scale. Elsewhere they mean nothing.
    """
    a, b = (each.elements != 0 for each in (matrices.a, matrices.b))
    of_a = np.arange(LANE_COUNT), matrices.a.elements, matrices.a.scales[..., None]
    of_b = matrices.b.elements, matrices.b.scales[..., None]
    sums = [row_products(np.nan_to_num(a * each), b) for each in of_a]
    sums += [row_products(a, np.nan_to_num(b * each)) for each in of_b]
    return np.nan_to_num([*sums, matrices.addends()])
