"""One record for each number format.

A *code* is the bit pattern of one element. In arrays and files, an element has its format's `storage` dtype.
That is the native dtype if numpy has one, and otherwise an unsigned integer that holds one code.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError


@dataclass(frozen=True, eq=False, repr=False)
class Format:
    name: str  # as MLIR spells it
    bits: int
    storage: str  # a numpy dtype
    ml_dtype: str | None  # the name in ml_dtypes, for a format that numpy lacks

    @property
    def code_bytes(self) -> int:
        """The bytes that one element takes in a constant."""
        return (self.bits + 7) // 8

    @property
    def is_fixed_point(self) -> bool:
        return False

    @property
    def spelling(self) -> str:
        """The type as it is written in MLIR text. Fixed-point types belong to the TOSA dialect."""
        return f"!tosa.{self.name}" if self.is_fixed_point else self.name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        # Formats compare by identity, so a copy must be the same record.
        return format_named, (self.name,)


@dataclass(frozen=True, eq=False, repr=False)
class IntFormat(Format):
    """An integer, or a fixed-point number when it has fraction bits."""

    signed: bool = True
    fraction_bits: int = 0

    @property
    def is_fixed_point(self) -> bool:
        return self.fraction_bits > 0

    @property
    def minimum(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def maximum(self) -> int:
        return self.minimum + (1 << self.bits) - 1

    @property
    def largest_code(self) -> int:
        return self.maximum

    @property
    def largest(self) -> float:
        return math.ldexp(self.maximum, -self.fraction_bits)

    @property
    def precision(self) -> int:
        """The significant bits of the largest value."""
        return self.maximum.bit_length()

    @property
    def max_exponent(self) -> int:
        return self.precision - 1 - self.fraction_bits

    def integer_of(self, code: int) -> int:
        return code - (1 << self.bits) if code > self.maximum else code

    def value_of(self, code: int) -> float:
        """Return the number that a code stands for. It is an int unless the format has fraction bits."""
        integer = self.integer_of(code)
        return math.ldexp(integer, -self.fraction_bits) if self.fraction_bits else integer


@dataclass(frozen=True, eq=False, repr=False)
class FloatFormat(Format):
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = False
    nan_code: int | None = None  # the canonical positive NaN

    @property
    def signed(self) -> bool:
        return self.bits > self.exponent_bits + self.fraction_bits

    @property
    def sign_bit(self) -> int:
        return 1 << (self.bits - 1) if self.signed else 0

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal number.

        A format without fraction bits has no subnormals and no zero, so its exponent goes one lower.
        """
        return 1 - self.bias if self.fraction_bits else -self.bias

    @cached_property
    def largest_code(self) -> int:
        """The code of the largest finite value. The next code is infinity or NaN, if there is one."""
        reserved = 1 << self.fraction_bits if self.has_infinity else int(self.nan_code is not None)
        return (1 << (self.exponent_bits + self.fraction_bits)) - 1 - reserved

    @cached_property
    def largest(self) -> float:
        return self.value_of(self.largest_code)

    @property
    def precision(self) -> int:
        return self.fraction_bits + 1

    @property
    def max_exponent(self) -> int:
        return (self.largest_code >> self.fraction_bits) - self.bias

    def value_of(self, code: int) -> float:
        magnitude = code & ~self.sign_bit
        if magnitude > self.largest_code:
            value = math.inf if self.has_infinity and magnitude == self.largest_code + 1 else math.nan
        else:
            field, fraction = divmod(magnitude, 1 << self.fraction_bits)
            exponent = max(field - self.bias, self.min_exponent)
            is_normal = field - self.bias >= self.min_exponent
            leading_one = 1 << self.fraction_bits if is_normal else 0
            value = math.ldexp(leading_one + fraction, exponent - self.fraction_bits)
        return math.copysign(value, -1 if code & self.sign_bit else 1)


NumberFormat = IntFormat | FloatFormat


@dataclass(frozen=True, slots=True)
class BlockFormat:
    """`!tosa.block_scaled`: each run of `size` values along the last axis shares one scale."""

    value: NumberFormat
    scale: FloatFormat
    size: int

    def scale_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the shape of the scales, given the shape of the values."""
        return (*shape[:-1], shape[-1] // self.size)

    def holds(self, shape: tuple[int, ...]) -> bool:
        """Return whether a tensor of this shape consists of whole blocks."""
        return bool(shape) and shape[-1] % self.size == 0

    def padded(self, length: int) -> int:
        """Return `length` rounded up to a whole number of blocks."""
        return length + (-length % self.size)

    def __str__(self) -> str:
        return f"!tosa.block_scaled<BLOCK_SHAPE_{self.size}:{self.scale}:{self.value.spelling}>"


BOOL = IntFormat("i1", 1, "bool", None, signed=False)
I4 = IntFormat("i4", 4, "uint8", "int4")
I8 = IntFormat("i8", 8, "int8", None)
I16 = IntFormat("i16", 16, "int16", None)
I32 = IntFormat("i32", 32, "int32", None)
I48 = IntFormat("i48", 48, "int64", None)  # stored as its value, sign-extended
I64 = IntFormat("i64", 64, "int64", None)
INDEX = IntFormat("index", 64, "int64", None)
MXINT8 = IntFormat("mxint8", 8, "uint8", None, fraction_bits=6)

F32 = FloatFormat("f32", 32, "float32", None, 8, 23, True, 0x7FC00000)
F16 = FloatFormat("f16", 16, "float16", None, 5, 10, True, 0x7E00)
BF16 = FloatFormat("bf16", 16, "uint16", "bfloat16", 8, 7, True, 0x7FC0)
F8E4M3FN = FloatFormat("f8E4M3FN", 8, "uint8", "float8_e4m3fn", 4, 3, False, 0x7F)
F8E5M2 = FloatFormat("f8E5M2", 8, "uint8", "float8_e5m2", 5, 2, True, 0x7E)
F6E3M2FN = FloatFormat("f6E3M2FN", 6, "uint8", "float6_e3m2fn", 3, 2)
F6E2M3FN = FloatFormat("f6E2M3FN", 6, "uint8", "float6_e2m3fn", 2, 3)
F4E2M1FN = FloatFormat("f4E2M1FN", 4, "uint8", "float4_e2m1fn", 2, 1)
F8E8M0FNU = FloatFormat("f8E8M0FNU", 8, "uint8", "float8_e8m0fnu", 8, 0, False, 0xFF)

# These formats are not in TOSA, but they appear in models and in related tools.
F64 = FloatFormat("f64", 64, "float64", None, 11, 52, True, 0x7FF8 << 48)
F8E4M3 = FloatFormat("f8E4M3", 8, "uint8", "float8_e4m3", 4, 3, True, 0x7C)
F8E3M4 = FloatFormat("f8E3M4", 8, "uint8", "float8_e3m4", 3, 4, True, 0x78)
UI8, UI16, UI32, UI64 = (IntFormat(f"ui{n}", n, f"uint{n}", None, signed=False) for n in (8, 16, 32, 64))
UNSIGNED_OF: dict[NumberFormat, NumberFormat] = {I8: UI8, I16: UI16, I32: UI32, I64: UI64}

# TOSA's block formats, by the format of their values. No others are offered.
MX: dict[NumberFormat, BlockFormat] = {
    value: BlockFormat(value, F8E8M0FNU, 32)
    for value in (F8E4M3FN, F8E5M2, F6E3M2FN, F6E2M3FN, F4E2M1FN, MXINT8)
}

FORMATS: dict[str, NumberFormat] = {
    record.name: record for record in list(globals().values()) if isinstance(record, NumberFormat)
}


_Plain = TypeVar("_Plain")  # a number format, or an element type that we do not know


def value_format(element: BlockFormat | _Plain) -> NumberFormat | _Plain:
    """Return the format of the codes that a tensor of these elements stores."""
    return element.value if isinstance(element, BlockFormat) else element


def span_bits(format: NumberFormat) -> int:
    """Return the width of a fixed-point number that could hold every finite magnitude of the format."""
    return int(format.largest / format.value_of(1)).bit_length()


def format_named(name: str) -> NumberFormat:
    """Look up a type name that a user typed."""
    try:
        return FORMATS[MXINT8.name if name in ("mxi8", "!tosa.mxint8") else name]
    except KeyError:
        raise UsageError(f"unknown type {quoted(name)}; the types are {', '.join(FORMATS)}") from None
