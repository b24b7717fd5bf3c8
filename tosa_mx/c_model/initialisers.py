"""Writes constants as C."""

import textwrap
from collections.abc import Iterable, Mapping

from tosa_mx import __version__


def braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def header(origin: str, definitions: Mapping[str, Iterable[object]]) -> str:
    """Return a file that defines a constant for each declaration, from its elements or fields."""
    constants = (f"static const {name} = {braced(items)};" for name, items in definitions.items())
    wrapped = (
        textwrap.fill(each, 110, subsequent_indent="    ", break_on_hyphens=False) for each in constants
    )
    return "\n\n".join([f"/* Written by tosa-mx {__version__} {origin} */", *wrapped]) + "\n"
