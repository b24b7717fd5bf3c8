"""What a comparison found, as data, text and JSON."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace

import numpy as np

from tosa_mx.comparing.measures import largest_error
from tosa_mx.comparing.mismatch import Mismatch
from tosa_mx.numerics import Array, Tensor
from tosa_mx.support.diagnostics import clip, counted, printable, quoted
from tosa_mx.support.errors import Status
from tosa_mx.support.table import render_table

_LOSSES_SHOWN = 3
_NAME_WIDTH = 60


@dataclass(frozen=True)
class Row:
    """One value. The fields that are shown by `repr` are public, and are the keys of its JSON."""

    name: str
    operator: str
    exact: bool
    conforms: bool | None  # None where no bound applies
    sqnr_db: float | None  # None unless it holds real numbers
    diagnosis: str | None = None
    passed: bool | None = None  # None if there is no verdict
    accurate: bool | None = None  # None unless it conforms
    right_bits: int | None = None  # in its worst element, if it is not accurate
    largest_error: float | None = None  # if it is a failure, is inaccurate or is allowed
    allowed: bool = False  # whether `--allow` exempts it
    own_sqnr_db: float | None = field(default=None, repr=False)  # of a changed operator by itself
    is_output: bool = field(default=False, repr=False)
    remark: str = field(default="", repr=False)
    advice: str = field(default="", repr=False)  # a note on how to get a verdict, should it have none
    place: str = field(default="", repr=False)  # its `loc`, or else its type, by which to know the layer
    is_changed: bool = field(default=False, repr=False)  # two models compute it differently

    def remarking(self, *remarks: str) -> "Row":
        """Return the row with more remarks. Empty ones are left out."""
        return replace(self, remark="; ".join(filter(None, (self.remark, *remarks))))

    def with_largest_error(self, expected: Tensor, actual: Tensor, among: Array) -> "Row":
        """Return the row with the largest error under a mask, as a field and as a remark."""
        error, index = largest_error(expected, actual, among)
        return replace(self, largest_error=error).remarking(f"largest error {error:.3g} at {list(index)}")


@dataclass(frozen=True)
class Shipped:
    """An output of a device that ran the model as it would ship, beside the output of `run`."""

    name: str
    exact: bool
    sqnr_db: float | None
    changed: bool  # whether the device gave other bits when the intermediate values were exposed
    exposed_sqnr_db: float | None = None  # of those other bits, also beside the output of `run`

    def remark(self) -> str:
        if self.exposed_sqnr_db == math.inf:
            return "equals `run` only when values are exposed"
        level = "" if self.exposed_sqnr_db is None else f" to {self.exposed_sqnr_db:.1f} dB"
        return f"changes{level} when values are exposed" if self.changed else ""


def count_remark(wrong: Array) -> str:
    return f"{np.count_nonzero(wrong):,} of {wrong.size:,} differ"


def huge_elements_remark(count: int) -> str:
    return f"the SQNR leaves out {counted(count, 'huge element')}" if count else ""


@dataclass(frozen=True, repr=False)
class Comparison:
    """The report of a comparison. It is true if it passed, and prints as `tosa-mx compare` does."""

    values: Sequence[Row]
    mismatch: Mismatch | None  # the first value that fails, or else the first that is not accurate
    of_models: bool
    notes: Sequence[str] = ()
    is_incomplete: bool = False  # whether something went unjudged
    has_stopped: bool = False  # whether the second model refused inputs that the first one took
    draw: str | None = None  # which random inputs showed a difference, if several draws were tried
    shipped: Sequence[Shipped] | None = None  # only if the comparison ran a device

    @property
    def status(self) -> Status:
        verdicts = {row.passed for row in self.values if row.is_output or not self.of_models}
        if False in verdicts or self.has_stopped:
            return Status.INVALID
        return Status.OK if verdicts == {True} and not self.is_incomplete else Status.UNSUPPORTED

    @property
    def passed(self) -> bool:
        return self.status is Status.OK

    @property
    def first_failure(self) -> str | None:
        return self.mismatch.name if self.mismatch and self.status is Status.INVALID else None

    @property
    def suspects(self) -> list[str]:
        """The names of the values whose operators may have caused the first failure."""
        return [step.name for step in self.mismatch.suspects] if self.mismatch and self.first_failure else []

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<Comparison of {self.summary()}>"

    def __str__(self) -> str:
        shown = [row for row in self.values if self.of_models or _is_notable(row)]
        lines = [*self._shipped_table().splitlines(), ""] if self.shipped else []
        lines += [*self._table(shown).splitlines(), ""] if shown else []
        if self.mismatch and not self.passed:
            lines += [*self.mismatch.lines(), ""]
        lines += [*self._diagnoses(), *self._losses(), *(f"note: {note}" for note in self.notes)]
        return "\n".join(map(printable, [*lines, self.summary()]))

    def summary(self) -> str:
        rows = self.values
        counts = {"exact": sum(row.exact for row in rows)}
        if self.of_models:
            counts["different"] = len(rows) - counts["exact"]
        else:
            counts["within tolerance"] = sum(bool(row.accurate) and not row.exact for row in rows)
            counts["within tolerance but not accurate"] = sum(
                row.accurate is False and not row.exact for row in rows
            )
            counts["out of tolerance"] = sum(row.conforms is False for row in rows)
            counts["without a bound"] = sum(row.conforms is None for row in rows)
        listed = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        if allowed := sum(row.allowed for row in rows):
            listed += f" ({allowed:,} allowed)"
        outcome = {Status.OK: "passed", Status.INVALID: "FAILED"}.get(self.status, "no verdict")
        return f"{counted(len(rows), 'value')}: {listed or 'none'}: {outcome}"

    def json(self) -> str:
        keys = [each.name for each in fields(Row) if each.repr]
        values = [{key: _for_json(getattr(row, key)) for key in keys} for row in self.values]
        verdict = {"passed": self.passed, "first_failure": self.first_failure, "suspects": self.suspects}
        report: dict[str, object] = {
            **verdict,
            "draw": self.draw,
            "values": values,
            "notes": list(self.notes),
        }
        if self.shipped is not None:
            report["shipped"] = [
                {key: _for_json(value) for key, value in asdict(each).items()} for each in self.shipped
            ]
        return json.dumps(report)

    def worst_layers(self) -> list[Row]:
        """Return the operations that the second model changed and that lose most by themselves."""
        losing = [row for row in self.values if row.own_sqnr_db not in (None, math.inf)]
        return sorted(losing, key=lambda row: row.own_sqnr_db or 0)[:_LOSSES_SHOWN]

    def _table(self, rows: Sequence[Row]) -> str:
        cells = [(clip(row.name, _NAME_WIDTH), row.operator, _decibels(row), row.remark) for row in rows]
        return render_table([("value", "operator", "SQNR dB", ""), *cells], "<<><")

    def _shipped_table(self) -> str:
        cells = [
            (clip(each.name, _NAME_WIDTH), _decibels(each), each.remark()) for each in self.shipped or ()
        ]
        return render_table([("as it would ship", "SQNR dB", ""), *cells], "<><")

    def _diagnoses(self) -> Iterator[str]:
        found: dict[str, list[str]] = {}
        for row in self.values:
            if row.diagnosis:
                found.setdefault(row.diagnosis, []).append(row.name)
        for diagnosis, (first, *others) in found.items():
            more = f" and {len(others):,} more" if others else ""
            yield f"diagnosis of {quoted(first)}{more}: {diagnosis}"

    def _losses(self) -> Iterator[str]:
        if worst := self.worst_layers():
            yield "the changed operators that lose most, each on its own operands:"
            cells = [
                (clip(row.name, _NAME_WIDTH), row.operator, f"{row.own_sqnr_db:.1f} dB", row.place)
                for row in worst
            ]
            yield from (f"  {line}" for line in render_table(cells, "<<><").splitlines())


def _for_json(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _is_notable(row: Row) -> bool:
    """Return whether the table of a device's values lists this one."""
    return row.is_output or not (row.accurate and row.passed)


def _decibels(row: Row | Shipped) -> str:
    return "exact" if row.exact else "-" if row.sqnr_db is None else f"{row.sqnr_db:.1f}"
