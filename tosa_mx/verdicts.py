"""The public `check` and `legalize`, and the advice that points from one to the other.

A diagnostic suggests `--legalize` only if legalizing the model was tried and removed the error, so the advice
always agrees with the rewrite. The rewrite is imported only when it is needed, so that checking a valid model
starts quickly.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tosa_mx import checker
from tosa_mx.checker import Code, Report
from tosa_mx.ir import Model, locate, require_model
from tosa_mx.spec import Target
from tosa_mx.support.diagnostics import Diagnostic
from tosa_mx.support.errors import Error, InvalidModelError, Problem, UnsupportedError

__all__ = ["check", "legalize"]

# The interpreter ends its message with this for the one failed REQUIRE that legalizing can prevent.
NEGATIVE_BASE = "has a negative base"

_LEGALIZE_ADVICE = "pass --legalize to fix this"

_TYPE_CODES = (Code.ELEMENT_TYPE, Code.TYPE_COMBINATION, Code.ELEMENT_MISMATCH, Code.CONSTANT_TYPE)
_DIALECT_CODES = (Code.OTHER_DIALECT, Code.EXTERNAL_FUNCTION)
_FIXABLE_CODES = (*_TYPE_CODES, *_DIALECT_CODES, Code.INFERRED_DIMENSION, Code.REGION_CAPTURE)


def check(model: Model, target: Target | None = None) -> Report:
    """Validate a model against the specification.

    `model` comes from `load` or `parse`. Each part of `target` overrides the module's `tosa.target_env`.
    """
    report = checker.check(model, target)
    return replace(report, diagnostics=with_advice(report.diagnostics, model, target))


def require_valid(model: Model, target: Target | None = None) -> Report:
    """Check a model that is about to run, and return the report. Raise an error if it cannot run."""
    try:
        report = checker.require_valid(model, target)
    except (InvalidModelError, UnsupportedError) as error:
        if not error.diagnostics:
            raise
        raise type(error)(with_advice(error.diagnostics, model, target)) from None
    return replace(report, diagnostics=with_advice(report.diagnostics, model, target))


def legalize(model: Model, *, allow_overflow: bool = False, verbose: bool = False) -> Model:
    """Return a new model, in which the invalid TOSA that exporters write is rewritten as valid TOSA.

    `model` comes from `load` or `parse`, and is not changed. Whatever cannot be fixed is left for `check` to
    report. Raises `Error` if a change would lose a value, such as a constant beyond the range of f32, unless
    `allow_overflow` lets that become infinite. With `verbose`, it prints a line for each kind of change, and
    marks those that can affect a result.
    """
    legal, changes = legalize_and_describe(model, allow_overflow)
    for change in changes if verbose else ():
        print(change)
    return legal


def legalize_and_describe(model: Model, allow_overflow: bool = False) -> tuple[Model, list[str]]:
    """Return the legalized model, and a line that describes each kind of change."""
    from tosa_mx.rewrites import legalize_model

    require_model(model)
    legal, log = legalize_model(model, allow_overflow)
    if log.refusals:
        raise InvalidModelError(log.refusals)
    return legal, [change.describe(count) for change, count in log.changes.items()]


def with_advice(
    diagnostics: Sequence[Diagnostic], model: Model, target: Target | None = None
) -> tuple[Diagnostic, ...]:
    """Return the checker's diagnostics, with advice added to each one that legalizing would fix."""
    if not any(each.code in _FIXABLE_CODES for each in diagnostics):
        return tuple(diagnostics)
    try:
        remaining = checker.check(legalize(model), target).diagnostics
    except Error:
        return tuple(diagnostics)
    identities = set(map(_identity, remaining))
    is_all_fixed = all(each.severity == "warning" for each in remaining)

    def is_fixed(diagnostic: Diagnostic) -> bool:
        if diagnostic.code in _FIXABLE_CODES:
            return _identity(diagnostic) not in identities
        # Any other error may merely have moved, or be hidden by one that remains, so it counts as fixed only
        # if no error remains.
        return is_all_fixed and diagnostic.severity != "warning"

    return tuple(_with_legalize_advice(each) if is_fixed(each) else each for each in diagnostics)


@contextmanager
def advising_on_run(model: Model) -> Iterator[None]:
    """Suggest `--legalize` if a run fails on a `pow` with a negative base that legalizing would rewrite."""
    try:
        yield
    except InvalidModelError as error:
        if not any(each.message.endswith(NEGATIVE_BASE) for each in error.diagnostics):
            raise
        from tosa_mx.rewrites import legalize_model

        (failure,), (_, log) = error.diagnostics, legalize_model(model)
        rewritten = (locate(Problem(failure.code, ""), model.source, power) for power in log.powers)
        if failure.path != model.source.path or _identity(failure) not in map(_identity, rewritten):
            raise
        raise InvalidModelError([_with_legalize_advice(failure)]) from None


@contextmanager
def advising_on_conversion(model: Model, convert: Callable[[Model], object]) -> Iterator[None]:
    """Suggest `--legalize` if a conversion fails, but succeeds on the legalized model.

    This helps with flatbuffers, which hold little besides TOSA. `convert` must have no side effects.
    """
    try:
        yield
    except UnsupportedError as error:
        try:
            convert(legalize(model))
        except Error:
            raise error from None
        raise UnsupportedError(list(map(_with_legalize_advice, error.diagnostics)) or str(error)) from None


def _with_legalize_advice(diagnostic: Diagnostic) -> Diagnostic:
    other = f"; or {diagnostic.remedy}" if diagnostic.remedy else ""
    return replace(diagnostic, remedy=_LEGALIZE_ADVICE + other)


def _identity(diagnostic: Diagnostic) -> Hashable:
    """Return a key that is the same for an error before and after the rewrite.

    All errors of types and dialects share one kind, because the rewrite may turn one into another.
    """
    # A flatbuffer has no lines, so use the tensor's name. Its messages start with the operator, which the
    # rewrite may change, followed by the tensor.
    tensor = None if diagnostic.line else diagnostic.message.partition(": ")[0].partition(" ")[2]
    kind = diagnostic.code not in (*_TYPE_CODES, *_DIALECT_CODES) and diagnostic.code
    return diagnostic.line, diagnostic.column, tensor, kind
