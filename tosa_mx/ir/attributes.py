"""Attribute values.

Readers give the attributes in an operator's signature one form, whatever their spelling:

| In the signature                         | In the IR                            |
|------------------------------------------|--------------------------------------|
| `int`, `bool`, `string`                  | int, bool, str                       |
| `ints`                                   | a tuple of ints                      |
| `enum`                                   | the case's name, a str               |
| `type`                                   | an element type                      |
| `scalar` (CLAMP's bounds)                | Scalar                               |
| `constant`                               | Constant                             |

A value that does not fit its signature is kept as it was read, for the checker to report.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NoReturn, TypeAlias

from tosa_mx.formats import F32, FloatFormat, NumberFormat, value_format
from tosa_mx.ir.literals import round_exact
from tosa_mx.ir.types import FunctionType, OpaqueType, TensorType, Type
from tosa_mx.support.errors import UnsupportedError, cannot_convert


@dataclass(frozen=True, slots=True)
class Scalar:
    """A typed number, such as `1.5 : f16`."""

    format: NumberFormat
    code: int

    @property
    def value(self) -> float:
        return self.format.value_of(self.code)


@dataclass(frozen=True, slots=True)
class DenseArray:
    """`array<i64: 1, 2>`."""

    format: NumberFormat
    values: tuple[Scalar, ...]


@dataclass(frozen=True, slots=True)
class Symbol:
    """`@name`."""

    name: str


@dataclass(frozen=True, slots=True)
class OpaqueAttribute:
    """An attribute that TOSA does not use. It is kept as text that MLIR can read back."""

    text: str


UNIT = OpaqueAttribute("unit")  # the value of an attribute that is written as a key alone


@dataclass(frozen=True, slots=True)
class TargetEnvironment:
    """`#tosa.target_env<...>`. Its names are kept as written, and the checker validates them."""

    spec_version: str
    level: str
    profiles: tuple[str, ...]
    extensions: tuple[str, ...]
    offset: int | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Constant:
    """A tensor's data, decoded only when something asks for it.

    The reader has checked that the data fits `type`, whose shape is static. Decoding gives one code for
    each element, little-endian in `format.code_bytes` bytes, with nothing packed; one code alone is a splat.
    """

    type: TensorType
    decode: Callable[[], bytes | memoryview] = field(repr=False)
    scales: bytes | None = field(default=None, repr=False)  # a byte for each block, if block-scaled
    # The reason that there is no data, such as an elided resource or a type from another dialect. If this is
    # set, `decode` raises it as an error.
    unavailable: str | None = None
    resource: str | None = None  # the name of a `dense_resource` whose data the file lacks

    @classmethod
    def from_numbers(cls, type_: TensorType, numbers: Iterable[float]) -> "Constant":
        """Return a small constant that holds `numbers`. A single number makes a splat."""
        format = type_.element
        assert isinstance(format, NumberFormat)
        if isinstance(format, FloatFormat):
            codes = (round_exact(number, format) for number in numbers)
        else:
            codes = (int(number) % (1 << format.bits) for number in numbers)
        data = b"".join(code.to_bytes(format.code_bytes, "little") for code in codes)
        return cls(type_, lambda: data)

    @property
    def format(self) -> NumberFormat:
        """The format of the stored codes. Data of an opaque type is always `unavailable`."""
        element = self.type.element
        assert not isinstance(element, OpaqueType)
        return value_format(element)

    @cached_property
    def values(self) -> tuple[float, ...]:
        """Every element as a Python number, without its scale applied. Use this only for small constants."""
        data, width = self.decode(), self.format.code_bytes
        codes = (int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width))
        values = tuple(map(self.format.value_of, codes))
        return values * (self.type.size or 0) if len(values) == 1 else values

    def __reduce__(self) -> tuple[object, ...]:
        # A reader's `decode` is a closure or a view, which pickle cannot send to another process.
        if self.unavailable is None:
            decode: Callable[[], bytes] = partial(bytes, bytes(self.decode()))
        else:
            decode = partial(no_data, self.unavailable)
        return Constant, (self.type, decode, self.scales, self.unavailable, self.resource)


# This is the zero point of a block-scaled operand.
F32_ZERO = Constant.from_numbers(TensorType((1,), F32), [0])


def no_data(reason: str) -> NoReturn:
    """Raise UnsupportedError. This serves as the `decode` of a constant whose data is unavailable."""
    raise UnsupportedError(reason)


Attribute: TypeAlias = (
    "bool | int | str | Scalar | DenseArray | Symbol | OpaqueAttribute | TargetEnvironment | Constant"
    " | Type | FunctionType | tuple[Attribute, ...] | Mapping[str, Attribute]"
)
Attributes: TypeAlias = Mapping[str, Attribute]


def codes_in(constant: Constant) -> bytes | memoryview:
    """Return the constant's codes, laid out as `Constant.decode` gives them, so a splat has only one."""
    if constant.unavailable is not None:
        raise cannot_convert(f"its data cannot be kept: {constant.unavailable}")
    return constant.decode()
