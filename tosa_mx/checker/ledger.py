"""What the walk over a module writes down: diagnostics, and what each place needs of the target."""

from collections.abc import Container, Hashable
from dataclasses import replace

from tosa_mx.checker.codes import Code
from tosa_mx.checker.divergences import divergence_notes
from tosa_mx.checker.findings import Finding, Need, Place
from tosa_mx.diagnostics import Diagnostic, Source


class Ledger:
    def __init__(self, source: Source, tolerated: Container[Code]) -> None:
        self.source = source
        self.diagnostics: list[Diagnostic] = []
        self.needs: list[tuple[Place, tuple[Need, ...]]] = []
        self.error_count = 0  # without those that are tolerated
        self._tolerated = tolerated
        self._said: set[Hashable] = set()

    def report(self, place: Place, finding: Finding) -> None:
        self.error_count += finding.severity == "error" and finding.code not in self._tolerated
        notes = (*finding.notes, *divergence_notes(finding.code, place))
        self.diagnostics.append(replace(finding, notes=notes).at(self.source, place))

    def is_new(self, *topic: Hashable) -> bool:
        """True the first time only, for what is worth saying once."""
        if topic in self._said:
            return False
        self._said.add(topic)
        return True
