"""Operator signatures and type rows."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

from tosa_mx.formats import FORMATS
from tosa_mx.ir.types import BlockScaledType, Element
from tosa_mx.spec.tables import table

# The specification gives these in prose.
_DEFAULTS: dict[tuple[str, str], bool | str] = {("enum", "nan_mode"): "PROPAGATE"}

ValueKind = Literal["tensor", "tensors", "shape", "shapes"]
AttributeKind = Literal["int", "ints", "bool", "string", "enum", "type", "scalar", "constant", "region"]


@dataclass(frozen=True)
class Argument:
    name: str
    kind: ValueKind | AttributeKind
    enum: str | None = None
    element: str | None = None  # a type variable, or a format's name
    scale_element: str | None = None
    shape: str | None = None  # such as `[N,IH,IW,C]`
    rank: tuple[str, str] | None = None  # least and greatest, such as `1` and `MAX_RANK`
    optional: bool = False
    constant_under: tuple[str, ...] = ()  # profiles under which it must be a compile-time constant
    variable_under: tuple[str, ...] = ()  # extensions that lift that
    level_limits: tuple[tuple[str, str], ...] = ()  # an expression, and the limit on it

    @property
    def default(self) -> bool | str | None:
        return False if self.optional and self.kind == "bool" else _DEFAULTS.get((self.kind, self.name))

    @property
    def cases(self) -> dict[str, str | None]:
        """An enum's cases, each with the extension that it needs."""
        return dict(table("operators")["enums"][self.enum])


class TypeRow(NamedTuple):
    types: tuple[Element | str, ...]  # one for each type variable; a str where that is no type, as `256`
    needs: tuple[frozenset[str], ...]  # any one of these sets of profiles and extensions
    version: str


@dataclass(frozen=True, eq=False)
class Operator:
    name: str  # `tosa.add`
    group: str
    inputs: tuple[Argument, ...]
    attributes: tuple[Argument, ...]  # regions too
    outputs: tuple[Argument, ...]
    type_variables: tuple[str, ...]
    rows: tuple[TypeRow, ...]


@cache
def _facts() -> dict[str, Any]:
    specified = table("operators")["operators"]
    extra = {
        name: specified.get(facts.get("like"), {}) | facts for name, facts in table("mlir_operators").items()
    }
    return {f"tosa.{name}": facts for name, facts in (specified | extra).items()}


def operator_names() -> tuple[str, ...]:
    return tuple(_facts())


def find_operator(name: str) -> Operator | None:
    return operator(name) if name in _facts() else None


@cache
def operator(name: str) -> Operator:
    facts = _facts()[name]
    inputs, attributes, outputs = (
        tuple(
            Argument(**{key: _frozen(value) for key, value in fields.items()}) for fields in facts[category]
        )
        for category in ("inputs", "attributes", "outputs")
    )
    rows = tuple(
        TypeRow(tuple(map(_element, types)), tuple(map(frozenset, needs)), version)
        for types, needs, version in facts["rows"]
    )
    return Operator(name, facts["group"], inputs, attributes, outputs, tuple(facts["type_variables"]), rows)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@cache
def _element(name: str) -> Element | str:
    _, block_scaled, value = name.partition("block_scaled:")
    return BlockScaledType(FORMATS[value]) if block_scaled else FORMATS.get(name, name)
