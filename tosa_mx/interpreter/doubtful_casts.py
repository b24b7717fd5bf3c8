"""Stops a run at a cast whose result could not be trusted, rather than let it flow into the outputs."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from tosa_mx.formats import BOOL, I8, IntFormat
from tosa_mx.interpreter.failures import index_at
from tosa_mx.interpreter.hook import Hook, Site
from tosa_mx.ir import Model, Operation, Region, all_operations, modules, stored_type
from tosa_mx.numerics import Array, Tensor, decode_f32, greatest, is_real, map_elements
from tosa_mx.support.errors import Problem

_CODE = "doubtful-cast"


class DoubtfulCasts(Hook):
    """Refuses a cast of NaN to an integer, and an exported cast that saturates where PyTorch would not."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def _casts_from_torch(self) -> set[Operation]:
        regions = [function.body for module in modules(self._model) for function in module.functions]
        regions += [region for operation in all_operations(self._model) for region in operation.regions]
        return {cast for region in regions if region for cast in _truncating_casts(region)}

    def before(self, site: Site, operation: Operation, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        if operation.name != "tosa.cast" or not is_real(operands[0].format):
            return operands
        element = stored_type(operation.results[0].type).element
        if not isinstance(element, IntFormat) or is_real(element) or element is BOOL:
            return operands
        largest = greatest(operands[0])
        if math.isnan(largest):
            index = _first(np.isnan, operands[0])
            raise Problem(
                _CODE,
                f"it meets a NaN at index {index}, and the specification gives no integer for that",
                "pass --allow-overflow to go on with the integer that Arm's model gives",
                severity="unsupported",
            )
        if element is I8 and largest > I8.maximum and operation in self._casts_from_torch:
            index = _first(lambda numbers: numbers > I8.maximum, operands[0])
            raise Problem(
                _CODE,
                f"it saturates at 127 at index {index}, which PyTorch does not. This is how torch-mlir "
                "exports a cast to uint8, which it writes as i8",
                "export with a wider type, or pass --allow-overflow to saturate as TOSA does",
                severity="unsupported",
            )
        return operands


def _truncating_casts(region: Region) -> Iterator[Operation]:
    """Yield the casts of `select(negative, ceil(x), floor(x))`, which is torch-mlir's cast to an integer."""
    writers = {value.name: operation for operation in region.operations for value in operation.results}
    for operation in region.operations:
        choice = writers.get(operation.operands[0].name) if operation.name == "tosa.cast" else None
        if choice and choice.name == "tosa.select":
            branches = [writers.get(value.name) for value in choice.operands[1:]]
            if [branch and branch.name for branch in branches] == ["tosa.ceil", "tosa.floor"]:
                yield operation


def _first(test: Callable[[Array], Array], tensor: Tensor) -> list[int]:
    """Return the index of the first element that passes the test. There must be one."""
    passes = map_elements(lambda codes: test(decode_f32(codes, tensor.format)), tensor.data, bool)
    return list(index_at(int(np.argmax(passes)), passes.shape))
