"""The verdict on a whole model."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from tosa_mx.checker import targets
from tosa_mx.checker.codes import Code
from tosa_mx.checker.ledger import Ledger
from tosa_mx.checker.needs import Need
from tosa_mx.checker.targets import Features
from tosa_mx.checker.walk import Walk
from tosa_mx.ir import TARGET_ENVIRONMENT, Function, Model, Place, label, require_model
from tosa_mx.spec import Target
from tosa_mx.support.diagnostics import Diagnostic, Source, counted
from tosa_mx.support.errors import InvalidModelError, Problem, Status, UnsupportedError, UsageError

_MAX_SHOWN_PER_GAP = 5  # This keeps the errors from one forgotten flag from burying the others.


class Reason(NamedTuple):
    """The first place that needs a part of the minimal target."""

    operator: str
    cause: str
    line: int | None
    column: int | None


@dataclass(frozen=True)
class Report:
    """What `check` found. It is true if the model is valid, and prints as the command does."""

    diagnostics: tuple[Diagnostic, ...]
    minimal_target: Target | None  # None if no target would make the model valid
    # The keys are profiles and extensions, `1.1.draft` for the version, and `none` for the level.
    needed_by: Mapping[str, Reason] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        severities = {diagnostic.severity for diagnostic in self.diagnostics}
        if "error" in severities:
            return Status.INVALID
        return Status.UNSUPPORTED if "unsupported" in severities else Status.OK

    @property
    def ok(self) -> bool:
        return self.status is Status.OK

    def __bool__(self) -> bool:
        return self.ok

    @property
    def verdict(self) -> str:
        if self.ok:
            return f"valid; smallest target: {self.minimal_target}"
        return "invalid" if self.status is Status.INVALID else "no verdict"

    def __str__(self) -> str:
        return "\n".join([*map(str, self.diagnostics), self.verdict])

    def __repr__(self) -> str:
        verdict = self.verdict.partition(";")[0]
        return f"<Report: {verdict}, {counted(len(self.diagnostics), 'diagnostic')}>"


def check(model: Model, target: Target | None = None) -> Report:
    """Validate a model. Each part of `target` overrides the module's `tosa.target_env`."""
    return check_tolerating(model, target, {Code.INFERRED_DIMENSION})


def check_tolerating(model: Model, target: Target | None, tolerated: Container[Code]) -> Report:
    """Validate a model for a caller that will accept the errors in `tolerated`.

    An error normally suppresses others that may follow from it. A tolerated error suppresses none.
    """
    require_model(model)
    if not isinstance(target, Target | None):
        raise UsageError(f"expected a tosa_mx.Target or None, not {type(target).__name__}")
    ledger = Ledger(model.source, tolerated)
    ledger.diagnostics += model.warnings
    spans = []
    for module, declared in _modules(model, ledger):
        start = len(ledger.needs)
        ledger.target = targets.overridden(declared, target or Target())
        Walk(module, ledger).run()
        spans.append((module, ledger.target, ledger.needs[start:]))
    some_target_fits = all(diagnostic.severity == "warning" for diagnostic in ledger.diagnostics)

    first_places: dict[Need, Place] = {}
    for place, needs in ledger.needs:
        for need in needs:
            first_places.setdefault(need, place)
    fits = {
        in_force: targets.as_target(targets.smallest(first_places, targets.stated_features(in_force)))
        for in_force in {in_force for _, in_force, _ in spans}
    }
    for module, in_force, uses in spans:
        ledger.target, fit = in_force, fits[in_force]
        allowed = _consistent_features(module, in_force, fit, ledger)
        _report_unmet(uses, allowed, fit, ledger)

    diagnostics = tuple(sorted(ledger.with_notes(), key=lambda each: (each.line or 0, each.column or 0)))
    if not some_target_fits:
        return Report(diagnostics, None)
    minimal = targets.smallest(first_places)
    return Report(
        diagnostics, targets.as_target(minimal), dict(_reasons(minimal, first_places, model.source))
    )


def require_valid(model: Model, target: Target | None = None) -> Report:
    """Check a model that is about to run, and return the report. Raise an error if it cannot run.

    A size of -1 is only a warning here, because it can be resolved.
    """
    report = check(model, target)
    diagnostics = (
        replace(each, severity="warning") if each.code == Code.INFERRED_DIMENSION else each
        for each in report.diagnostics
    )
    report = replace(report, diagnostics=tuple(diagnostics))
    if not report.ok:
        error = InvalidModelError if report.status is Status.INVALID else UnsupportedError
        raise error(report.diagnostics)
    return report


def _modules(model: Model, ledger: Ledger) -> Iterator[tuple[Model, Target]]:
    """Yield each module with its declared target. A nested module that declares none inherits one."""
    pending = [(model, Target())]
    while pending:
        module, declared = pending.pop()
        if TARGET_ENVIRONMENT in module.annotations:
            try:
                declared = targets.declared_target(module.annotations[TARGET_ENVIRONMENT])
            except Problem as problem:
                _report_target(module, problem, ledger)
        yield module, declared
        pending += [(nested, declared) for nested in reversed(module.modules)]


def _report_target(module: Model, problem: Problem, ledger: Ledger) -> None:
    attribute = module.annotations.get(TARGET_ENVIRONMENT)
    offset = None if attribute is None else getattr(attribute, "offset", module.offset)
    if ledger.is_new("target", problem.message):
        ledger.diagnostics.append(
            ledger.source.diagnostic(offset, problem.code, problem.message, remedy=problem.remedy)
        )


def _consistent_features(module: Model, target: Target, fit: Target, ledger: Ledger) -> Features:
    """Return the features that the target allows.

    A missing prerequisite of its own extensions is reported once, and is then treated as present.
    """
    lacking = targets.inconsistencies(target)
    for feature, extensions in lacking.items():
        wanted, present = targets.describe(frozenset([feature])), targets.describe(frozenset(extensions))
        message = f"the target lacks {wanted}, without which it cannot have {present}"
        _report_target(module, Problem(Code.INVALID_TARGET, message, f"pass {fit}"), ledger)
    return targets.allowed_features(target).union(lacking)


def _report_unmet(
    uses: list[tuple[Place, tuple[Need, ...]]], allowed: Features, fit: Target, ledger: Ledger
) -> None:
    @cache
    def lacks(needs: tuple[Need, ...]) -> dict[Features, Need]:
        found: dict[Features, Need] = {}
        for need in needs:
            if gap := targets.missing(need, allowed.union(*found)):
                found[gap] = need
        return found

    unmet = [(place, gap, need) for place, needs in uses for gap, need in lacks(needs).items()]
    in_operations = frozenset().union(*(gap for place, gap, _ in unmet if not isinstance(place, Function)))
    unmet = [entry for entry in unmet if not (isinstance(entry[0], Function) and entry[1] <= in_operations)]
    totals, shown = Counter(gap for _, gap, _ in unmet), Counter[Features]()
    remedy = f"pass {fit}"
    for place, gap, need in unmet:
        shown[gap] += 1
        message = f"{need.reason} needs {targets.describe(gap)}"
        problem = Problem(need.code or targets.code_for(gap), message, remedy)
        if shown[gap] > _MAX_SHOWN_PER_GAP:
            ledger.omit(place, problem)
            continue
        if shown[gap] == _MAX_SHOWN_PER_GAP < totals[gap]:
            problem = replace(problem, notes=(f"the same goes for {totals[gap] - shown[gap]} more",))
        ledger.report(place, problem)


def _reasons(minimal: Features, places: dict[Need, Place], source: Source) -> Iterator[tuple[str, Reason]]:
    for feature in sorted(minimal):
        without = minimal - {feature}
        # An extension's prerequisites, such as its profile, are attributed to the operation that uses it.
        usable = without - {name for name in without if list(targets.prerequisites(name, without))}
        for need, place in places.items():
            if targets.missing(need, usable):
                where = source.diagnostic(place.offset, "", "")
                yield feature, Reason(label(place), need.reason.rstrip(","), where.line, where.column)
                break
