"""A design as the unit on which a whole model runs, and to whose bits a device's values are held."""

import warnings
from collections.abc import Sequence

import numpy as np

from tosa_mx.designs import accumulator
from tosa_mx.designs.accumulator import EXACT, DotOperands, DotProduct
from tosa_mx.designs.conversions import Conversion, conversion_between, conversions
from tosa_mx.designs.converter import TOSA, Choices, convert, deviations
from tosa_mx.designs.record import Design, accumulators_of, choices_of
from tosa_mx.formats import BOOL, MX, BlockFormat, FloatFormat, NumberFormat
from tosa_mx.ir import Operation
from tosa_mx.numerics import Array, Tensor, cast, is_real, real_values, unequal_elements
from tosa_mx.precision import CASTS, joined

_SUMS = "tosa.matmul_t", "tosa.conv2d", "tosa.conv3d", "tosa.transpose_conv2d"
_DEPRECATED_SUMS = "tosa.matmul_t_block_scaled", "tosa.conv2d_block_scaled"


class Emulator:
    """The interpreter's `Unit` for a design."""

    def __init__(self, design: Design, recorded_rule: str | None = None) -> None:
        self.design, self._accumulators = design, accumulators_of(design)
        self._recorded_rule = recorded_rule  # the model's, so that a design which overrides it can say so
        self._said: set[str] = set()

    def cast(
        self, operand: Tensor, to: NumberFormat | BlockFormat, *, input_unsigned: bool, scale_rule: str
    ) -> Tensor:
        if (conversion := _conversion(operand, to, input_unsigned)) is None:
            return cast(operand, to, input_unsigned=input_unsigned, scale_rule=scale_rule)
        return convert(self._choices(conversion, scale_rule), conversion, operand)

    def takes_over_sum(self, a: Tensor, b: Tensor, to: NumberFormat) -> bool:
        """Return whether the design has a sum other than the exact one, which the interpreter computes."""
        if (product := _product(a, b, to)) is None:
            if (a.scales is None) != (b.scales is None) and self.design.accumulator:
                self._say("a product with only one block-scaled operand is summed as without a design")
            elif self._describes_unscaled(a, b, to):
                self._say(
                    f"a product of plain {a.format} and {b.format} is summed as without a design, "
                    "which applies only to the block-scaled products of a model"
                )
            return False
        if self._accumulators.is_open(product):
            self._say(f"the design does not say how {product.name} is summed, so `run` sums it exactly")
        return self._accumulators.of(product) != EXACT

    def multiply(self, a: Tensor, b: Tensor, addend: Tensor | None, to: NumberFormat) -> Tensor:
        product = _product(a, b, to)
        assert product is not None
        return accumulator.expected(self._accumulators.of(product), product, DotOperands(a, b, addend))

    def covers(self, operation: Operation, operands: Sequence[Tensor], results: Sequence[Tensor]) -> bool:
        """Return whether the design says what an operation's results are."""
        if operation.name in CASTS:
            return _cast_of(operation, operands, results) is not None
        if operation.name in _DEPRECATED_SUMS:
            operands = joined(operands[:2]), joined(operands[2:4])
        elif operation.name not in _SUMS:
            return False
        product = _product(operands[0], operands[1], results[0].format)
        return product is not None and not self._accumulators.is_open(product)

    def fixes(self, operation: Operation, operands: Sequence[Tensor], results: Sequence[Tensor]) -> bool:
        """Return whether the design covers an operation, and leaves none of its results open."""
        if operation.name in CASTS and (conversion := _cast_of(operation, operands, results)):
            return not (
                choices_of(self.design, conversion).open or _unpredictable(conversion, operands[0]).any()
            )
        return self.covers(operation, operands, results)

    def mismatches(
        self,
        operation: Operation,
        operands: Sequence[Tensor],
        expected: Sequence[Tensor],
        actual: Sequence[Tensor],
        scale_rule: str,
    ) -> list[Array]:
        """Return, for each result of a covered operation, a mask of the elements that the design forbids."""
        masks = list(map(unequal_elements, expected, actual))
        if operation.name not in CASTS:
            return masks
        conversion, operand = _cast_of(operation, operands, expected), joined(operands)
        assert conversion is not None
        choices = self._choices(conversion, scale_rule)
        wrong = deviations(choices, conversion, operand, joined(expected), joined(actual)).reshape(
            operand.shape
        )
        wrong &= ~_unpredictable(conversion, operand)
        if len(masks) == 1:
            return [wrong]
        # The deprecated cast gives its scales as a second result.
        return [wrong & masks[0], wrong.reshape(*masks[1].shape, -1).any(axis=-1) & masks[1]]

    def _describes_unscaled(self, a: Tensor, b: Tensor, to: NumberFormat) -> bool:
        """Return whether the design has an inexact sum for these factors, as `Design.matmul_t` takes them."""
        if not (isinstance(to, FloatFormat) and a.format in MX and b.format in MX):
            return False
        return self._accumulators.of(DotProduct(a.format, b.format, to, has_scales=False)) != EXACT

    def _choices(self, conversion: Conversion, scale_rule: str) -> Choices:
        choices = choices_of(self.design, conversion)
        if not conversion.has_scales("result"):
            return choices
        if choices.scale_rule == TOSA.scale_rule:
            return choices.changed({"scale_rule": scale_rule})
        if self._recorded_rule not in (None, choices.scale_rule):
            self._say(
                f"the model records the scale rule {self._recorded_rule}, "
                f"which the design's, {choices.scale_rule}, overrides"
            )
        return choices

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warnings.warn(message, stacklevel=1)


def _conversion(operand: Tensor, to: NumberFormat | BlockFormat, input_unsigned: bool) -> Conversion | None:
    """Return the conversion that a cast is, or None if designs have no such conversion."""
    name = conversion_between(operand.element, to).name
    return conversions().get(f"unsigned-{name}" if input_unsigned else name)


def _cast_of(
    operation: Operation, operands: Sequence[Tensor], results: Sequence[Tensor]
) -> Conversion | None:
    is_unsigned = bool(operation.attributes.get("input_unsigned"))
    return _conversion(joined(operands), joined(results).element, is_unsigned)


def _unpredictable(conversion: Conversion, operand: Tensor) -> Array:
    """Return a mask of the NaNs that are cast to an integer, for which no design has a key."""
    if is_real(conversion.result) or conversion.result is BOOL:
        return np.zeros((), bool)
    return np.asarray(np.isnan(real_values(operand)))


def _product(a: Tensor, b: Tensor, to: NumberFormat) -> DotProduct | None:
    if a.scales is None or b.scales is None or not isinstance(to, FloatFormat):
        return None
    return DotProduct(a.format, b.format, to)
