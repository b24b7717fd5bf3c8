"""What a model needs of a target."""

from collections.abc import Iterable
from typing import NamedTuple

from tosa_mx.checker.codes import Code
from tosa_mx.ir import Type, spell
from tosa_mx.support.diagnostics import clip

# Beside profiles and extensions, a target can have these two features.
DRAFT = "1.1.draft"
NO_LEVEL = "none"


class Need(NamedTuple):
    """A requirement on the target, which must have every feature of at least one of the `options`."""

    reason: str  # what needs it, such as `rounding_mode DOUBLE_ROUND`
    options: tuple[frozenset[str], ...]
    code: Code | None = None  # by default, chosen by what is missing


def need_of(reason: str, *any_of: str, code: Code | None = None) -> Need:
    return Need(reason, tuple(frozenset([feature]) for feature in any_of), code)


def spell_all(types: Iterable[Type]) -> str:
    return f"({clip(', '.join(map(spell, types)), 240)})"
