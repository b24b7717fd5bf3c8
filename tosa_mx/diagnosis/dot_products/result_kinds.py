"""The kinds of result to which a fault that no accumulator has may be confined."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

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
_LEAST_FAILING_SHARE = 0.2  # of the results of a kind, for it to fail often
_EXTREME_EXPONENT = 100  # of a scale
_MOST_SHARED = 8  # elements, or products, that are tried
_RESULTS_COMPARED = 8  # from each case, to find the elements that they share
_MOST_ELEMENT_BITS = 8  # in a significand


class _LoneProducts(NamedTuple):
    """The one nonzero product of each result, and its addend. Each array has an entry for every result.

    The entries mean nothing for a result that has no nonzero product, or several.
    """

    lane: Array
    element_of_a: Array
    scale_of_a: Array
    element_of_b: Array
    scale_of_b: Array
    addend: Array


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
        results marked `wrong` and `right`. The lists go by values, classes of number and scales; by codes,
        lanes and widths of products; by steps of the adder; and by positions. The later ones cost more, so
        each is made only when it is asked for.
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
            rows = np.asarray(passes.reshape(*passes.shape[:2], -1).any(axis=2))  # by batch and row
            # The results have the axes batch, row of arg0, and row of arg1.
            by_result = rows[:, :, None] if side == 0 else rows[:, None, :]
            return np.broadcast_to(by_result, matrices.shape).reshape(-1)

        return self._cases.over_cases(of_case)

    @cached_property
    def _adder_steps(self) -> AdderSteps:
        """Return every addition of a group's sum to a total, in all the results. It is made once."""
        return AdderSteps(self._product, self._fit, self._cases)

    @cached_property
    def _by_value(self) -> list[Kind]:
        """Return the kinds of result that are defined by the fit's value, the exact sum, or the addend."""
        values, exact, format = self._predicted, self._cases.exact_sums, self._product.result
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
        Two classes are paired only if they are the same, or if one of them is NaN or infinity.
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
        for (first, in_a), (second, in_b) in itertools.product(of_a.items(), of_b.items()):
            if _may_be_a_special_case(first, second):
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
        """Return the extreme exponents of each result's scales, in an array of shape (4, 2, results).

        The first axis is for the scales of either operand, of arg0, of arg1, and for the product of a block's
        two scales. The second has the highest exponent in any block, and then the lowest one negated.
        """
        return self._cases.over_cases(_scale_extremes)

    def _by_scale(self, wrong: Array) -> Iterator[Kind]:
        """Yield kinds such as "have a scale of 2^100 or more", whose limits the `wrong` results reach."""
        nouns = ("a scale of", "a scale in arg0 of", "a scale in arg1 of", "scales that multiply to")
        for noun, (highest, negated_lowest) in zip(nouns, self._scale_extremes, strict=True):
            # Both have an exponent for each result, and in both a larger number is more extreme.
            for exponents, sign, side in ((highest, 1, "more"), (negated_lowest, -1, "less")):
                # The first limit holds all the wrong results. The second holds only those that are extreme at
                # this end of the range, and can be united with the other end if a fault shows at both.
                extreme = exponents[wrong & (exponents > _EXTREME_EXPONENT)]
                for limit in {exponents[wrong].min(), extreme.min(initial=np.inf)}:
                    # Each case has its own scales, so a mild limit is a clue only if results often fail
                    # there. Only the first limit can be mild, so every wrong result counts.
                    fails_often = count(wrong) >= _LEAST_FAILING_SHARE * count(exponents >= limit)
                    if 0 < limit < np.inf and (limit > _EXTREME_EXPONENT or fails_often):
                        yield Kind(f"have {noun} 2^{sign * limit:.0f} or {side}", exponents >= limit)

    def _by_shared_code(self, wrong: Array) -> Iterator[Kind]:
        """Yield a kind for each code, or product of two, that the `wrong` results seem to share, but +0."""
        # Each is a pair: the f32 bits of arg0's element, and those of arg1's. None stands for any element.
        shared = sorted((pair for pair in self._shared_factors(wrong) if 0 not in pair), key=str)
        elements = [pair for pair in shared if None in pair]
        products = [pair for pair in shared if None not in pair]
        for bits_of_a, bits_of_b in (*elements[:_MOST_SHARED], *products[:_MOST_SHARED]):
            code_of_a = _code_words(self._product.a, bits_of_a)
            code_of_b = _code_words(self._product.b, bits_of_b)
            if code_of_a and code_of_b:
                words = f"multiply code {code_of_a} by {code_of_b}"
            else:
                words = f"have code {code_of_a} in arg0" if code_of_a else f"have code {code_of_b} in arg1"
            mask = self._count_products(partial(_has_bits, bits_of_a), partial(_has_bits, bits_of_b)) > 0
            # The results of one case share many codes, so one is a clue only if it often fails.
            if count(wrong) >= _LEAST_FAILING_SHARE * count(mask):
                yield Kind(words, mask)

    def _shared_factors(self, wrong: Array) -> set[_Factors]:
        """Return the products, and the single elements, that a few `wrong` results from each case all have.

        A product is a pair of elements, each as the bits of an f32. A single element is paired with None.
        """
        shared: set[_Factors] | None = None
        for _, matrices, results, _ in self._cases.by_case(wrong):
            for result in results[:: len(results) // _RESULTS_COMPARED + 1].tolist():
                batch, row, column = np.unravel_index(result, matrices.shape)
                a = _f32_bits(matrices.a.elements[batch, row]).ravel().tolist()
                batch_of_b = batch % len(matrices.b.scales)  # One batch of arg1 may serve for all.
                b = _f32_bits(matrices.b.elements[batch_of_b, column]).ravel().tolist()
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
        lanes, *operands = (each[lone] for each in self._lone_products)
        is_wrong, is_right = wrong[lone], right[lone]
        # Results get the same label if they have the same elements, scales and addend.
        labels = np.unique(np.transpose(operands), axis=0, return_inverse=True)[1].reshape(-1)
        goes_both_ways = np.isin(labels, labels[is_wrong]) & np.isin(labels, labels[is_right])
        faulty = np.unique(lanes[goes_both_ways & is_wrong]).astype(int)
        if len(faulty) and not np.isin(lanes[goes_both_ways & is_right], faulty).any():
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
        is_lone = (self.product_counts == 1) & np.isfinite(self._cases.exact_sums)
        if not ((is_lone & wrong).any() and (is_lone & right).any()):
            return
        # A product has as many significant bits as the product of its factors' odd significands.
        lone = self._lone_products
        significands = _odd_significand(lone.element_of_a) * _odd_significand(lone.element_of_b)  # by result
        safe_bits = int(significands[is_lone & wrong].min()).bit_length() - 1
        is_wider = is_lone & (wrong | right) & (significands >> safe_bits > 0)
        if safe_bits < 1 or np.mean(wrong[is_wider]) < 1 / 2:
            return
        # Products are counted by a separate test on each factor. So each odd significand of arg0 is taken in
        # turn, with the elements of arg1 that make its product too wide.
        mask = np.zeros_like(wrong)
        for odd in np.unique(_odd_significand(every_value(self._product.a))).tolist():
            in_a, in_b = partial(_has_odd_significand, odd), partial(_makes_wide, odd, safe_bits)
            mask |= self._count_products(in_a, in_b) > 0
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
    def _lone_products(self) -> _LoneProducts:
        """Return the lane, elements, scales and addend of each result that has only one nonzero product."""
        return _LoneProducts(*self._cases.over_cases(_lone_products))


def _classes(format: NumberFormat) -> dict[str, _Test]:
    """Return a test for each notable class of number in a format, such as "a subnormal", by its words."""
    is_float = smallest_normal(format) != 0  # An integer format has one more negative value than positive.
    lowest = -format.largest if is_float else every_value(format).min()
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


def _may_be_a_special_case(first: str, second: str) -> bool:
    """Return whether a multiplier may have a special case for the product of two classes of number.

    It may if they are the same class, as two subnormals are, or if one is not finite, as in infinity times 0.
    """
    return first == second or not {first, second}.isdisjoint(("a NaN", "an infinity"))


def _is_nonzero(elements: Array) -> Array:
    """Return a mask of the values that are not zero, which includes NaNs."""
    return np.asarray(elements != 0)


def _odd_significand(elements: Array) -> Array:
    """Return each element's significand as an odd integer, such as 3 for 1.5, or 0 for zero, NaN or Inf."""
    fractions, _ = np.frexp(np.where(np.isfinite(elements), elements, 0))
    integers = np.ldexp(abs(fractions), _MOST_ELEMENT_BITS).astype(np.int32)
    lowest_set_bits = integers & -integers
    return np.asarray(integers // np.maximum(lowest_set_bits, 1))


def _has_odd_significand(odd: int, elements: Array) -> Array:
    """Return a mask of the elements whose size is this odd integer times a power of two."""
    return np.asarray(_odd_significand(elements) == odd)


def _makes_wide(odd: int, bits: int, elements: Array) -> Array:
    """Return a mask of the elements whose product with the integer `odd` has over `bits` significant bits.

    An element's odd significand is 3 for 0.75, 1.5 or 6. With an `odd` of 5 that gives 15, which has 4 bits.
    """
    return np.asarray((odd * _odd_significand(elements)) >> bits > 0)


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
    """Return the extreme exponents of the scales of each result of a case, with the shape (4, 2, results).

    The first axis is for either operand, for arg0, for arg1, and for the product of a block's two scales. The
    second has the highest exponent in any block, and then the lowest one negated.
    """
    # The axes are batch, row of arg0, row of arg1, and block.
    a, b = matrices.a.scale_exponents()[:, :, None], matrices.b.scale_exponents()[:, None]
    of_a, of_b, of_product = ([each.max(axis=3), -each.min(axis=3)] for each in (a, b, a + b))
    extremes = [*map(np.maximum, of_a, of_b), *of_a, *of_b, *of_product]
    return np.array([np.broadcast_to(each, matrices.shape) for each in extremes], float).reshape(4, 2, -1)


def _largest_block_sums(matrices: Matrices) -> Array:
    """Return, for each result of a case, the largest size of any block's finite sum of unscaled products."""
    sums = group_sums(matrices.a.elements.astype(float), matrices.b.elements.astype(float), LANE_COUNT)
    return np.asarray(abs(np.where(np.isfinite(sums), sums, 0)).max(axis=0))


def _lone_products(matrices: Matrices) -> Array:
    """Return an array of shape (6, results) that describes each result of a case that has only one product.

    The six are its lane, arg0's element, arg0's scale, arg1's element, arg1's scale, and the addend. The
    first five are summed over the result's nonzero products, so they mean nothing where there are several.
    """
    a, b = matrices.a, matrices.b
    in_a, in_b = a.elements != 0, b.elements != 0  # by batch, row, block and lane
    # A dot product with the other operand's mask picks out the value at the one position that both mark.
    of_a = np.arange(LANE_COUNT), a.elements, a.scales[..., None]
    of_b = b.elements, b.scales[..., None]
    picked = [row_products(np.nan_to_num(in_a * values), in_b) for values in of_a]
    picked += [row_products(in_a, np.nan_to_num(in_b * values)) for values in of_b]
    return np.nan_to_num([*picked, matrices.addends()])
