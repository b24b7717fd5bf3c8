"""The grammar's rules for types."""

import re
import struct
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from lark import Token

from tosa_mx.formats import F8E8M0FNU, F64, FORMATS, MX, BlockFormat, format_named
from tosa_mx.ir import (
    Element,
    FunctionType,
    OpaqueType,
    ShapeType,
    TensorType,
    Type,
    block_shape,
    round_exact,
)
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import Problem
from tosa_mx.support.limits import MAX_NESTING
from tosa_mx.text.context import Context
from tosa_mx.text.elements import number_decoder, without_comments, without_types
from tosa_mx.text.problems import TextCode, bad_literal, problem_at
from tosa_mx.text.tokens import size, start

_DIMENSION = re.compile(r"[0-9]+|\?")
_PRINTED_NAN_SCALE = "0xFF"
_DOUBLE_BITS = re.compile(r"0x[0-9A-Fa-f]{16}")


@dataclass(frozen=True)
class WithScales:
    """A block-scaled type, or a tensor of one, that lists its scales."""

    type: Any
    scales: bytes
    offset: int


class TypeRules(Context):
    def plain_type(self, children: list[Token]) -> Type | FunctionType:
        try:
            text = children[0].value
            return _plain_function_type(text) if text[0] == "(" else _plain_type(text)
        except Problem as problem:
            problem.offset = start(children[0])
            raise

    def unscaled_type(self, children: list[Any]) -> Any:
        if isinstance(written := children[0], WithScales):
            remedy = "list them only in the type inside the constant's dense<...>"
            message = "only a constant's data can have scales"
            raise problem_at(written.offset, TextCode.BAD_TYPE, message, remedy)
        return written

    def tensor(self, children: list[Any]) -> TensorType | WithScales:
        head, element, _encoding = children
        shape = _shape(head, start(head))
        if isinstance(element, WithScales) and isinstance(element.type, BlockFormat):
            return WithScales(TensorType(shape, element.type), element.scales, element.offset)
        if not isinstance(element, Element):
            raise problem_at(start(head), TextCode.BAD_TYPE, "a tensor cannot hold tensors or shapes")
        return TensorType(shape, element)

    def scalar_type(self, children: list[Token]) -> Element:
        return _scalar_type(children[0].value)

    def named_type(self, children: list[Any]) -> Any:
        name, body = children
        if body is None and "." not in name:
            return self.aliased(name)
        if name.startswith("!tosa."):
            remedy = "TOSA has !tosa.block_scaled, !tosa.mxint8 and !tosa.shape"
            raise problem_at(start(name), TextCode.BAD_TYPE, f"unknown type {clip(name)}", remedy)
        return OpaqueType(name + (body or ""))

    def shape_type(self, children: list[Token]) -> ShapeType:
        return ShapeType(size(children[0], start(children[0])))

    def block_scaled(self, children: list[Any]) -> BlockFormat | WithScales:
        *fields, scales = children
        # An early revision of MLIR listed the same three fields backwards.
        shape, scale, value = fields if isinstance(fields[0], Token) else reversed(fields)
        element = _block_scaled(shape.strip('"'), scale, value, start(shape))
        return element if scales is None else WithScales(element, scales, start(shape))

    def scales(self, children: list[Token | None]) -> bytes:
        """Return the scale bytes, as f8E8M0FNU. `block_scaled` later refuses any other scale type."""
        if (token := children[0]) is None:
            return b""
        text, offset = without_comments(token), start(token)
        items = [item.strip() for item in text.split(",")]
        items = without_types(items, F8E8M0FNU, offset, self.aliases)
        if _PRINTED_NAN_SCALE in items:
            message = "the scale 0xFF is taken as NaN, which MLIR prints so but reads back as 2^-127"
            remedy = "write a NaN scale as 0x7FF8000000000000"
            warning = Problem(TextCode.AMBIGUOUS, message, remedy, severity="warning", offset=offset)
            self.warnings.append(warning.diagnostic(self.source))
        codes = {item: _scale_code(item, offset) for item in dict.fromkeys(items)}
        return bytes(map(codes.__getitem__, items))

    def function_type(self, children: list[tuple[Type, ...]]) -> FunctionType:
        return FunctionType(*children)

    def types(self, children: list[Type]) -> tuple[Type, ...]:
        return tuple(children)

    type_tuple = types

    def body(self, children: list[Token]) -> str:
        return self.text[children[0].start_pos : children[-1].end_pos]


@lru_cache(maxsize=4096)
def _plain_function_type(text: str) -> FunctionType:
    inputs, _, result = text[1:].partition(") -> ")
    return FunctionType(tuple(map(_plain_type, filter(None, inputs.split(", ")))), (_plain_type(result),))


@lru_cache(maxsize=4096)
def _plain_type(text: str) -> Type:
    keyword, _, inside = text[:-1].partition("<")
    if keyword != "tensor":
        return ShapeType(size(inside, 0))
    element = inside.lstrip("0123456789?x")
    shape = _shape(inside[: -len(element)], 0)
    if not element.endswith(">"):
        return TensorType(shape, _scalar_type(element))
    block, scale, value = element[:-1].partition("<")[2].split(":")
    return TensorType(shape, _block_scaled(block, _scalar_type(scale), _scalar_type(value), 0))


def _scale_code(item: str, offset: int) -> int:
    """Return the byte for one listed scale. As in MLIR, it is read as a double and then rounded."""
    if item == _PRINTED_NAN_SCALE:
        return int(item, 16)
    if item.startswith("0x") and not _DOUBLE_BITS.fullmatch(item):
        message = f"the scale {clip(item)} is ambiguous: MLIR reads hex here as a double, not a scale byte"
        raise problem_at(offset, TextCode.AMBIGUOUS, message, "write its value in decimal, such as 2.0")
    if item.isdecimal():
        raise bad_literal(offset, "a scale must be a float", f"write {clip(item)}.0")
    (value,) = struct.unpack("<d", number_decoder([item], F64, offset)())
    if value < 0:
        raise bad_literal(offset, f"the scale {clip(item)} is negative")
    return round_exact(value, F8E8M0FNU)


def _block_scaled(shape: str, scale: Any, value: Any, offset: int) -> BlockFormat:
    offered = MX.values()
    for what, found, allowed in (
        ("block shape", shape, dict.fromkeys(map(block_shape, offered))),
        ("scale type", scale, dict.fromkeys(block.scale for block in offered)),
        ("value type", value, MX),
    ):
        if found not in list(allowed):  # what was written may not be hashable
            message = f"{clip(str(found))} is not a {what} of !tosa.block_scaled"
            raise problem_at(offset, TextCode.BAD_TYPE, message, f"use {' or '.join(map(str, allowed))}")
    return MX[value]


def _shape(head: str, offset: int) -> tuple[int | None, ...] | None:
    if head.count("x") > MAX_NESTING:
        message = f"a tensor has more dimensions than the limit of {MAX_NESTING}"
        raise problem_at(offset, TextCode.LIMIT, message)
    if "*" in head:
        return None
    return tuple(None if text == "?" else size(text, offset) for text in _DIMENSION.findall(head))


def _scalar_type(name: str) -> Element:
    return format_named(name) if name in FORMATS or "mx" in name else OpaqueType(name)
