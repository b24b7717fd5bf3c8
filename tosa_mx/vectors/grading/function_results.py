"""Calls a user's function on an operand, and reads what it returns by the rules for a result in a file."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tosa_mx.designs import CastKind
from tosa_mx.diagnosis.casts import Evidence
from tosa_mx.diagnosis.dot_products import DotEvidence
from tosa_mx.formats import BlockFormat
from tosa_mx.ir import SCALE_SUFFIX, TensorType
from tosa_mx.numerics import Array, BlockScaled, Tensor, as_array, to_user
from tosa_mx.support.errors import Error, UnrepresentableError, UsageError
from tosa_mx.tensor_files import Wanted, fit_inputs
from tosa_mx.vectors.grading.grade import CaseResult
from tosa_mx.vectors.suite import DotVectors, ManifestEntry, Vectors, dot_entry_of, entry_of

Implementation = Callable[..., Any]


def run_case(
    function: Implementation, case: Vectors | DotVectors, seed: int
) -> tuple[ManifestEntry, CaseResult]:
    if isinstance(case, DotVectors):
        operands, expected = case.tensors(seed)
        entry = dot_entry_of(case, operands, expected)
        actual = _run(function, case.name, operands, expected.type)
        return entry, actual if isinstance(actual, str) else DotEvidence(operands, expected, actual)
    conversion, (operand, expected) = case.conversion, case.tensors(seed)
    entry = entry_of(case, operand, expected)
    if conversion.kind is CastKind.NVVM:
        [words] = conversion.ports("result", expected.shape).values()
        actual = _run(function, case.name, conversion.split("operand", operand), words)
        actual = actual if isinstance(actual, str) else conversion.join("result", [actual])
    else:
        actual = _run(function, case.name, [operand], expected.type)
    return entry, actual if isinstance(actual, str) else Evidence(operand, expected, actual)


def _run(
    function: Implementation, case_name: str, operands: Sequence[Tensor], type_: TensorType
) -> Tensor | str:
    """The result, or why it cannot be read."""
    try:
        returned = function(*(to_user(_copy(operand)) for operand in operands))
    except Exception as error:
        shapes = " and ".join(str(operand.type) for operand in operands)
        error.add_note(f"tosa_mx.verify called the function on the case {case_name}: {shapes}")
        raise
    try:
        return _result_of(returned, type_)
    except UnrepresentableError as error:
        return error.finding
    except (Error, UserWarning) as error:
        return str(error)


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
    with warnings.catch_warnings(action="error", category=UserWarning):  # rounding could make it exact
        return _copy(fit_inputs(given, [Wanted(("result",), type_)])[0])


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
    """Converters often give a flat array, or a block to a row. Either takes the operand's outer shape."""
    array, rows = as_array(returned, "the result"), math.prod(shape[:-1])
    if not shape:
        return array.reshape(()) if array.size == 1 else array
    is_flat = array.ndim == 1 or (array.ndim == 2 and len(array) * lanes == math.prod(shape))
    return array.reshape(*shape[:-1], -1) if is_flat and array.size and not array.size % rows else array


def _copy(tensor: Tensor) -> Tensor:
    """The function may write to its operand, or use one buffer for all its results."""
    return Tensor(tensor.element, tensor.data.copy(), None if tensor.scales is None else tensor.scales.copy())
