"""The grammar's rules for attributes, other than constants and locations."""

from dataclasses import dataclass
from typing import Any

from lark import Token

from tosa_mx.formats import F64, I64, NumberFormat
from tosa_mx.ir import (
    UNIT,
    Attribute,
    DenseArray,
    Element,
    OpaqueAttribute,
    Scalar,
    Symbol,
    TargetEnvironment,
    spell,
)
from tosa_mx.spec import in_released_spelling
from tosa_mx.support.diagnostics import quoted
from tosa_mx.text.context import Context
from tosa_mx.text.elements import number_decoder
from tosa_mx.text.problems import TextCode, problem_at
from tosa_mx.text.tokens import code_of, start, unquote

Key = tuple[str, int]  # an attribute's name, and its offset in the text
NamedAttribute = tuple[Key, Attribute]

_TARGET_FIELDS = ("specification_version", "level", "profiles", "extensions")


@dataclass(frozen=True, slots=True)
class EnumCase(OpaqueAttribute):
    """An enum case, such as `IGNORE` or `#tosa.nan_mode<IGNORE>`.

    Its meaning depends on the operator, so `signatures.py` resolves it once that is known.
    """

    case: str


class AttributeRules(Context):
    def dictionary(self, entries: list[NamedAttribute]) -> dict[str, Attribute]:
        attributes = {}
        for (name, offset), value in entries:
            if name in attributes:
                raise problem_at(offset, TextCode.SYNTAX, f"the attribute {quoted(name)} is given twice")
            attributes[name] = value
        return attributes

    def entry(self, children: list[Any]) -> NamedAttribute:
        key, value = children
        return key, UNIT if value is None else value

    def key(self, children: list[Token]) -> Key:
        return unquote(children[0]), start(children[0])

    def number(self, children: list[Any]) -> Attribute:
        text, type_ = children
        if type_ is None and "." not in text:
            return I64.integer_of(code_of(text, I64, start(text)))
        if not isinstance(format := type_ or F64, NumberFormat):
            return OpaqueAttribute(f"{text} : {spell(type_)}")
        return Scalar(format, code_of(text, format, start(text)))

    def string(self, children: list[Any]) -> str:
        return unquote(children[0])

    def word(self, children: list[Any]) -> Attribute:
        name, body = children
        if body is not None or name == UNIT.text:
            return OpaqueAttribute(name + (body or ""))
        return name == "true" if name in ("true", "false") else EnumCase(str(name), str(name))

    def symbol(self, names: list[Token]) -> Attribute:
        return Symbol(unquote(names[0], skip=1)) if len(names) == 1 else OpaqueAttribute("::".join(names))

    def array(self, children: list[Attribute]) -> Attribute:
        return tuple(children)

    def dense_array(self, children: list[Any]) -> Attribute:
        format, *items = children
        if not isinstance(format, NumberFormat):
            return OpaqueAttribute(f"array<{spell(format)}{': ' if items else ''}{', '.join(items)}>")
        codes = (number_decoder([item], format, start(item))() for item in items)
        return DenseArray(format, tuple(Scalar(format, int.from_bytes(code, "little")) for code in codes))

    def named_attribute(self, children: list[Any]) -> Any:
        name, body, type_ = children
        if body is None and "." not in name:
            return self.aliased(name)
        return OpaqueAttribute(name + (body or "") + ("" if type_ is None else f" : {spell(type_)}"))

    def enum(self, children: list[Any]) -> EnumCase:
        kind, (case, _), _tolerated_type = children
        return EnumCase(f"#tosa.{kind.removeprefix('#tosa.')}<{case}>", case)

    def target_environment(self, children: list[Any]) -> TargetEnvironment:
        keyword, *entries = children
        fields = self.dictionary(entries)
        version, level, profiles, extensions = map(fields.get, _TARGET_FIELDS)
        if set(fields) != set(_TARGET_FIELDS) or not (
            isinstance(profiles, tuple) and isinstance(extensions, tuple)
        ):
            example = (
                'specification_version = "1.1.draft", level = "8k", profiles = [pro_fp], extensions = []'
            )
            message = "the target has the wrong fields"
            raise problem_at(start(keyword), TextCode.SYNTAX, message, f"write <{example}>")

        def name(value: Any) -> str:
            if isinstance(value, Element):  # `none` and `bf16` lex as types
                return str(value)
            if not isinstance(value, str | EnumCase):
                message = "the target's fields must hold names, bare or in quotes"
                raise problem_at(start(keyword), TextCode.SYNTAX, message)
            return value if isinstance(value, str) else value.case

        profile_names = tuple(map(name, profiles))
        extension_names = in_released_spelling(map(name, extensions))
        return TargetEnvironment(name(version), name(level), profile_names, extension_names, start(keyword))
