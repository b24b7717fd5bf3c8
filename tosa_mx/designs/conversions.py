"""The conversions that vectors exist for, and the tensors that each takes and gives.

Here a conversion has one operand and one result. Only files see the deprecated casts'
separate scales, or NVVM's two operands and packed word.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Flag, auto
from functools import cache
from typing import Literal

import numpy as np

from tosa_mx import nvvm
from tosa_mx.designs.blocks import LANE_COUNT, lane_format
from tosa_mx.formats import BOOL, F32, MX, UI8, UI16, BlockFormat, FloatFormat, IntFormat, NumberFormat
from tosa_mx.ir import TensorType
from tosa_mx.numerics import Tensor, cast, is_real
from tosa_mx.spec import operator

Side = Literal["operand", "result"]
Shape = tuple[int, ...]


class CastKind(Flag):
    ENCODE = auto()  # to block-scaled
    DECODE = auto()  # from block-scaled
    PLAIN = auto()
    NVVM = auto()


@dataclass(frozen=True)
class Conversion:
    kind: CastKind
    source: NumberFormat  # of the values, on a side that is block-scaled
    result: NumberFormat
    deprecated: bool = False
    unsigned: bool = False
    relu: bool = False

    @property
    def name(self) -> str:
        if self.kind is CastKind.NVVM:
            return f"nvvm-f32x2-to-{self.result}x2{'-relu' if self.relu else ''}"
        source, result = (short_name(self.element(side)) for side in ("operand", "result"))
        prefix = "deprecated-" if self.deprecated else "unsigned-" if self.unsigned else ""
        return f"{prefix}{source}-to-{result}"

    @property
    def block(self) -> BlockFormat:
        """The format of the side that is block-scaled."""
        return MX[self.source if self.kind is CastKind.DECODE else self.result]

    @property
    def lanes(self) -> int:
        """The number of elements that are converted together."""
        return {CastKind.PLAIN: 1, CastKind.NVVM: 2}.get(self.kind, LANE_COUNT)

    @property
    def row_noun(self) -> str:
        """The word that messages use for those elements."""
        return "block" if self.lanes == LANE_COUNT else "result"

    @property
    def rounds(self) -> bool:
        """Whether the cast has a rounding step, which a cast between integers or to a boolean lacks."""
        return self.result is not BOOL and (is_real(self.source) or is_real(self.result))

    def format(self, side: Side) -> NumberFormat:
        return self.source if side == "operand" else self.result

    def has_scales(self, side: Side) -> bool:
        return self.kind is (CastKind.DECODE if side == "operand" else CastKind.ENCODE)

    def element(self, side: Side) -> NumberFormat | BlockFormat:
        return self.block if self.has_scales(side) else self.format(side)

    def lane_bits(self, side: Side) -> int:
        """Return the number of bits that an element takes in a packed word."""
        if self.kind is CastKind.NVVM and side == "result":
            return self._nvvm_word.bits // 2
        return self.format(side).bits

    def expected(self, operand: Tensor) -> Tensor:
        """Return the result that TOSA, or PTX for an NVVM conversion, defines."""
        if self.kind is not CastKind.NVVM:
            return cast(operand, self.element("result"), input_unsigned=self.unsigned)
        convert = getattr(nvvm, f"convert_f32x2_to_f{self.result.bits}x2")
        destination = () if self._nvvm_word is UI8 else (self.result.name,)
        words = convert(operand.data[:, 1], operand.data[:, 0], *destination, relu=self.relu)
        return self.join("result", [Tensor(self._nvvm_word, words)])

    def ports(self, side: Side, shape: Shape) -> dict[str, TensorType]:
        """Return the tensors that the operation takes or gives, under their names in an npz."""
        if self.kind is CastKind.NVVM:
            if side == "operand":
                return dict.fromkeys("ab", TensorType(shape[:1], F32))
            return {"out0": TensorType(shape[:1], self._nvvm_word)}
        stem = "arg" if side == "operand" else "out"
        if self.deprecated and self.has_scales(side):
            scales = TensorType(self.block.scale_shape(shape), self.block.scale)
            return {f"{stem}0": TensorType(shape, self.block.value), f"{stem}1": scales}
        return {f"{stem}0": TensorType(shape, self.element(side))}

    def split(self, side: Side, tensor: Tensor) -> list[Tensor]:
        """Split a tensor into one for each of `ports`."""
        if self.kind is CastKind.NVVM:
            low, high = tensor.data.T  # the lanes are in memory order, so `a` is the second
            if side == "operand":
                return [Tensor(F32, high), Tensor(F32, low)]
            word = self._nvvm_word
            return [Tensor(word, (high.astype(word.storage) << self.lane_bits(side)) | low)]
        if self.deprecated and tensor.scales is not None:
            return [Tensor(tensor.format, tensor.data), Tensor(self.block.scale, tensor.scales)]
        return [tensor]

    def join(self, side: Side, parts: Sequence[Tensor]) -> Tensor:
        """Join the tensors of `ports` into one, as the inverse of `split`."""
        if self.kind is CastKind.NVVM:
            if side == "operand":
                return Tensor(F32, np.stack([parts[1].data, parts[0].data], axis=1))
            high, low = np.divmod(parts[0].data, 1 << self.lane_bits(side))
            return Tensor(self.result, np.stack([low, high], axis=1).astype(np.uint8))
        return Tensor(self.block, parts[0].data, parts[1].data) if len(parts) == 2 else parts[0]

    @property
    def _nvvm_word(self) -> IntFormat:
        return UI8 if self.result.bits == 4 else UI16


def short_name(element: NumberFormat | BlockFormat) -> str:
    """Return a type's name within a conversion's, such as `f32`, `mxf4E2M1FN` or `mxint8`."""
    if isinstance(element, BlockFormat):
        return "mx" + element.value.name.removeprefix("mx")
    return element.name


@cache
def conversions() -> dict[str, Conversion]:
    """Return every cast by name: CAST's rows, their unsigned forms, the deprecated casts and NVVM's."""
    rows = sorted(
        (conversion_between(*row.types) for row in operator("tosa.cast").rows), key=lambda row: row.kind.value
    )
    unsigned = [
        Conversion(row.kind, row.source, row.result, unsigned=True)
        for row in rows
        if row.kind is CastKind.PLAIN and isinstance(row.source, IntFormat) and row.source is not BOOL
    ]
    deprecated = [
        Conversion(kind, _number(row.types[0]), _number(row.types[-1]), deprecated=True)
        for kind, direction in ((CastKind.ENCODE, "to"), (CastKind.DECODE, "from"))
        for row in operator(f"tosa.cast_{direction}_block_scaled").rows
    ]
    nvidia = [
        Conversion(CastKind.NVVM, F32, format, relu=relu)
        for format in MX
        if isinstance(format, FloatFormat)
        for relu in (False, True)
    ]
    return {conversion.name: conversion for conversion in (*rows, *unsigned, *deprecated, *nvidia)}


def conversion_between(source: object, result: object) -> Conversion:
    """Return the conversion that a CAST between these element types is."""
    if isinstance(result, BlockFormat):
        return Conversion(CastKind.ENCODE, _number(source), lane_format(result))
    if isinstance(source, BlockFormat):
        return Conversion(CastKind.DECODE, lane_format(source), _number(result))
    return Conversion(CastKind.PLAIN, _number(source), _number(result))


def _number(element: object) -> NumberFormat:
    assert isinstance(element, NumberFormat)
    return element
