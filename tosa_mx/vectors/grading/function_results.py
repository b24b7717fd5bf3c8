"""Calls a user's function on a case, and reads what it returns by the rules for a result in a file."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tosa_mx.formats import BlockFormat
from tosa_mx.ir import SCALE_SUFFIX, TensorType
from tosa_mx.numerics import Array, BlockScaled, Tensor, as_array, to_user
from tosa_mx.support.errors import Error, UnrepresentableError, UsageError
from tosa_mx.tensor_files import Wanted, fit_inputs
from tosa_mx.vectors.grading.grade import NoResultError
from tosa_mx.vectors.suite import ManifestEntry

Implementation = Callable[..., Any]


def call(function: Implementation, entry: ManifestEntry, operands: Sequence[Tensor], role: str) -> Tensor:
    """Return the function's result for a case. `role` is "function" or "reference", for messages."""
    assert entry.form is not None
    form = entry.form.for_function()
    arguments, [type_] = form.to_ports("operand", operands).values(), form.ports("result").values()
    try:
        returned = function(*(to_user(argument.copy()) for argument in arguments))
    except Exception as error:
        shapes = " and ".join(str(argument.type) for argument in arguments)
        error.add_note(f"tosa_mx.verify called the {role} on the case {entry.name}: {shapes}")
        raise
    try:
        return form.from_ports("result", [_result_of(returned, type_)])[0]
    except (Error, UserWarning) as error:
        reason = error.finding if isinstance(error, UnrepresentableError) else str(error)
        prefix = "the reference has no usable result: " if role == "reference" else ""
        raise NoResultError(prefix + reason) from None


def _result_of(returned: object, type_: TensorType) -> Tensor:
    if returned is None:
        raise UsageError("the function returned None")
    shape, element = type_.static_shape, type_.element
    assert shape is not None
    if not isinstance(element, BlockFormat):
        given = {"result": returned if isinstance(returned, BlockScaled) else _shaped(returned, shape, 1)}
    else:
        codes, scales = _codes_and_scales(returned, element)
        given = {"result": _shaped(codes, shape, element.size)}
        given["result" + SCALE_SUFFIX] = _shaped(scales, shape, element.size)
    with warnings.catch_warnings(action="error", category=UserWarning):  # rounding could hide a fault
        return fit_inputs(given, [Wanted(("result",), type_)])[0].copy()


def _codes_and_scales(returned: object, block: BlockFormat) -> tuple[Array, Array]:
    if isinstance(returned, BlockScaled):
        if returned.value_type != block.value.name:
            raise UsageError(f"the function returned blocks of {returned.value_type}, not of {block.value}")
        return returned.values, returned.scales
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise UsageError(
            f"the function must return a BlockScaled or a pair (codes, scales), not {type(returned).__name__}"
        )
    codes, scales = as_array(returned[0], "the codes"), as_array(returned[1], "the scales")
    if codes.size < scales.size:
        raise UsageError("the function returned (scales, codes); the order is (codes, scales)")
    return codes, scales


def _shaped(returned: Any, shape: tuple[int, ...], lanes: int) -> Array:
    """Give the expected outer shape to a result that is flat or has a block to a row, as many do."""
    array, rows = as_array(returned, "the result"), math.prod(shape[:-1])
    if not shape:
        return array.reshape(()) if array.size == 1 else array
    is_flat = array.ndim == 1 or (array.ndim == 2 and len(array) * lanes == math.prod(shape))
    return array.reshape(*shape[:-1], -1) if is_flat and array.size and not array.size % rows else array
