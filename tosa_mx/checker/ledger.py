"""Collects the results of the walk over a module: diagnostics, and what each place needs of the target."""

from collections.abc import Container, Hashable
from dataclasses import replace

from tosa_mx.checker.codes import Code
from tosa_mx.checker.divergences import Divergence, sure_divergence
from tosa_mx.checker.needs import Need
from tosa_mx.ir import Place, locate
from tosa_mx.spec import Target
from tosa_mx.support.diagnostics import Diagnostic, Source
from tosa_mx.support.errors import Problem


class Ledger:
    def __init__(self, source: Source, tolerated: Container[Code]) -> None:
        self.source = source
        self.diagnostics: list[Diagnostic] = []
        self.needs: list[tuple[Place, tuple[Need, ...]]] = []
        self.error_count = 0  # Tolerated errors are not counted.
        self.target = Target()  # the target of the module that is being checked
        self._divergences: dict[Diagnostic, Divergence] = {}
        self._tosa_opt_also_rejects = False
        self._tolerated = tolerated
        self._reported_topics: set[Hashable] = set()

    def report(self, place: Place, problem: Problem) -> None:
        self.error_count += problem.severity == "error" and problem.code not in self._tolerated
        self.diagnostics.append(diagnostic := locate(problem, self.source, place))
        if divergence := sure_divergence(place, problem, self.target):
            self._divergences[diagnostic] = divergence

    def omit(self, place: Place, error: Problem) -> None:
        """Record an error that is not shown, because enough others like it are."""
        if not (self._tosa_opt_also_rejects or sure_divergence(place, error, self.target)):
            self._tosa_opt_also_rejects = True

    def with_notes(self) -> list[Diagnostic]:
        """Return the diagnostics, with a note on each that tosa-opt treats differently.

        The notes are added only if tosa-opt's verdict on the whole model would differ from ours.
        """
        errors = {each for each in self.diagnostics if each.severity == "error"}
        if self._tosa_opt_also_rejects or (errors and errors != self._divergences.keys()):
            return self.diagnostics
        return [
            replace(each, notes=(*each.notes, found.note)) if (found := self._divergences.get(each)) else each
            for each in self.diagnostics
        ]

    def is_new(self, *topic: Hashable) -> bool:
        """Return True the first time that it is called with `topic`, so that a message is reported once."""
        if topic in self._reported_topics:
            return False
        self._reported_topics.add(topic)
        return True
