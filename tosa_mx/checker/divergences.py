"""The cases in which our verdict differs from tosa-opt's. The data is in `specs/divergences.json`."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from tosa_mx.checker.targets import allowed_features, stated_features
from tosa_mx.ir import Operation, Place, TensorType, Type, Value
from tosa_mx.spec import Target, table
from tosa_mx.support.errors import Problem


class Divergence(NamedTuple):
    name: str
    subject: str
    ours: str
    theirs: str  # completes "tosa-opt ..."
    codes: list[str]  # the codes of the diagnostics that it can apply to
    pattern: str | None  # It applies to the places whose `outline` contains this pattern.
    # tosa-opt checks many rules only in part. It is certain to differ if one of the `sure` patterns is found
    # in `_match_text`, the target allows the feature `given`, and the target does not name `unless`.
    sure: Sequence[str] = ()
    given: str | None = None
    unless: str | None = None

    @property
    def note(self) -> str:
        return f"tosa-opt differs: it {self.theirs}"


@cache
def divergences() -> tuple[Divergence, ...]:
    return tuple(Divergence(name, **fields) for name, fields in table("divergences").items())


def divergences_at(place: Place) -> Iterator[Divergence]:
    text = outline(place)
    return (each for each in divergences() if each.pattern and re.search(each.pattern, text))


def sure_divergence(place: Place, problem: Problem, target: Target) -> Divergence | None:
    """Return the divergence by which tosa-opt accepts our error or rejects our warning, if one is certain."""
    for each in divergences_at(place):
        if (
            problem.code in each.codes
            and each.given in (None, *allowed_features(target))
            and each.unless not in stated_features(target)
            and any(re.search(pattern, _match_text(place, problem)) for pattern in each.sure)
        ):
            return each
    return None


def outline(place: Place) -> str:
    """Return an operation's name and element types, as in `tosa.conv2d f16 f16 f16 f16 f16 -> f16 acc f32`.

    It ends in `?` if a shape is not fully known.
    """
    if not isinstance(place, Operation):
        return "func.func"
    operands, results = ([_element(value.type) for value in side] for side in (place.operands, place.results))
    accumulator = ["acc", str(place.attributes["acc_type"])] if "acc_type" in place.attributes else []
    types = [value.type for value in (*place.operands, *place.results)]
    unknown = any(isinstance(type_, TensorType) and type_.static_shape is None for type_ in types)
    return " ".join([place.name, *operands, "->", *results, *accumulator, *["?"] * unknown])


def _match_text(place: Place, problem: Problem) -> str:
    """Return the text in which the `sure` patterns are searched for.

    For example:
        tosa.tile f32 !tosa.shape<1> -> f32 rank 1 -> 1: output has shape [5], but should have [4]
    """
    sides = (place.operands, place.results) if isinstance(place, Operation) else ()
    return f"{outline(place)} rank {' -> '.join(map(_first_rank, sides))}: {problem.message}"


def _first_rank(values: Sequence[Value]) -> str:
    shape = getattr(values[0].type, "shape", None) if values else None
    return "?" if shape is None else str(len(shape))


def _element(type_: Type) -> str:
    return str(type_.element if isinstance(type_, TensorType) else type_)
