"""The `[accumulator]` tables of a design."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tosa_mx.designs.accumulator.product import DotProduct, dot_products
from tosa_mx.designs.accumulator.record import EXACT, KEYS, Accumulator
from tosa_mx.designs.globs import is_table_glob, matches
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError


@dataclass(frozen=True)
class Accumulators:
    common: Accumulator = EXACT
    exceptions: tuple[tuple[str, Accumulator], ...] = ()  # each for the dot products that a glob matches

    def of(self, product: DotProduct) -> Accumulator:
        return next((unit for glob, unit in self.exceptions if matches(product.name, glob)), self.common)

    def changed(self, table: object) -> "Accumulators":
        """With what a user gave. A table inside it is an exception, and inherits nothing."""
        if not isinstance(table, Mapping):
            raise UsageError('accumulator must be a table of choices, such as sum = "aligned" and bits = 25')
        inner = {str(key): value for key, value in table.items() if isinstance(value, Mapping)}
        for glob in inner:
            if not (is_table_glob(glob) and any(matches(name, glob) for name in dot_products())):
                raise UsageError(
                    f"the accumulator for {quoted(glob)} matches no dot product; "
                    f"it is a glob over names such as {next(iter(dot_products()))}"
                )
        exceptions = dict(self.exceptions) | {glob: EXACT.changed(choices) for glob, choices in inner.items()}
        common = self.common.changed({str(key): table[key] for key in table if str(key) not in inner})
        return Accumulators(common, tuple(exceptions.items()))

    def table(self) -> dict[str, Any]:
        """What `changed` takes, as plain data. It is empty for the exact sum."""
        return self.common.departures() | {glob: unit.departures() for glob, unit in self.exceptions}

    def toml(self) -> str:
        tables = [("accumulator", self.common)]
        tables += [(f"accumulator.{json.dumps(glob)}", unit) for glob, unit in self.exceptions]
        return "\n".join(f"[{title}]\n{''.join(_lines(unit))}" for title, unit in tables)


def _lines(unit: Accumulator) -> Iterator[str]:
    departures = unit.departures()
    for key, value in unit.choices().items():
        meaning, words, is_main = KEYS[key].meaning, str(KEYS[key].words), KEYS[key].is_main
        if is_main or key in departures:
            yield f"# {meaning} {words}\n{key} = {json.dumps(value)}\n"
