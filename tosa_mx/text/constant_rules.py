"""The grammar's rules for constants: dense, sparse and resources."""

import math
from functools import partial
from typing import Any

from lark import Token

from tosa_mx.formats import BlockFormat, NumberFormat
from tosa_mx.ir import Constant, OpaqueType, TensorType, no_data
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import Problem
from tosa_mx.text.attribute_rules import Key
from tosa_mx.text.context import Context, amend
from tosa_mx.text.elements import listed_items, number_decoder, without_comments, without_types
from tosa_mx.text.hex_data import PACKED_WIDTHS, Decoder, HexDigits, hex_decoder, packed_decoder
from tosa_mx.text.problems import TextCode, bad_literal, problem_at
from tosa_mx.text.sparse import sparse_decoder, split_sparse
from tosa_mx.text.tokens import start
from tosa_mx.text.type_rules import WithScales

_ALIGNMENT_DIGITS = 8  # a resource starts with its alignment, in four bytes

# An entry of the `{-# ... #-}` section: its key, and either a single token or the entries in its braces.
Resource = tuple[Key, list[Any]]


class ConstantRules(Context):
    def dense(self, children: list[Any], typed: bool = False) -> Constant:
        keyword, data, written = children
        constant, shape = _empty_constant(written, start(keyword))
        if isinstance(constant.type.element, OpaqueType):
            return constant
        offset = start(keyword if data is None else data)
        if data is not None and data.startswith('"'):
            digits = HexDigits.quoted_at(self.text, offset, self._end_of_string(data))
            return _set_decoder(constant, hex_decoder(digits, constant.format, math.prod(shape)))
        items = listed_items(without_comments(data or ""), shape, offset)
        if typed:
            items = without_types(items, constant.format, offset, self.aliases)
        return _set_decoder(constant, number_decoder(items, constant.format, offset))

    def typed_dense(self, children: list[Any]) -> Constant:
        keyword, written, data = children
        return self.dense([keyword, data, written], typed=True)

    def sparse(self, children: list[Any]) -> Constant:
        keyword, data, written = children
        constant, shape = _empty_constant(written, start(keyword))
        if isinstance(constant.type.element, OpaqueType):
            return constant
        if data is None:
            return _set_decoder(constant, lambda: bytes(constant.format.code_bytes))
        positions, text = split_sparse(without_comments(data), shape, start(data))
        values = self._sparse_values(text, data, constant.format, len(positions))
        return _set_decoder(constant, sparse_decoder(positions, values, constant.format, math.prod(shape)))

    def dense_resource(self, children: list[Any]) -> Constant:
        keyword, (name, _), written = children
        constant, shape = _empty_constant(written, start(keyword), needs_scales=False)

        def attach() -> None:
            if name not in self.resources:
                _mark_unavailable(constant, f"the data of the resource {quoted(name)} is not in the file")
                amend(constant, resource=name)
            elif not isinstance(constant.type.element, OpaqueType):
                _require_scales(constant.type, constant.scales, start(keyword))
                self._attach_resource(name, constant, math.prod(shape))

        self.deferred.append(attach)
        return constant

    def resource(self, children: list[Any]) -> Resource:
        return children[0], children[1:]

    def metadata(self, sections: list[Resource]) -> None:
        """Record where the data of each builtin resource lies in the text.

        Resources of other dialects and tools are skipped, because they may use the same names.
        """
        for (name, offset), value in _entries_under(_entries_under(sections, "dialect_resources"), "builtin"):
            if name in self.resources:
                raise bad_literal(offset, f"the resource {quoted(name)} is defined twice")
            if not (value and isinstance(blob := value[0], Token) and blob.startswith('"0x')):
                raise bad_literal(offset, f"the resource {quoted(name)} must be a hex string")
            self.resources[name] = start(blob), start(blob) + len(blob)

    def _attach_resource(self, name: str, constant: Constant, count: int) -> None:
        """Give a constant the data of the resource `name`.

        Arm's serializer copies a resource unchanged, and so treats narrow codes as packed. Narrow
        block-scaled codes that take a byte each are therefore marked as unavailable.
        """
        blob = HexDigits.quoted_at(self.text, *self.resources[name])
        digits = blob._replace(start=min(blob.start + _ALIGNMENT_DIGITS, blob.end))
        format, in_blocks = constant.format, isinstance(constant.type.element, BlockFormat)
        whole = count * format.code_bytes
        packed = -(-count * format.bits // 8) if format.bits in PACKED_WIDTHS else whole
        if digits.byte_count not in (whole, packed):
            sizes = packed if in_blocks or packed == whole else f"{whole}, or {packed} packed"
            message = (
                f"the resource {quoted(name)} holds {digits.byte_count} bytes, "
                f"but {count} elements of {format} take {sizes}"
            )
            raise bad_literal(blob.start, message)
        if digits.byte_count != whole:
            _set_decoder(constant, packed_decoder(digits, format.bits, count))
        elif in_blocks and packed != whole:
            reason = (
                f"the resource {quoted(name)} has a byte for each {format}, but Arm's tools read it as packed"
            )
            _mark_unavailable(constant, f"{reason}; pack it, or use dense<...>")
        else:
            _set_decoder(constant, hex_decoder(digits, format, count))

    def _sparse_values(self, text: str, data: Token, format: NumberFormat, count: int) -> Decoder:
        if text.startswith('"') and text.endswith('"') and text in data:
            quote = start(data) + data.index(text)
            return hex_decoder(HexDigits.quoted_at(self.text, quote, quote + len(text)), format, count)
        try:
            items = listed_items(text, (count,), start(data))
        except Problem:
            message = f"a sparse constant needs a value for each of its {count} indices, or one bare value"
            raise bad_literal(start(data), message) from None
        return number_decoder(items, format, start(data))

    @staticmethod
    def _end_of_string(data: Token) -> int:
        end = data.index('"', 1) + 1
        if without_comments(data[end:]):
            raise problem_at(start(data) + end, TextCode.SYNTAX, "expected '>' after the hex string")
        return start(data) + end


def _entries_under(entries: list[Resource], key: str) -> list[Resource]:
    return [part for (name, _), value in entries if name == key for part in value if isinstance(part, tuple)]


def _empty_constant(written: Any, offset: int, needs_scales: bool = True) -> tuple[Constant, tuple[int, ...]]:
    """Return a constant of the written type that has no data yet, and its shape."""
    type_, scales = (written.type, written.scales) if isinstance(written, WithScales) else (written, None)
    if isinstance(type_, OpaqueType):  # a vector, in some other dialect's attribute
        type_ = TensorType((), type_)
    if not isinstance(type_, TensorType) or (shape := type_.static_shape) is None:
        message = f"a constant needs a tensor type of known shape, not {clip(str(type_))}"
        raise problem_at(offset, TextCode.BAD_TYPE, message)
    if math.prod(shape) >> 63:
        raise problem_at(offset, TextCode.BAD_TYPE, "a constant cannot have 2^63 elements or more")
    if needs_scales:
        _require_scales(type_, scales, offset)
    constant = Constant(type_, bytes, scales)
    _mark_unavailable(constant, f"data of the type {clip(str(type_.element))} cannot be read")
    return constant, shape


def _require_scales(type_: TensorType, scales: bytes | None, offset: int) -> None:
    shape = type_.static_shape or ()
    # The checker reports a shape that does not divide into blocks.
    if isinstance(type_.element, BlockFormat) and type_.element.holds(shape):
        blocks = math.prod(type_.element.scale_shape(shape))
        if len(scales or b"") != blocks:
            message = f"the constant has {blocks} blocks, but its type lists {len(scales or b'')} scales"
            remedy = "list one for each block: !tosa.block_scaled<..., {1.0, 2.0}>"
            raise bad_literal(offset, message, remedy)


def _set_decoder(constant: Constant, decode: Decoder) -> Constant:
    amend(constant, decode=decode, unavailable=None)
    return constant


def _mark_unavailable(constant: Constant, reason: str) -> None:
    amend(constant, decode=partial(no_data, reason), unavailable=reason)
