"""Which combinations of element types an operator takes, and what each needs of the target."""

from collections.abc import Iterator
from functools import cache

from tosa_mx.checker.codes import Code
from tosa_mx.checker.needs import DRAFT, Need
from tosa_mx.checker.node import Node, title
from tosa_mx.formats import FORMATS, BlockFormat
from tosa_mx.ir import Element, TensorType
from tosa_mx.spec import LEGACY_MX, Operator, TypeRow, tool_rows
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import Problem

Key = tuple[Element | str, ...]
Options = tuple[frozenset[str], ...]

_ABSENT = "-"  # the tables' scale type where a list has no scales
_TYPE_ATTRIBUTES = {"acc_type": "acc_t", "type": "in_t"}
_NEAREST_ROWS = 3


def type_need(node: Node) -> Need | None:
    """Return what the operation's element types need of the target. Raise if no type row has them."""
    bound = bind_types(node)
    if not node.operator.rows:
        return None
    variables, titles = tuple(bound), tuple(name for name, _ in bound.values())
    key = tuple(element for _, element in bound.values())
    rows = _rows_by_key(node.operator, variables)
    if key not in rows and key in (newer := _rows_by_key(node.operator, variables, of_tools=True)):
        rows = newer
    if key not in rows:
        nearest = sorted(rows, key=lambda row: _distance(key, row))[:_NEAREST_ROWS]
        raise Problem(
            Code.TYPE_COMBINATION,
            f"no profile or extension has {_describe(titles, key)}",
            _cast_remedy(key, rows) if node.operator.name == "tosa.cast" else None,
            tuple(f"nearest legal types: {_describe(titles, row)}" for row in nearest),
        )
    return Need(_describe(titles, key) or "this operator", rows[key])


def enum_needs(node: Node) -> Iterator[Need]:
    if node.operator.rows:  # MLIR's own operators need nothing
        for argument in node.operator.attributes:
            case = node.attributes.get(argument.name)
            if argument.kind == "enum" and (extension := argument.cases[case]):
                yield Need(f"{argument.name} {case}", _with_legacy(frozenset([extension])))


def bind_types(node: Node) -> dict[str, tuple[str, Element | str]]:
    """Return, for each type variable, the first argument that has it and its element type."""
    bound: dict[str, tuple[str, Element | str]] = {}
    for argument, index, type_ in node.values():
        variable = argument.scale_element if index and argument.scale_element else argument.element
        if variable is None or not isinstance(type_, TensorType):
            continue
        name = title(argument, index)
        if variable in FORMATS and type_.element is not FORMATS[variable]:
            raise Problem(Code.ELEMENT_MISMATCH, f"{name} must hold {variable}, not {brief(type_.element)}")
        if variable in node.operator.type_variables:
            first, element = bound.setdefault(variable, (name, type_.element))
            if element != type_.element:
                message = f"{name} holds {brief(type_.element)}, but {first} holds {brief(element)}"
                raise Problem(Code.ELEMENT_MISMATCH, f"{message}; they must be the same")
    for argument in node.operator.inputs:
        if argument.scale_element:
            bound.setdefault(argument.scale_element, ("", _ABSENT))
    for name, variable in _TYPE_ATTRIBUTES.items():
        if name in node.attributes:
            bound[variable] = (name, node.attributes[name])
    return bound


def brief(element: Element | str) -> str:
    return f"block-scaled {element.value}" if isinstance(element, BlockFormat) else clip(str(element))


@cache
def _rows_by_key(
    operator: Operator, variables: tuple[str, ...], of_tools: bool = False
) -> dict[Key, Options]:
    """Return the options that each combination of types needs, keyed by the types of `variables` only."""
    columns = [operator.type_variables.index(variable) for variable in variables]
    rows: dict[Key, Options] = {}
    for row in tool_rows(operator) if of_tools else operator.rows:
        key = tuple(row.types[column] for column in columns)
        rows[key] = tuple(dict.fromkeys((*rows.get(key, ()), *_options(operator, row))))
    return rows


def _options(operator: Operator, row: TypeRow) -> Iterator[frozenset[str]]:
    for features in row.needs:
        # The specification lists no extension or profile for mixed f16 and f32 convolutions. Assume pro_fp.
        features = (features or frozenset(["pro_fp"])) | ({DRAFT} if row.version == DRAFT else set())
        is_planar = not any(isinstance(element, BlockFormat) for element in row.types)
        yield from _with_legacy(features) if is_planar else [features]


def _with_legacy(features: frozenset[str]) -> Options:
    """Return the options for `features`, with one that has `mxfp` in place of the `mx_*` extensions.

    That substitution is allowed only where data and scales are separate tensors.
    """
    replaced = {feature for feature in features if feature.startswith("mx_")}
    if not replaced:
        return (features,)
    return features, (features - replaced) | {LEGACY_MX}


def _describe(titles: tuple[str, ...], key: Key) -> str:
    return ", ".join(f"{name} {brief(e)}" for name, e in zip(titles, key, strict=True) if e != _ABSENT)


def _distance(key: Key, row: Key) -> tuple[int, list[bool]]:
    """Return a sort key for how far `row` is from `key`. Ties favour rows that keep the first operands."""
    changes = [ours != theirs for ours, theirs in zip(key, row, strict=True)]
    return sum(changes), changes


def _cast_remedy(key: Key, rows: dict[Key, Options]) -> str | None:
    source, result = key
    if source == result:
        return "drop the cast, or use tosa.identity"
    steps = (FORMATS["f32"], FORMATS["i32"])
    step = next((step for step in steps if (source, step) in rows and (step, result) in rows), None)
    return None if step is None else f"cast to {step} first, then to {brief(result)}"
