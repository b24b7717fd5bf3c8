"""Takes arrays in memory that already have just the types of a function's inputs.

The rules of `fitting` have nothing to decide about such arrays, and take longer than a small model runs.
"""

from contextlib import suppress
from functools import cache

import numpy as np

from tosa_mx.formats import BOOL, NumberFormat
from tosa_mx.ir import Function
from tosa_mx.numerics import Tensor, format_of
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files.elements import as_booleans
from tosa_mx.tensor_files.fitting import wanted_inputs


class ReadyInputs:
    """Recognises the inputs of one function when they need no fitting."""

    def __init__(self, function: Function) -> None:
        self._wanted = wanted_inputs(function)
        self._is_passed_on = _is_passed_on(function)

    def take(self, given: object, max_bytes: int) -> list[Tensor] | None:
        """Return the inputs if `given` has an array of the very type of each and nothing else, or None."""
        if not isinstance(given, dict | list | tuple) or len(given) != len(self._wanted):
            return None
        tensors = []
        for position, item in enumerate(self._wanted):
            array = given.get(item.names[0]) if isinstance(given, dict) else given[position]
            if type(array) is not np.ndarray or array.shape != item.type.shape or array.nbytes > max_bytes:
                return None
            format = _format_of_whole_bytes(array.dtype.type) if array.dtype.isnative else None
            if format is not item.type.element or item.original is not None:
                return None
            # numpy, like TOSA, takes any byte but zero as true, but a result must hold only 0 and 1.
            needs_tidying = format is BOOL and self._is_passed_on[position]
            data = as_booleans(array) if needs_tidying else array.view(format.storage)
            tensors.append(Tensor(format, data))
        return tensors


def _is_passed_on(function: Function) -> list[bool]:
    """Return whether each input has any use but as the operand of a cast or the condition of a select."""
    assert function.body is not None
    passed_on = {
        operand.name
        for operation in function.body.walk()
        for position, operand in enumerate(operation.operands)
        if position > 0 or operation.name not in ("tosa.cast", "tosa.select")
    }
    return [argument.name in passed_on for argument in function.body.arguments]


@cache
def _format_of_whole_bytes(dtype: type) -> NumberFormat | None:
    """Return the format of a dtype in which every pattern of bits is an element. Any other gives None."""
    with suppress(UsageError):
        format = format_of(dtype)
        if format.bits >= 8 or format is BOOL:
            return format
    return None
