"""What the walk over a module writes down: diagnostics, and what each place needs of the target."""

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
        self.error_count = 0  # without those that are tolerated
        self.target = Target()  # of the module in hand
        self._divergences: dict[Diagnostic, Divergence] = {}
        self._both_refuse = False
        self._tolerated = tolerated
        self._said: set[Hashable] = set()

    def report(self, place: Place, problem: Problem) -> None:
        self.error_count += problem.severity == "error" and problem.code not in self._tolerated
        self.diagnostics.append(diagnostic := locate(problem, self.source, place))
        if divergence := sure_divergence(place, problem, self.target):
            self._divergences[diagnostic] = divergence

    def omit(self, place: Place, error: Problem) -> None:
        """For an error that others like it stand for."""
        self._both_refuse = self._both_refuse or not sure_divergence(place, error, self.target)

    def with_notes(self) -> list[Diagnostic]:
        """The diagnostics, which say that tosa-opt differs only if its verdict on the whole model does."""
        errors = {each for each in self.diagnostics if each.severity == "error"}
        if self._both_refuse or (errors and errors != self._divergences.keys()):
            return self.diagnostics
        return [
            replace(each, notes=(*each.notes, found.note)) if (found := self._divergences.get(each)) else each
            for each in self.diagnostics
        ]

    def is_new(self, *topic: Hashable) -> bool:
        """True the first time only, for what is worth saying once."""
        if topic in self._said:
            return False
        self._said.add(topic)
        return True
