"""Lets a lowered model take and give the same files as the model that it came from.

Lowering stores the codes and the scales of an MX input or output as i8. A file may hold those i8 tensors, as
a device would take them, or the MX tensor itself, which is then checked against its original type.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tosa_mx.formats import I8, BlockFormat, NumberFormat, value_format
from tosa_mx.ir import Function, output_names
from tosa_mx.numerics import Array, Tensor
from tosa_mx.port_marks import lowered_outputs
from tosa_mx.tensor_files.fitting import Wanted
from tosa_mx.tensor_files.stored import Stored


def originals_of(wanted: Sequence[Wanted]) -> list[Wanted]:
    """Return the inputs as they were before the model was lowered."""
    return list(dict.fromkeys(item.original or item for item in wanted))


def needs_originals(wanted: Sequence[Wanted], find: Callable[[str], Stored | None]) -> bool:
    """Return whether the arrays lack an i8 tensor that lowering made, so must be for the original model."""
    for item in wanted:
        if item.original and item.original.type != item.type:
            array = next(filter(None, map(find, item.names)), None)
            if array is None or array.format is not I8:
                return True
    return False


def as_lowered(originals: Sequence[Tensor], wanted: Sequence[Wanted]) -> list[Tensor]:
    """Return the wanted inputs, given a tensor for each of `originals_of(wanted)`."""
    tensors, lowered = dict(zip(originals_of(wanted), originals, strict=True)), []
    for item in wanted:
        tensor = tensors[item.original or item]
        if tensor.element != item.type.element:
            bits = tensor.scales if item.holds_scales else tensor.data
            assert bits is not None
            tensor = Tensor(I8, bits.view(np.int8))
        lowered.append(tensor)
    return lowered


def with_original_outputs(results: Mapping[str, Tensor], function: Function) -> dict[str, Tensor]:
    """Return a function's results, with the MX tensor in place of the i8 outputs that lowering made of it.

    A model that is cut down for a device has no names on its outputs, and those stay as the device has them.
    """
    joined, names = dict(results), output_names(function)
    for positions, type_ in lowered_outputs(function):
        if all(function.outputs[position].tensor_name for position in positions):
            name, *scales = (names[position] for position in positions)
            planes: list[Array] = [
                each.data.view(np.uint8) for each in (joined[name], *map(joined.pop, scales))
            ]
            assert isinstance(type_.element, BlockFormat | NumberFormat)
            # The model reads only the low bits of a narrow code, but moves the others along with them.
            planes[0] = planes[0] & ((1 << value_format(type_.element).bits) - 1)
            joined[name] = Tensor(type_.element, *planes)
    return joined
