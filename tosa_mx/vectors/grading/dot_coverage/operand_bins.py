"""The bins for elements, scales and addends.

- `element_pairs` crosses the classes of the two factors with each lane. The classes are zero, subnormal,
  normal, largest and Inf with either sign, and each NaN code.
- `scaled_elements` has the exponent of an element times its scale, which passes the limits of f16, bf16 and
  f32.
- `scale_bytes` has each byte of each operand, over a block that is not all zeros.
- `scale_sums` has the sum of two scales' exponents, over a block whose sum is not zero.
- `addends` crosses the addend's class with the class of the products' sum.
- `addend_exponents` crosses the addend's sign with each exponent.
"""

import itertools

import numpy as np

from tosa_mx.designs import E8M0, LANE_COUNT, LANES, every_value, smallest_normal
from tosa_mx.formats import FloatFormat, NumberFormat
from tosa_mx.numerics import NAN_SCALE, Array, exponent_of, round_to
from tosa_mx.vectors.grading.dot_coverage.bins import Bins
from tosa_mx.vectors.grading.dot_coverage.reach import Reach, exponent_range
from tosa_mx.vectors.grading.dot_coverage.sums import Factor, Sums

_SIDES = ("arg0", "arg1")
_CLASSES = [sign + size for size in ("0", "subnormal", "normal", "largest", "inf") for sign in "+-"]
_NAN = len(_CLASSES)
_SUM_CLASSES = ("0", "a positive sum", "a negative sum", "+inf", "-inf", "nan")
_FURTHEST_EXPONENT = 150  # An element times its scale never goes beyond this, in any of the types.


def _classes_of(values: Array, format: NumberFormat) -> Array:
    """Return an index into `_CLASSES` for each value, or `_NAN`."""
    magnitudes, most_negative = np.abs(values), -format.largest
    if not isinstance(format, FloatFormat):
        most_negative = format.value_of(format.maximum + 1)
    is_largest = (values == format.largest) | (values == most_negative)
    sizes = np.select(
        [values == 0, magnitudes < smallest_normal(format), is_largest, np.isinf(values)], [0, 1, 3, 4], 2
    )
    return np.where(np.isnan(values), _NAN, 2 * sizes + np.signbit(values))


def _element_classes(format: NumberFormat) -> tuple[list[str], Array]:
    """Return the names of a format's classes, of which each NaN code is one, and the class of each code."""
    classes = _classes_of(every_value(format), format)
    nan_codes = np.flatnonzero(classes == _NAN)
    classes[nan_codes] += np.arange(len(nan_codes))
    return _CLASSES + ([f"nan {code:#04x}" for code in nan_codes] or ["nan"]), classes


class OperandBins:
    """Each public attribute is a family of bins, and has its key in the report as its name."""

    def __init__(self, reach: Reach) -> None:
        product, self._result = reach.product, reach.result
        formats, self._has_scales = (product.a, product.b), product.has_scales
        names, self._classes = zip(*map(_element_classes, formats), strict=True)
        self._class_counts = list(map(len, names))
        exist = [
            np.isin(range(len(each)), classes) for each, classes in zip(names, self._classes, strict=True)
        ]
        self.element_pairs = Bins([f"{a} times {b}" for a, b in itertools.product(*names)], 0, LANE_COUNT - 1)
        self.element_pairs.allow_only(np.outer(*exist).reshape(-1, 1) & (reach.lanes > LANES))

        self.scaled_elements = Bins(_SIDES, -_FURTHEST_EXPONENT, _FURTHEST_EXPONENT)
        lowest, highest = np.array([exponent_range(format) for format in formats]).T[..., None]
        exponents = self.scaled_elements.numbers
        self.scaled_elements.allow_only(
            (exponents >= lowest - reach.scale) & (exponents <= highest + reach.scale)
        )

        self.scale_bytes = Bins(_SIDES, 0, NAN_SCALE).allow_only(product.has_scales)
        self.scale_sums = Bins(["exponent"], -2 * E8M0.bias, 2 * E8M0.bias).allow_only(product.has_scales)

        values = np.concatenate([every_value(format) for format in formats])
        infinite, nan = np.isinf(values).any(), product.has_scales or np.isnan(values).any()
        kinds = [
            f"{addend} plus {sum}" for addend, sum in itertools.product([*_CLASSES, "nan"], _SUM_CLASSES)
        ]
        possible = np.tile([True, True, True, infinite, infinite, nan], _NAN + 1)[:, None]
        self.addends = Bins(kinds).allow_only(product.has_addend & possible)
        self.addend_exponents = Bins(("positive", "negative"), reach.lowest_result, reach.result.max_exponent)
        self.addend_exponents.allow_only(product.has_addend)

    def count(self, sums: Sums) -> None:
        """Mark the bins that a case's results fall in."""
        self._count_element_pairs(sums)
        self._count_scaled_elements(sums)
        if self._has_scales:
            for side, factor in enumerate((sums.a, sums.b)):
                self.scale_bytes.mark(
                    factor.elements.any(axis=3, keepdims=True), side, factor.scale_exponents + E8M0.bias
                )
            scale_sums = sums.a.scale_exponents + sums.b.scale_exponents.swapaxes(2, 3)
            self.scale_sums.mark(sums.blocks_used & sums.is_finite[:, None], 0, scale_sums)
        if (addend := sums.addend) is not None:
            products = sums.products
            tests = [np.isnan(products), products == -np.inf, products == np.inf, products < 0, products > 0]
            classes = _classes_of(addend, self._result) * len(_SUM_CLASSES) + np.select(
                tests, [5, 4, 3, 2, 1]
            )
            self.addends.mark(True, classes)
            self.addend_exponents.mark(sums.is_finite, addend < 0, exponent_of(addend))

    def _count_element_pairs(self, sums: Sums) -> None:
        """Count a pair only if nothing else in its two rows is an infinity or a NaN, which would hide it."""
        present = []
        for factor, classes, count in zip((sums.a, sums.b), self._classes, self._class_counts, strict=True):
            is_special = ~np.isfinite(factor.elements)
            others = is_special.sum(axis=(1, 3), keepdims=True) - is_special
            is_seen = (others == 0) & factor.is_in_row & ~factor.has_nan_scale[:, None, :, None]
            batches, blocks, _, lanes = np.nonzero(is_seen)
            table = np.zeros((LANE_COUNT, count, *factor.codes.shape[:2]), bool)
            table[lanes, classes[factor.codes[is_seen]], batches, blocks] = True
            present.append(table.reshape(LANE_COUNT, count, -1))
        # Every row of one operand meets every row of the other, so two classes in one position do meet.
        meet = (present[0] @ present[1].swapaxes(1, 2)).reshape(LANE_COUNT, -1)
        self.element_pairs.mark(meet, np.arange(meet.shape[1]), LANES[:, None])

    def _count_scaled_elements(self, sums: Sums) -> None:
        """Count an element only if it is alone in its row, and gives a result that is finite and not zero."""
        results = round_to(sums.sum, self._result)
        shows = sums.is_finite & (sums.total == 0) & (results != 0) & np.isfinite(results)
        shows &= sums.group != 0
        for side, (factor, other_rows) in enumerate(((sums.a, 2), (sums.b, 1))):
            self.scaled_elements.mark(
                _is_alone(factor) & shows.any(axis=other_rows), side, _top_exponents(factor)
            )


def _is_alone(factor: Factor) -> Array:
    return np.asarray(np.count_nonzero(factor.elements, axis=(1, 3)) == 1)


def _top_exponents(factor: Factor) -> Array:
    """Return the exponent of the largest element times its scale, for each row."""
    return np.asarray((exponent_of(factor.elements).max(axis=3) + factor.scale_exponents[..., 0]).max(axis=1))
