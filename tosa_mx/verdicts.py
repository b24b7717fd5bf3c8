"""Checking and legalizing as users meet them: an error that legalizing mends says so.

That is found by trying it, so the advice cannot fall out of step with the rewrite. The rewrite is
imported only then, as checking a valid model should start quickly.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tosa_mx import checker
from tosa_mx.checker import Code, Report
from tosa_mx.ir import Model, locate
from tosa_mx.spec import Target
from tosa_mx.support.diagnostics import Diagnostic
from tosa_mx.support.errors import Error, InvalidModelError, Problem, UnsupportedError, UsageError

__all__ = ["check", "legalize"]

MENDED_BY_LEGALIZING = "--legalize mends this"

_OF_TYPES = (Code.ELEMENT_TYPE, Code.TYPE_COMBINATION, Code.ELEMENT_MISMATCH, Code.CONSTANT_TYPE)
_OF_DIALECTS = (Code.OTHER_DIALECT, Code.EXTERNAL_FUNCTION)
_MAY_BE_MENDED = (*_OF_TYPES, *_OF_DIALECTS, Code.INFERRED_DIMENSION, Code.REGION_CAPTURE)


def check(model: Model, target: Target | None = None) -> Report:
    """Validate a model against the specification.

    `model` comes from `load` or `parse`. Each part of `target` overrides the module's `tosa.target_env`.
    """
    report = checker.check(model, target)
    return replace(report, diagnostics=with_advice(report.diagnostics, model, target))


def require_valid(model: Model, target: Target | None = None) -> Report:
    """Check a model that is about to run, and raise if it cannot."""
    try:
        report = checker.require_valid(model, target)
    except (InvalidModelError, UnsupportedError) as error:
        if not error.diagnostics:
            raise
        raise type(error)(with_advice(error.diagnostics, model, target)) from None
    return replace(report, diagnostics=with_advice(report.diagnostics, model, target))


def legalize(model: Model, *, allow_overflow: bool = False, verbose: bool = False) -> Model:
    """A new model, with what exporters write in place of valid TOSA rewritten.

    `model` comes from `load` or `parse`, and is not changed. What cannot be mended stays, for `check` to
    report. Raises `Error` where a change would lose a value, such as a constant beyond the range of f32,
    unless `allow_overflow` lets that become infinite.
    With `verbose`, it prints a line for each kind of change, and marks those that can move a result.
    """
    legal, changes = legalize_and_describe(model, allow_overflow)
    for change in changes if verbose else ():
        print(change)
    return legal


def legalize_and_describe(model: Model, allow_overflow: bool = False) -> tuple[Model, list[str]]:
    """The new model, and a line for each kind of change."""
    from tosa_mx.rewrites import legalize_model

    if not isinstance(model, Model):
        raise UsageError(f"expected a model from tosa_mx.load or tosa_mx.parse, not {type(model).__name__}")
    legal, log = legalize_model(model, allow_overflow)
    if log.refusals:
        raise InvalidModelError(log.refusals)
    return legal, [change.describe(count) for change, count in log.changes.items()]


def with_advice(
    diagnostics: Sequence[Diagnostic], model: Model, target: Target | None = None
) -> tuple[Diagnostic, ...]:
    """For what the checker found."""
    if not any(each.code in _MAY_BE_MENDED for each in diagnostics):
        return tuple(diagnostics)
    try:
        left = checker.check(legalize(model), target).diagnostics
    except Error:
        return tuple(diagnostics)
    identities = set(map(_identity, left))
    is_all_mended = all(each.severity == "warning" for each in left)

    def is_mended(diagnostic: Diagnostic) -> bool:
        if diagnostic.code in _MAY_BE_MENDED:
            return _identity(diagnostic) not in identities
        # Any other may only have moved, or be hidden by an error that is left.
        return is_all_mended and diagnostic.severity != "warning"

    return tuple(_advised(each) if is_mended(each) else each for each in diagnostics)


@contextmanager
def advising_on_run(model: Model) -> Iterator[None]:
    """A valid model fails as it runs if `pow` meets a negative number."""
    try:
        yield
    except InvalidModelError as error:
        if not any(each.message.endswith("has a negative base") for each in error.diagnostics):
            raise
        from tosa_mx.rewrites import legalize_model

        (failure,), (_, log) = error.diagnostics, legalize_model(model)
        mended = (locate(Problem(failure.code, ""), model.source, power) for power in log.powers)
        if failure.path != model.source.path or _identity(failure) not in map(_identity, mended):
            raise
        raise InvalidModelError([_advised(failure)]) from None


@contextmanager
def advising_on_conversion(model: Model, convert: Callable[[Model], object]) -> Iterator[None]:
    """A flatbuffer has no place for much that is not TOSA. `convert` must leave no trace."""
    try:
        yield
    except UnsupportedError as error:
        try:
            convert(legalize(model))
        except Error:
            raise error from None
        raise UnsupportedError(list(map(_advised, error.diagnostics)) or str(error)) from None


def _advised(diagnostic: Diagnostic) -> Diagnostic:
    other = f"; or {diagnostic.remedy}" if diagnostic.remedy else ""
    return replace(diagnostic, remedy=MENDED_BY_LEGALIZING + other)


def _identity(diagnostic: Diagnostic) -> Hashable:
    """What is the same in an error that outlives the rewrite. One fault of types may turn into another."""
    # A flatbuffer has no lines. There a message starts with the operator, which may change, and its tensor.
    tensor = None if diagnostic.line else diagnostic.message.partition(": ")[0].partition(" ")[2]
    kind = diagnostic.code not in (*_OF_TYPES, *_OF_DIALECTS) and diagnostic.code
    return diagnostic.line, diagnostic.column, tensor, kind
