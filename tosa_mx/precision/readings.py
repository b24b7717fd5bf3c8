"""The ways in which an implementation may read its operands: with subnormals flushed, or with -0 below +0."""

from collections.abc import Iterator, Sequence

import numpy as np

from tosa_mx.formats import F64, FloatFormat
from tosa_mx.ir import Operation
from tosa_mx.numerics import Array, Tensor, encode, flushed, real_values
from tosa_mx.precision.ulps import MAY_FLUSH

COMPARISONS = ("tosa.equal", "tosa.greater", "tosa.greater_equal")
SEARCHES = ("tosa.argmax", "tosa.argmin")

_JUST_BELOW_ZERO = -(2.0**-500)  # above every negative number of TOSA's types


def other_readings(
    operation: Operation, operands: Sequence[Tensor], flushable: Sequence[bool], flushes_operands: bool
) -> Iterator[list[Tensor]]:
    """Yield each other list of operands from which a conforming implementation may compute its result.

    `flushable` marks the operands whose subnormals may have been flushed before they reached the operator.
    If the operator itself may flush its operands, it flushes all of them or none.
    """
    readings = [list(operands)]
    for chosen in (flushable, [flushes_operands] * len(operands)):
        if any(chosen):
            reading = [
                without_subnormals(x) if flush else x for x, flush in zip(operands, chosen, strict=True)
            ]
            if reading not in readings:
                readings.append(reading)
                yield reading
    if operation.name in (*COMPARISONS, *SEARCHES) and isinstance(operands[0].format, FloatFormat):
        for reading in readings:
            yield [Tensor(F64, _with_ordered_zeros(real_values(each))) for each in reading]


def order_is_open(operation: Operation, operands: Sequence[Tensor], result: Tensor) -> bool:
    """Return whether a comparison or a search is decided between values that may all be read as zeros."""
    format = operands[0].format
    if not isinstance(format, FloatFormat):
        return False
    first, *others = map(real_values, operands)
    if operation.name in SEARCHES:
        axis = operation.attributes["axis"]
        assert isinstance(axis, int)
        others = [np.take_along_axis(first, np.expand_dims(real_values(result), axis), axis)]
    (second,) = others
    differ = (first != second) | (np.signbit(first) != np.signbit(second))
    if format in MAY_FLUSH:
        first, second = flushed(first, format), flushed(second, format)
    return bool((differ & (first == 0) & (second == 0)).any())


def without_subnormals(tensor: Tensor) -> Tensor:
    """Return the tensor with its subnormals flushed, or the same object if it has none that may be."""
    if tensor.element not in MAY_FLUSH:
        return tensor
    values = real_values(tensor)
    after = flushed(values, tensor.format)
    if np.array_equal(values, after, equal_nan=True):
        return tensor
    return Tensor(tensor.element, encode(after, tensor.format))


def _with_ordered_zeros(values: Array) -> Array:
    return np.where((values == 0) & np.signbit(values), _JUST_BELOW_ZERO, values)
