"""The state that the grammar's rules share while one text is parsed."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

from lark import Token

from tosa_mx.ir import (
    DenseArray,
    FunctionType,
    OpaqueAttribute,
    OpaqueType,
    Symbol,
    TargetEnvironment,
    TensorType,
)
from tosa_mx.support.diagnostics import Diagnostic, Source, clip
from tosa_mx.support.limits import MAX_ALIAS_EXPANSION, MAX_NESTING
from tosa_mx.text.problems import TextCode, problem_at
from tosa_mx.text.tokens import start

# Each bracket's effect on the nesting depth, by lark's name for it. The two families are counted separately,
# so that the `({` that opens a generic region counts as one level.
_BRACKETS = (
    {"LBRACE": 1, "LSQB": 1, "RBRACE": -1, "RSQB": -1},
    {"LPAR": 1, "LESSTHAN": 1, "TENSOR_START": 1, "RPAR": -1, "MORETHAN": -1},
)


class Context:
    """The base of the rule classes. lark calls the method named after each rule as it reduces it."""

    def begin(self, source: Source) -> None:
        self.source = source
        self.text = source.text or ""
        self.warnings: list[Diagnostic] = []
        # Resources and location aliases are defined after their use, so these steps run at the end.
        self.deferred: list[Callable[[], None]] = []
        self.resources: dict[str, tuple[int, int]] = {}  # the start and end of each one's hex string
        self.aliases: dict[str, Any] = {}
        self.marked_rules: set[str] = set()  # the scale rules that locations name
        self._extents: dict[int, tuple[int, int]] = {}
        self._expanded = 0
        self._depths = [0] * len(_BRACKETS)

    def bracket_counters(self) -> dict[str, Callable[[Token], Token]]:
        """Return the lexer callbacks that enforce the limit on nested brackets."""

        def count(family: int, step: int, bracket: Token) -> Token:
            self._depths[family] += step
            _check_depth(self._depths[family], bracket)
            return bracket

        return {
            terminal: partial(count, family, step)
            for family, steps in enumerate(_BRACKETS)
            for terminal, step in steps.items()
        }

    def alias_definition(self, children: list[Any]) -> None:
        name, value = children
        if name in self.aliases:
            raise problem_at(start(name), TextCode.BAD_ALIAS, f"{clip(name)} is defined twice")
        self.aliases[str(name)] = value

    def aliased(self, name: Token) -> Any:
        if name not in self.aliases:
            message = f"{clip(name)} is not defined"
            raise problem_at(start(name), TextCode.BAD_ALIAS, message, "define it before its use")
        value = self.aliases[name]
        parts, depth = self._extent(value)
        _check_depth(self._depths[0] + depth, name)
        self.count_expansion(parts - 1, name)
        return value

    def count_expansion(self, parts: int, alias: Token) -> None:
        self._expanded += parts
        if self._expanded > MAX_ALIAS_EXPANSION:
            message = f"aliases expand past the limit of {MAX_ALIAS_EXPANSION:,} parts"
            raise problem_at(start(alias), TextCode.LIMIT, message)

    def _extent(self, value: Any) -> tuple[int, int]:
        """Return how many parts an aliased value has when it is expanded, and how deeply they nest."""
        match value:
            case str(text) | OpaqueType(text) | OpaqueAttribute(text) | Symbol(text):
                return 1 + text_parts(text), 0
            case TensorType(element=element):
                return self._extent(element)
            case DenseArray(values=values):
                return 1 + len(values), 0
            case dict():
                inner: Iterable[Any] = chain(value, value.values())
            case FunctionType(inputs, results):
                inner = chain(inputs, results)
            case TargetEnvironment(version, level, profiles, extensions):
                inner = chain((version, level), profiles, extensions)
            case tuple():
                inner = value
            case _:
                return 1, 0
        if id(value) not in self._extents:
            parts = depth = 0
            for part_count, part_depth in map(self._extent, inner):
                parts, depth = parts + part_count, max(depth, part_depth)
            self._extents[id(value)] = parts + 1, depth + 1
        return self._extents[id(value)]


def text_parts(text: str) -> int:
    """Return how many parts a string counts as towards the limit on alias expansion.

    Names and paths of ordinary length count as none.
    """
    return len(text) // 250


def _check_depth(depth: int, token: Token) -> None:
    if depth > MAX_NESTING:
        message = f"brackets nest deeper than the limit of {MAX_NESTING}"
        raise problem_at(start(token), TextCode.LIMIT, message)


def amend(record: object, **fields: object) -> None:
    """Set fields of a frozen record that were unknown when it was created.

    This is safe only inside the reader, before any other code has seen the record.
    """
    for name, value in fields.items():
        object.__setattr__(record, name, value)
