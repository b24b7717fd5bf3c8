"""The IR's types. `str()` of a type gives its spelling in current MLIR."""

import math
from dataclasses import dataclass

from tosa_mx.formats import F8E4M3FN, F8E5M2, MX, BlockFormat, NumberFormat


@dataclass(frozen=True, slots=True)
class OpaqueType:
    """A type that TOSA does not use, such as `!quant.uniform<...>` or `memref<...>`."""

    text: str

    def __str__(self) -> str:
        return self.text


Element = NumberFormat | BlockFormat | OpaqueType
Dimensions = tuple[int | None, ...]  # None is `?`

# TOSA has these element types only for the data and the scales of MX tensors: fp4, fp6, mxint8 and e8m0.
BARE_MX_TYPES = {part for block in MX.values() for part in (block.value, block.scale)} - {F8E4M3FN, F8E5M2}


@dataclass(frozen=True, slots=True)
class TensorType:
    shape: Dimensions | None  # None is unranked, `*`
    element: Element

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if all of it is known."""
        if self.shape is None or None in self.shape:
            return None
        return self.shape  # type: ignore[return-value]

    @property
    def size(self) -> int | None:
        """The number of elements, if it is known."""
        shape = self.static_shape
        return None if shape is None else math.prod(shape)

    def __str__(self) -> str:
        sizes = ["*"] if self.shape is None else ["?" if size is None else str(size) for size in self.shape]
        return f"tensor<{'x'.join([*sizes, spell(self.element)])}>"


@dataclass(frozen=True, slots=True)
class ShapeType:
    length: int

    def __str__(self) -> str:
        return f"!tosa.shape<{self.length}>"


Type = TensorType | ShapeType | Element


@dataclass(frozen=True, slots=True)
class FunctionType:
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({', '.join(map(spell, self.inputs))}) -> ({', '.join(map(spell, self.results))})"


def spell(type_: Type) -> str:
    """Return a type as it is written in MLIR text.

    This differs from `str` only for a fixed-point type: `str` gives `mxint8`, and this `!tosa.mxint8`.
    """
    return type_.spelling if isinstance(type_, NumberFormat) else str(type_)


def block_shape(block: BlockFormat) -> str:
    """Return the name that MLIR text and flatbuffers use for a block's size."""
    return f"BLOCK_SHAPE_{block.size}"
