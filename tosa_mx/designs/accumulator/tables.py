"""What the `[accumulator]` tables of a design mean."""

from dataclasses import dataclass
from typing import Any

from tosa_mx.designs.accumulator.consistency import conflict
from tosa_mx.designs.accumulator.product import DotProduct
from tosa_mx.designs.accumulator.record import EXACT, Accumulator
from tosa_mx.designs.globs import matches
from tosa_mx.designs.keys import ANY, Changes
from tosa_mx.support.errors import UsageError

ANY_SUM = {"sum": ANY}  # the table that allows any way of summing


@dataclass(frozen=True)
class Accumulators:
    """A design's accumulator tables. The first exception whose glob matches replaces the common table."""

    common: Changes
    exceptions: dict[str, Changes]

    def of(self, product: DotProduct) -> Accumulator:
        """Return the accumulator that gives the expected results. For an open sum, it is the exact one."""
        return EXACT if self.is_open(product) else Accumulator(**self._table_for(product))

    def is_open(self, product: DotProduct) -> bool:
        """Return whether the design allows any way of summing."""
        return self._table_for(product) == ANY_SUM

    def _table_for(self, product: DotProduct) -> Changes:
        matching = (table for glob, table in self.exceptions.items() if matches(product.name, glob))
        return next(matching, self.common)


def checked(table: Changes) -> dict[str, Any]:
    """Return the table without its defaults. Raise `UsageError` if its choices do not make a unit."""
    if table.get("sum") != ANY:
        unit = EXACT.changed(table)
        if reason := conflict(unit):
            raise UsageError(f"in the accumulator, {reason}")
        return {key: getattr(unit, key) for key in unit.departures()}
    if others := sorted(table.keys() - ANY_SUM.keys()):
        raise UsageError(f'the accumulator\'s {others[0]} has no effect while sum is "any"')
    return dict(ANY_SUM)
