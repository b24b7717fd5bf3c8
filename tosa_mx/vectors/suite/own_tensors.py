"""Makes cast cases from a user's own tensor, and brings such a tensor to the type that a case needs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, Design, Shape, conversions, short_name
from tosa_mx.formats import F32, F64, BlockFormat, FloatFormat, IntFormat, NumberFormat
from tosa_mx.ir import Element
from tosa_mx.numerics import Tensor, cast, decode
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.tensor_files import ListedTensor
from tosa_mx.vectors.stimulus import Stimulus
from tosa_mx.vectors.suite.cases import result_of

_PART_ELEMENTS = 1 << 20  # the most in a case, so that it fits a hex file; half if they have 64 bits
_HIGHEST_RANK = 6  # that level 8k allows

Loader = Callable[[ListedTensor], Tensor]


def is_castable(element: Element) -> bool:
    """Return whether a tensor of this type may stand for one of another float or MX type."""
    return isinstance(element, FloatFormat) and element.bits > 8


def converted(tensor: Tensor, wanted: NumberFormat | BlockFormat, design: Design) -> Tensor:
    """Return the tensor in the wanted type. Blocks are encoded as the design encodes them."""
    if tensor.element == wanted:
        return tensor
    if isinstance(wanted, BlockFormat):
        return result_of(design, Conversion(CastKind.ENCODE, F32, wanted.value), [cast(tensor, F32)])
    return cast(tensor, wanted)


def is_cast_first(listed: ListedTensor, conversion: Conversion) -> bool:
    """Return whether the conversion takes another type than the tensor's. An f64 tensor counts as f32."""
    return conversion.element("operand") != (F32 if listed.type.element is F64 else listed.type.element)


def casts_from(listed: ListedTensor) -> list[Conversion]:
    """Return the conversions of TOSA that can take the tensor, as it is or after a cast."""
    casts = (each for each in conversions().values() if each.kind is not CastKind.NVVM)
    if is_castable(listed.type.element):
        return [each for each in casts if not isinstance(each.element("operand"), IntFormat)]
    return [each for each in casts if not is_cast_first(listed, each)]


def notes_on_casts(listed: ListedTensor, used: Sequence[Conversion], lacks_blocks: bool) -> Iterator[str]:
    """Yield each reason why the tensor is left out of some cases, and each thing that is done to it first."""
    element = listed.type.element
    if not listed.type.size:
        yield "left out, being empty"
    elif not casts_from(listed):
        yield f"left out, as no CAST takes {clip(str(element))}"
    elif lacks_blocks:
        yield f"left out of the block casts, as the last dimension is no multiple of {LANE_COUNT}"
    for wanted in dict.fromkeys(conversion.element("operand") for conversion in used):
        if wanted != element:
            yield f"cast to {short_name(wanted)} first"


def parts_of(
    listed: ListedTensor, label: str, conversion: Conversion, design: Design, load: Loader
) -> Iterator[Stimulus]:
    """Yield the tensor in its own shape, or in runs of blocks if it is too large for one case."""
    size, whole_shape = listed.type.size or 0, listed.type.static_shape or ()
    most = _PART_ELEMENTS // 2 if 64 in (conversion.source.bits, conversion.result.bits) else _PART_ELEMENTS
    is_split, wanted = size > most, conversion.element("operand")
    for number, start in enumerate(range(0, size, most), 1):
        run = slice(start, min(start + most, size))
        shape: Shape = whole_shape
        if is_split or not 0 < len(shape) <= _HIGHEST_RANK:
            count = run.stop - run.start
            shape = (count,) if conversion.kind is CastKind.PLAIN else (count // LANE_COUNT, LANE_COUNT)
        purpose = f"the tensor {quoted(clip(listed.name))}"
        purpose += f", elements {run.start} to {run.stop - 1}" if is_split else ""
        purpose += "" if wanted == listed.type.element else f", cast to {short_name(wanted)}"
        name = f"inputs-{label}-part{number}" if is_split else f"inputs-{label}"
        yield Stimulus(name, purpose, partial(_operand, load, listed, run, conversion, design), shape)


def _operand(
    load: Loader, listed: ListedTensor, run: slice, conversion: Conversion, design: Design, _draws: object
) -> Tensor:
    whole, wanted = load(listed), conversion.element("operand")
    blocks = slice(run.start // LANE_COUNT, run.stop // LANE_COUNT)
    scales = None if whole.scales is None else whole.scales.reshape(-1)[blocks]
    part = Tensor(whole.element, whole.data.reshape(-1)[run], scales)
    part = converted(part, wanted, design)
    if conversion.kind is CastKind.PLAIN and isinstance(conversion.result, IntFormat):
        # The integer that a NaN becomes is unpredictable, so no case may ask for it.
        is_nan = np.isnan(decode(part.data, part.format))
        return Tensor(part.element, np.where(is_nan, np.zeros_like(part.data), part.data))
    return part
