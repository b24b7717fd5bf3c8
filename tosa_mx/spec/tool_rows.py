"""Type rows that the specification gained after the commit in use, as Arm's tools have them."""

from collections.abc import Iterator
from functools import cache
from itertools import product

from tosa_mx.formats import F32, FORMATS, MX, BlockFormat
from tosa_mx.ir import Element
from tosa_mx.spec.operators import Operator, TypeRow, operator
from tosa_mx.spec.tables import table
from tosa_mx.spec.target import EXTENSIONS, VERSIONS


@cache
def tool_rows(owner: Operator) -> tuple[TypeRow, ...]:
    """Return the rows that Arm's tools add to an operator.

    Each row needs the extensions that constants of its types need.
    """
    needs = {row.types[0]: row.needs[0] & set(EXTENSIONS) for row in operator("tosa.const").rows}
    specified = {row.types for row in owner.rows}
    return tuple(
        TypeRow(types, (frozenset().union(*(needs[element] for element in types)),), VERSIONS[-1])
        for types in _combinations(owner.name.removeprefix("tosa."))
        if types not in specified
    )


def _combinations(name: str) -> Iterator[tuple[Element, ...]]:
    for entry in table("tool_rows"):
        if name in entry["operators"]:
            for types in product(*map(_elements, entry["types"].values())):
                bound = dict(zip(entry["types"], types, strict=True))
                scaled = (bound[variable] for variable in entry["zero_points"])
                yield (*types, *(F32 if isinstance(each, BlockFormat) else each for each in scaled))


def _elements(names: list[str]) -> Iterator[Element]:
    for name in names:
        yield from MX.values() if name == "block_scaled" else [FORMATS[name]]
