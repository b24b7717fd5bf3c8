"""What the rules of the grammar share while one text is read."""

from collections.abc import Callable
from typing import Any

from lark import Token

from tosa_mx.diagnostics import Diagnostic, Source, clip
from tosa_mx.limits import MAX_ALIAS_EXPANSION, MAX_NESTING
from tosa_mx.readers.text.problems import Code, Problem
from tosa_mx.readers.text.tokens import start


class Context:
    """The base of the rule classes. lark calls the method named after each rule as it reduces it."""

    def begin(self, source: Source) -> None:
        self.source = source
        self.text = source.text or ""
        self.warnings: list[Diagnostic] = []
        # Resources and location aliases are defined after their use, so some work waits for the end.
        self.deferred: list[Callable[[], None]] = []
        self.resources: dict[str, tuple[int, int]] = {}  # where each one's string starts and ends
        self.aliases: dict[str, Any] = {}
        self._extents: dict[int, tuple[int, int]] = {}
        self._expanded = 0
        self._depth = 0

    def opened(self, bracket: Token) -> Token:
        self._depth += 1
        self._check_depth(self._depth, bracket)
        return bracket

    def closed(self, bracket: Token) -> Token:
        self._depth -= 1
        return bracket

    def alias_definition(self, children: list[Any]) -> None:
        name, value = children
        if name in self.aliases:
            raise Problem(start(name), Code.BAD_ALIAS, f"{clip(name)} is defined twice")
        self.aliases[str(name)] = value

    def aliased(self, name: Token) -> Any:
        if name not in self.aliases:
            raise Problem(
                start(name), Code.BAD_ALIAS, f"{clip(name)} is not defined", "define it before its use"
            )
        value = self.aliases[name]
        parts, depth = self._extent(value)
        self._check_depth(self._depth + depth, name)
        self._expanded += parts - 1
        if self._expanded > MAX_ALIAS_EXPANSION:
            raise Problem(
                start(name), Code.LIMIT, f"aliases expand past the limit of {MAX_ALIAS_EXPANSION:,} parts"
            )
        return value

    def _extent(self, value: Any) -> tuple[int, int]:
        """How many parts an aliased value has when written out, and how deep they nest."""
        if not isinstance(value, tuple | dict):
            return 1 + len(value) // 100 if isinstance(value, str) else 1, 0
        if id(value) not in self._extents:
            parts = depth = 0
            for part_count, part_depth in map(
                self._extent, value.values() if isinstance(value, dict) else value
            ):
                parts, depth = parts + part_count, max(depth, part_depth)
            self._extents[id(value)] = parts + 1, depth + 1
        return self._extents[id(value)]

    @staticmethod
    def _check_depth(depth: int, token: Token) -> None:
        if depth > MAX_NESTING:
            raise Problem(start(token), Code.LIMIT, f"brackets nest deeper than the limit of {MAX_NESTING}")


def amend(record: object, **fields: object) -> None:
    """Fill in what was unknown when a frozen record was made. Nobody outside the reader has seen it yet."""
    for name, value in fields.items():
        object.__setattr__(record, name, value)
