"""The grammar's rules for `loc(...)`. A tree of locations is reduced to one name and one position."""

from dataclasses import dataclass
from typing import Any

from lark import Token

from tosa_mx.ir import OpaqueAttribute, Operation, take_marks
from tosa_mx.support.diagnostics import clip
from tosa_mx.text.context import Context, amend, text_parts
from tosa_mx.text.problems import TextCode, problem_at
from tosa_mx.text.tokens import start, unquote


@dataclass(frozen=True, slots=True)
class Location(OpaqueAttribute):
    text: str = "loc(unknown)"
    position: str | None = None  # `model.py:3:4`
    name: str | None = None  # usually the name of a layer
    pending_alias: Token | None = None  # an alias that is not defined yet

    @property
    def description(self) -> str | None:
        if self.name and self.position:
            return f"{self.name} at {self.position}"
        return self.name or self.position


class LocationRules(Context):
    def first_known(self, places: list[Location]) -> Location:
        return Location(
            position=next((place.position for place in places if place.position), None),
            name=next((place.name for place in places if place.name), None),
            pending_alias=next((place.pending_alias for place in places if place.pending_alias), None),
        )

    def fused(self, children: list[Any]) -> Location:
        metadata, *places = children
        if isinstance(metadata, str):
            take_marks(metadata, self.marked_rules)
        return self.first_known(places)

    def file_position(self, children: list[Any]) -> Location:
        file, line, column, *_range_end = children
        return Location(position=":".join(filter(None, (unquote(file), line, column))))

    def named_place(self, children: list[Any]) -> Location:
        name, inner = children
        name = take_marks(unquote(name), self.marked_rules)
        return self.first_known([Location(name=name), inner or Location()])

    def place_alias(self, children: list[Token]) -> Location:
        (name,) = children
        return self._defined_place(name) if name in self.aliases else Location(pending_alias=name)

    def locate(self, operation: Operation, place: Location) -> None:
        if (pending_alias := place.pending_alias) is None:
            amend(operation, location=place.description)
        else:
            self.deferred.append(
                lambda: amend(
                    operation,
                    location=self.first_known([place, self._defined_place(pending_alias)]).description,
                )
            )

    def _defined_place(self, name: Token) -> Location:
        if not isinstance(place := self.aliases.get(name), Location):
            raise problem_at(start(name), TextCode.BAD_ALIAS, f"{clip(name)} is not defined as a location")
        self.count_expansion(text_parts(place.description or ""), name)
        return place
