"""A departure that has a name, and two ways to make one."""

from typing import NamedTuple

from tosa_mx.designs.converter import Changes


class Named(NamedTuple):
    """A departure has several variants where its name leaves a detail open."""

    name: str
    description: str  # it follows "matches"
    variants: tuple[Changes, ...]


def with_details(name: str, description: str, base: Changes, *details: Changes) -> Named:
    """`base` as it is, and then with each of the details."""
    return Named(name, description, (base, *({**base, **detail} for detail in details)))


def any_of(name: str, description: str, key: str, *values: object) -> Named:
    return Named(name, description, tuple({key: value} for value in values))
