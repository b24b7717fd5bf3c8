"""Operator signatures and type rows."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

from tosa_mx.formats import FORMATS, MX
from tosa_mx.ir import Attributes, Element
from tosa_mx.spec.tables import table

# The specification gives these defaults only in its prose.
_DEFAULTS: dict[tuple[str, str], bool | str] = {("enum", "nan_mode"): "PROPAGATE"}

ValueKind = Literal["tensor", "tensors", "shape", "shapes"]
AttributeKind = Literal["int", "ints", "bool", "string", "enum", "type", "scalar", "constant", "region"]


@dataclass(frozen=True)
class Argument:
    name: str
    kind: ValueKind | AttributeKind
    enum: str | None = None
    mlir_cases: tuple[str, ...] = ()  # the cases of an enum that only MLIR has
    element: str | None = None  # a type variable, or a format's name
    scale_element: str | None = None
    shape: str | None = None  # such as `[N,IH,IW,C]`
    rank: tuple[str, str] | None = None  # least and greatest, such as `1` and `MAX_RANK`
    optional: bool = False
    constant_under: tuple[str, ...] = ()  # profiles under which it must be a compile-time constant
    variable_under: tuple[str, ...] = ()  # extensions that remove that requirement
    level_limits: tuple[tuple[str, str], ...] = ()  # an expression, and the limit on it

    @cached_property
    def layout(self) -> tuple[str, ...]:
        """The entries of a shape such as `[N,H,W]`. This is empty for a shape that is only a name."""
        return tuple(self.shape[1:-1].split(",")) if self.shape and self.shape.startswith("[") else ()

    @property
    def default(self) -> bool | str | None:
        return False if self.optional and self.kind == "bool" else _DEFAULTS.get((self.kind, self.name))

    @property
    def cases(self) -> dict[str, str | None]:
        """An enum's cases, each with the extension that it needs."""
        return dict.fromkeys(self.mlir_cases) or dict(table("operators")["enums"][self.enum])


class TypeRow(NamedTuple):
    # One entry for each type variable. An entry that is not a type, such as `256`, is a str.
    types: tuple[Element | str, ...]
    needs: tuple[frozenset[str], ...]  # A target must have one of these sets of profiles and extensions.
    version: str


@dataclass(frozen=True, eq=False)
class Operator:
    name: str  # `tosa.add`
    group: str
    inputs: tuple[Argument, ...]
    attributes: tuple[Argument, ...]  # including the regions
    outputs: tuple[Argument, ...]
    type_variables: tuple[str, ...]
    rows: tuple[TypeRow, ...]  # The same types can appear twice, with different needs in a later version.
    successor: str | None = None  # what replaces a deprecated operator

    @cached_property
    def defaults(self) -> Attributes:
        """The value of each attribute that has a default."""
        return {each.name: each.default for each in self.attributes if each.default is not None}


@cache
def _facts() -> dict[str, Any]:
    """Return the specification's operators, with the additions and changes of `mlir_operators.json`."""
    operators = dict(table("operators")["operators"])
    for name, facts in table("mlir_operators").items():
        operators[name] = operators.get(facts.get("like", name), {}) | facts
    return {f"tosa.{name}": facts for name, facts in operators.items()}


def operator_names(*groups: str) -> tuple[str, ...]:
    """Return the names of all operators, or only of those in the given groups."""
    return tuple(name for name, facts in _facts().items() if not groups or facts["group"] in groups)


def find_operator(name: str) -> Operator | None:
    return operator(name) if name in _facts() else None


@cache
def operator(name: str) -> Operator:
    facts = _facts()[name]
    inputs, attributes, outputs = (
        tuple(
            _argument(fields | facts.get("amend", {}).get(fields["name"], {})) for fields in facts[category]
        )
        for category in ("inputs", "attributes", "outputs")
    )
    rows = tuple(
        TypeRow(tuple(map(_element, types)), tuple(map(frozenset, needs)), facts.get("since", version))
        for types, needs, version in facts["rows"]
    )
    variables = tuple(facts["type_variables"])
    return Operator(
        name, facts["group"], inputs, attributes, outputs, variables, rows, facts.get("successor")
    )


def _argument(fields: dict[str, Any]) -> Argument:
    return Argument(**{key: _frozen(value) for key, value in fields.items()})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@cache
def _element(name: str) -> Element | str:
    _, block_scaled, value = name.partition("block_scaled:")
    return MX[FORMATS[value]] if block_scaled else FORMATS.get(name, name)
