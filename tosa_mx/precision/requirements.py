"""Chooses the precision requirement of each operator. One that no table here names must be exact."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tosa_mx.formats import BOOL, MX, FloatFormat
from tosa_mx.ir import Operation
from tosa_mx.numerics import Array, Tensor, cast, code_dtype, decode, encode, is_real, real_values
from tosa_mx.precision.accuracy import inaccurate_beyond, useful_error
from tosa_mx.precision.allowance import Allowance, Evaluate, bounded, exactly
from tosa_mx.precision.bounds import BOUNDS, TABULATED, Evaluation
from tosa_mx.precision.casts import (
    cast_allowance,
    inexact_rescale_allowance,
    scale_violations,
    to_block_allowance,
)
from tosa_mx.precision.products import product_allowance
from tosa_mx.precision.readings import (
    COMPARISONS,
    SEARCHES,
    order_is_open,
    other_readings,
    without_subnormals,
)
from tosa_mx.precision.sums import DEPRECATED_DOT_PRODUCTS, DOT_PRODUCTS, dot_allowances
from tosa_mx.support.errors import Problem

CASTS = ("tosa.cast", "tosa.cast_to_block_scaled", "tosa.cast_from_block_scaled")
_SUMS = (*DOT_PRODUCTS, *DEPRECATED_DOT_PRODUCTS)
_INEXACT = (*BOUNDS, *_SUMS, "tosa.reduce_product")
# These may flush their subnormal operands. A cast between floats may too, which `cast_allowance` allows for.
_FLUSHING = (*_INEXACT, *TABULATED, *COMPARISONS)
# These may give a zero of either sign.
_CHOICES = (
    *("tosa.maximum", "tosa.minimum", "tosa.clamp", "tosa.reduce_max", "tosa.reduce_min"),
    *("tosa.max_pool2d", "tosa.max_pool2d_adaptive"),
)


def is_determined(operation: Operation, operands: Sequence[Tensor], results: Sequence[Tensor]) -> bool:
    """Return whether every conforming implementation has these results, so that they need not be given.

    A constant counts, although its subnormals may be flushed: `allowances` allows for that where it is used.
    """
    if not results or _has_tolerance(operation, results):
        return False
    if operation.name in (*COMPARISONS, *SEARCHES):
        return not order_is_open(operation, operands, results[0])
    if operation.name in CASTS:
        if results[0].format is BOOL:
            return without_subnormals(operands[0]) is operands[0]
        return not np.isnan(real_values(operands[0])).any()  # no integer is right for a NaN
    if operation.name not in (*_CHOICES, *TABULATED):
        return True
    if any(without_subnormals(each) is not each for each in operands):
        return False
    return operation.name not in _CHOICES or not any(map(_has_negative_zero, operands))


def _has_negative_zero(tensor: Tensor) -> bool:
    format = tensor.format
    return isinstance(format, FloatFormat) and format.sign_bit in tensor.data.view(code_dtype(format))


def _has_tolerance(operation: Operation, results: Sequence[Tensor]) -> bool:
    """Return whether conforming implementations can differ, in more than subnormals and the sign of zero."""
    attributes = operation.attributes
    if operation.name == "tosa.rescale":
        return attributes["rounding_mode"] == "INEXACT_ROUND"
    if operation.name == "tosa.resize" and attributes["mode"] != "BILINEAR":
        return results[0].scales is not None
    return operation.name in (*_INEXACT, *CASTS) and is_real(results[0].format)


def allowances(
    operation: Operation,
    operands: Sequence[Tensor],
    expected: Sequence[Tensor],
    actual: Sequence[Tensor],
    evaluate: Evaluate,
    *,
    flushable: Sequence[bool] = (),
) -> list[Allowance]:
    """Judge each of an implementation's results. `expected` is the interpreter's, on the same operands.

    `flushable` marks each operand that the implementation may hold with its subnormals flushed, because it
    comes from a CONST or an IDENTITY whose result was not given.
    """
    with np.errstate(all="ignore"):
        found = _allowances(operation, operands, expected, actual, evaluate)
        readings = other_readings(operation, operands, flushable, operation.name in _FLUSHING)
        while any(_count(found)) and (reading := next(readings, None)):
            with suppress(Problem):  # flushing can break a REQUIRE, as with a subnormal to a negative power
                found = min(found, _allowances(operation, reading, None, actual, evaluate), key=_count)
        return found


def _allowances(
    operation: Operation,
    operands: Sequence[Tensor],
    expected: Sequence[Tensor] | None,
    actual: Sequence[Tensor],
    evaluate: Evaluate,
) -> list[Allowance]:
    """Judge the results under one reading of the operands. `expected` is None if it must be computed."""
    if operation.name in CASTS:
        return _cast_allowances(operation, operands, actual)
    result = actual[0]
    if not _has_tolerance(operation, actual):
        if expected is None:
            expected = [
                Tensor(result.element, encode(real_values(evaluate(operation, operands)[0]), result.format))
            ]
        found = list(map(exactly, expected, actual))
    elif operation.name in _SUMS:
        found = dot_allowances(operation, operands, actual, evaluate)
    elif operation.name == "tosa.rescale":
        found = [inexact_rescale_allowance(operation, operands, result)]
    elif operation.name == "tosa.reduce_product":
        axis = operation.attributes["axis"]
        assert isinstance(axis, int) and isinstance(result.format, FloatFormat)
        found = [product_allowance(real_values(operands[0]), axis, real_values(result), result.format)]
    elif result.scales is not None:  # resize, which may pass through a wider type
        (moved,) = evaluate(operation, operands)
        found = [to_block_allowance(real_values(moved), moved, result)]
    else:
        found = [_function_allowance(operation, operands, result, evaluate)]
    if operation.name in TABULATED and is_real(result.format):
        return [_with_table(found[0], real_values(operands[0]), real_values(result))]
    return found


def _function_allowance(
    operation: Operation, operands: Sequence[Tensor], result: Tensor, evaluate: Evaluate
) -> Allowance:
    """Apply the operator's formula in `BOUNDS`, and mark what it lets pass with few right bits."""
    format, outputs = result.format, real_values(result)
    assert isinstance(format, FloatFormat)
    reference = evaluate(operation, operands)[0].data
    evaluation = Evaluation(format, reference, list(map(real_values, operands)))
    bound = BOUNDS[operation.name](evaluation)
    # A NaN is required whatever its bound. Elsewhere, a bound that is NaN leaves the element free.
    bound = np.select([np.isnan(reference), np.isnan(bound)], [0, np.inf], bound)
    allowance = bounded("within the operator's bound", outputs, reference, bound, format)
    # Where a wave crosses zero, the rounding of its angle alone is larger than the result.
    least_size = np.minimum(np.abs(evaluation.x), 1) if operation.name in ("tosa.sin", "tosa.cos") else 0
    # Many bounds grow with the operand, until they exceed the result: in bf16, tanh(16) may be 0.
    return inaccurate_beyond(useful_error(reference, format, least_size), allowance, outputs, format)


def _with_table(allowance: Allowance, inputs: Array, outputs: Array) -> Allowance:
    """Also apply the table of special values. Each of its entries is the float64 result, with its sign."""
    rule, violations, reference = allowance.rule, allowance.violations, allowance.reference
    is_listed = ((inputs == 0) | np.isinf(inputs)) & ~np.isnan(reference)
    departs = np.asarray(
        is_listed & ((outputs != reference) | (np.signbit(outputs) != np.signbit(reference)))
    )
    below, above = (np.where(is_listed, 0, each) for each in (allowance.below, allowance.above))
    rule = "as tabulated for a zero or an infinity" if departs.flat[np.argmax(violations | departs)] else rule
    return Allowance(rule, np.asarray(violations | departs), reference, below, above, allowance.inaccuracy)


def _cast_allowances(
    operation: Operation, operands: Sequence[Tensor], actual: Sequence[Tensor]
) -> list[Allowance]:
    """Judge a cast. The deprecated cast to blocks has two results: the values and the scales."""
    operand, result = joined(operands), joined(actual)
    found = cast_allowance(operand, result, bool(operation.attributes.get("input_unsigned")))
    if len(actual) == 1:
        return [found]
    # A wrong scale is blamed on the scales alone, and not on its block of values too.
    block = MX[result.format]
    scales = cast(operand, block).scales
    assert scales is not None
    wanted = decode(scales, block.scale)
    wrong = scale_violations(wanted, real_values(actual[1]))
    elements = found._replace(violations=found.violations & ~wrong.repeat(block.size, axis=-1))
    step = np.where(np.isnan(wanted), np.inf, wanted)
    return [elements, Allowance("within one step", wrong, wanted, step / 2, step)]


def joined(planes: Sequence[Tensor]) -> Tensor:
    """Return a cast's operands or results as one tensor. The deprecated casts keep the scales apart."""
    values, *scales = planes
    return Tensor(MX[values.format], values.data, scales[0].data) if scales else values


def _count(found: Sequence[Allowance]) -> tuple[int, int]:
    """Return how many elements break their bound, and how many are not accurate."""
    inaccurate = sum(int(each.inaccuracy.elements.sum()) for each in found if each.inaccuracy)
    return sum(int(each.violations.sum()) for each in found), inaccurate
