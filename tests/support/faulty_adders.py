"""Dot-product units with one fault each, in Python integers. They share no code with the package.

Each unit adds the exact sum of a group of products to an f32 total, and rounds to nearest even.
A number is an integer that counts units of 2^-POINT, or a float if it is an infinity or a NaN.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from support import dot_oracle

POINT = 2 * dot_oracle.POINT
PRECISIONS = {"f32": 24, "bf16": 8}


def exponent(number):
    return abs(number).bit_length() - 1 - POINT


def signed(magnitude, like):
    return magnitude if like > 0 else -magnitude


def last_place(number, precision=24):
    """Return the position of the last bit that a rounded number keeps."""
    return max(exponent(number), -126) - precision + 1 + POINT


def cut(number, place):
    """Drop the bits below this position, toward zero."""
    return signed(abs(number) >> place << place, number) if place > 0 else number


def nearest(number, precision=24):
    if isinstance(number, float):
        return number
    place = last_place(number, precision)
    kept, rest = divmod(abs(number), 1 << place)
    kept += 2 * rest > 1 << place or (2 * rest == 1 << place and kept % 2)
    return signed(math.inf if exponent(kept << place) > 127 else kept << place, number)


@dataclass
class Unit:
    """This is the unit without a fault. Each subclass has one, of which `n` gives the size or the place."""

    group: int
    n: int = 0

    def dot(self, a, b, addend, precision):
        total = addend
        positions = sorted(a.used | b.special)  # Every other product is zero.
        for index, members in groupby(positions, key=lambda k: k // self.group):
            products = [self.multiply(k, a, b) for k in members]
            group = sum([each for each in products if isinstance(each, float)] or products)
            if isinstance(total, float) or isinstance(group, float):
                total = sum(each for each in (total, group) if isinstance(each, float))
            else:
                block = index * self.group // 32
                total = self.add(total, group, a.smallest(block) * b.smallest(block))
        return nearest(total, precision)

    def multiply(self, k, a, b):
        x, y = a[k], b[k]
        if isinstance(x, float) or isinstance(y, float):
            return math.prod(each if isinstance(each, float) else (each > 0) - (each < 0) for each in (x, y))
        return x * y

    def add(self, total, group, smallest_product):
        return nearest(total + group)


class NegationOmitsOne(Unit):
    """The adder has `n` bits below the smallest product. A total that ends below those is negated wrongly."""

    def add(self, total, group, smallest_product):
        exact, lowest = total + group, smallest_product.bit_length() - 1 - self.n
        if exact < 0 and total and group and last_place(total) < lowest and lowest >= 0:
            return nearest((exact >> lowest) + 1 << lowest if exact % (1 << lowest) == 0 else exact)
        return nearest(exact)


class FarTotalLeavesNoSticky(Unit):
    def add(self, total, group, smallest_product):
        return nearest(group + total * (not group or exponent(group) - exponent(total) <= self.n))


class FarTotalLosesItsSign(Unit):
    """A total that is only a sticky bit always adds to the magnitude."""

    def add(self, total, group, smallest_product):
        is_far = group and total and exponent(group) - exponent(total) > self.n
        return nearest(group + (signed(abs(total), group) if is_far else total))


class DifferenceWraps(Unit):
    """The group is shifted right by the exponents' difference, which has only `n` bits."""

    def add(self, total, group, smallest_product):
        difference = exponent(total) - exponent(group) if total and group else 0
        return nearest(total + (group << max(difference, 0) // 2**self.n * 2**self.n))


class DifferenceWrapsForTotal(Unit):
    def add(self, total, group, smallest_product):
        difference = exponent(group) - exponent(total) if total and group else 0
        return nearest(group + (total << max(difference, 0) // 2**self.n * 2**self.n))


class ShifterIsWrongAtOneDistance(Unit):
    """At distance `n`, the smaller term loses its last bit to the shifter."""

    def add(self, total, group, smallest_product):
        if total and group and exponent(group) - exponent(total) == self.n:
            total = cut(total, last_place(total) + 1)
        return nearest(total + group)


class GroupDroppedTooSoon(Unit):
    """A group below half the total's last place is dropped, which is wrong just under a power of two."""

    def add(self, total, group, smallest_product):
        return total if total and exponent(total) - exponent(group) > 24 else nearest(total + group)


class StickyMissesOneBit(Unit):
    """The sticky bit ignores the bit that is `n` places below the tie's."""

    def add(self, total, group, smallest_product):
        exact = total + group
        return nearest(signed(abs(exact) & ~(1 << max(last_place(exact) - 1 - self.n, 0)), exact))


class NormaliserIsShort(Unit):
    """After a cancellation of exactly `n` bits, the sum is shifted one place too few."""

    def add(self, total, group, smallest_product):
        exact = total + group
        is_hit = total and exact and max(exponent(total), exponent(group)) - exponent(exact) == self.n
        return nearest(exact // 2 if is_hit else exact)


class RoundingCarryStops(Unit):
    """The increment of rounding does not carry into bit `n` of the significand."""

    def add(self, total, group, smallest_product):
        exact = total + group
        place, right = last_place(exact), nearest(exact)
        is_hit = abs(right) > abs(exact) and (abs(exact) >> place) + 1 & (2 << self.n) - 1 == 1 << self.n
        return (
            right - signed(1 << place + self.n, exact) if is_hit and not isinstance(right, float) else right
        )


class NegativeTiesGoAway(Unit):
    """This happens only if the total is `n` binades above the group."""

    def add(self, total, group, smallest_product):
        is_hit = total < 0 and group and exponent(total) - exponent(group) == self.n
        return nearest(total + group - is_hit)


class SubnormalTotalHasHiddenBit(Unit):
    def add(self, total, group, smallest_product):
        is_hit = total and group and exponent(total) < -126
        return nearest(total + group + (signed(1 << POINT - 127, total) if is_hit else 0))


class ZeroGroupShiftsTheTotal(Unit):
    """A group that cancels to zero still cuts the total, `n` bits below the smallest product."""

    def add(self, total, group, smallest_product):
        return nearest(total + group) if group else cut(total, smallest_product.bit_length() - self.n)


class GroupOverflowsEarly(Unit):
    """A group beyond the range of f32 is infinite, though the total might bring it back."""

    def add(self, total, group, smallest_product):
        return signed(math.inf, group) if exponent(group) > 127 else nearest(total + group)


class InfinityTimesSubnormalIsNan(Unit):
    """This happens only in lane `n`, where the infinity is in the first operand."""

    def multiply(self, k, a, b):
        is_hit = k % 32 == self.n and a[k] in (math.inf, -math.inf) and b.is_subnormal(k)
        return math.nan if is_hit else super().multiply(k, a, b)


class NanTimesInfinityIsInfinity(Unit):
    """This happens only in lane `n`, where the infinity is in the first operand."""

    def multiply(self, k, a, b):
        is_hit = k % 32 == self.n and a[k] in (math.inf, -math.inf) and b[k] != b[k]
        return a[k] if is_hit and b.scales[k // 32] != 255 else super().multiply(k, a, b)


@dataclass
class Row:
    type: str
    codes: list
    scales: list

    def __getitem__(self, k):
        return dot_oracle.whole(self.type, self.codes[k], self.scales[k // 32])

    def smallest(self, block):
        return dot_oracle.whole(self.type, 1, self.scales[block])

    @cached_property
    def used(self):
        return {k for k, code in enumerate(self.codes) if code}

    @cached_property
    def special(self):
        codes = {code for code in set(self.codes) if isinstance(dot_oracle.whole(self.type, code), float)}
        return {k for k, code in enumerate(self.codes) if code in codes or self.scales[k // 32] == 255}

    def is_subnormal(self, k):
        return 0 < self.codes[k] & 0x7F < {"f8E5M2": 4, "f8E4M3FN": 8}[self.type]


def rows_of(operand):
    """Return the rows of a Tensor's first batch. An operand without scales has scales of 1."""
    codes = operand.data[0].tolist()
    scales = [[127] * len(codes[0])] * len(codes) if operand.scales is None else operand.scales[0].tolist()
    return [Row(operand.format.name, *row) for row in zip(codes, scales, strict=True)]


def whole_addend(value):
    return int(math.ldexp(value, POINT)) if math.isfinite(value) else value


def differ(x, y):
    return x != y and (x == x or y == y)
