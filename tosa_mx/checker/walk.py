"""Walks over a module, and checks its scopes, terminators, signatures and each operation in turn."""

from collections.abc import Hashable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import cast

from tosa_mx.checker import newer_draft
from tosa_mx.checker.attributes import attribute_faults, range_warning, unknown_attribute
from tosa_mx.checker.codes import Code
from tosa_mx.checker.deprecation import deprecated_uses, deprecation
from tosa_mx.checker.ledger import Ledger
from tosa_mx.checker.levels import type_needs, within
from tosa_mx.checker.needs import DRAFT, Need, need_of, spell_all
from tosa_mx.checker.operations import Known, Unread, Verdict, judge
from tosa_mx.checker.scope import Scope
from tosa_mx.checker.symbols import Symbols, is_printer
from tosa_mx.checker.tensor_types import type_fault
from tosa_mx.ir import Constant, Function, Model, Operation, Place, Region, TensorType, Type, Value, spell
from tosa_mx.spec import Operator, find_operator, operator_names
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import Problem
from tosa_mx.support.limits import MAX_CHECKED_INDICES

_RETURN, _YIELD, _CALL = "func.return", "tosa.yield", "func.call"
# Exporters leave these in a TOSA graph.
_EXPORTER_LEFTOVERS = ("arith.constant", "tensor.cast", "tensor.empty")

_find_operator = lru_cache(find_operator)


class Walk:
    def __init__(self, model: Model, ledger: Ledger) -> None:
        self._model, self._ledger = model, ledger
        self._symbols = Symbols(model, ledger)
        self._function: Function | None = None
        self._blamed: set[Value] = set()  # values whose illegal type has been reported
        self._verdicts: dict[Hashable, Verdict] = {}  # a cache, since big models repeat a few operations

    def run(self) -> None:
        scope = Scope(self._ledger)
        for operation in self._model.operations:
            self._visit(operation, scope, terminator=None)
        for function in self._model.functions:
            self._function, self._blamed = function, set()
            if function.body is not None:
                self._region(function, function.body, Scope(self._ledger), _RETURN)
            try:
                self._check_signature(function)
            except Problem as problem:
                self._ledger.report(function, problem)
        self._symbols.check_recursion()

    def _region(self, owner: Place, region: Region, scope: Scope, terminator: str) -> None:
        for argument in region.arguments:
            scope.define(owner, argument, Unread.COMPUTED)
        last = region.operations[-1] if region.operations else None
        for operation in region.operations:
            self._visit(operation, scope, terminator if operation is last else None)
        if last is None or not (
            last.name in (_RETURN, _YIELD) or (_is_foreign(last) and last.name not in _EXPORTER_LEFTOVERS)
        ):
            what = "the body" if terminator == _RETURN else "each region"
            self._ledger.report(owner, Problem(Code.TERMINATOR, f"{what} must end with {terminator}"))

    def _visit(self, operation: Operation, scope: Scope, terminator: str | None) -> None:
        """Check one operation. `terminator` is None unless the operation is the last in its region."""
        errors, known = self._ledger.error_count, scope.use(operation)
        result: Known = Unread.CONSTANT  # After an error, assume constant results, to avoid further errors.
        try:
            if known is None:
                pass  # An operand has the wrong type, so any other error would follow from that.
            elif operation.name in (_RETURN, _YIELD):
                self._check_terminator(operation, terminator)
            elif operation.name == _CALL:
                result = Unread.COMPUTED
                self._symbols.check_call(operation, self._function)
            elif addition := newer_draft.addition(operation):
                self._ledger.report(operation, addition)
            elif (operator := _find_operator(operation.name)) is None:
                if operation.name == "arith.constant":
                    result = _constant_in(operation)
                self._report_unknown_operator(operation)
            else:
                result = self._check_operation(operation, operator, known)
                if operation.regions:
                    needs = tuple(within("a nesting depth", scope.depth + 1, "max_nesting"))
                    self._ledger.needs.append((operation, needs))
                for region in operation.regions:
                    self._region(operation, region, Scope(self._ledger, scope), _YIELD)
        except Problem as problem:
            self._ledger.report(operation, problem)
        for value in operation.results:
            scope.define(operation, value, result, suspect=self._ledger.error_count > errors)

    def _check_operation(self, operation: Operation, operator: Operator, known: list[Known]) -> Known:
        """Check a TOSA operation, and return what is known of its result."""
        self._warn(operation, operator)
        if faults := list(attribute_faults(operation, operator)):
            for fault in faults:
                self._ledger.report(operation, fault)
            return Unread.CONSTANT
        if operator.name == "tosa.const" and (warning := range_warning(operation)):
            self._ledger.report(operation, warning)
        verdict = self._verdict(operation, operator, known)
        if verdict is None:
            self._report_illegal_types(operation, (*operation.operands, *operation.results))
            return Unread.CONSTANT
        self._ledger.needs.append((operation, verdict.needs))
        for problem in verdict.problems:
            if problem.severity != "warning" or self._ledger.is_new(problem.message):
                self._ledger.report(operation, problem)
        if verdict.problems and verdict.folded is None:
            return Unread.CONSTANT
        if operator.group in ("variable", "custom"):
            self._check_variable_or_custom(operation)
        if operator.name == "tosa.const":
            return cast(Constant, operation.attributes["values"])
        return Unread.COMPUTED if verdict.folded is None else verdict.folded

    def _verdict(self, operation: Operation, operator: Operator, known: list[Known]) -> Verdict | None:
        """Return the operation's verdict, which is cached, or None if one of its types is illegal."""
        types = [value.type for value in (*operation.operands, *operation.results)]
        known = _without_weights(operator, known)
        by_type = operator.name != "tosa.const_shape"  # the one rule that reads its own constant
        attributes = [
            (name, value.type if by_type and isinstance(value, Constant) else value)
            for name, value in operation.attributes.items()
        ]
        key = (operator, *types, *known, *attributes, *operation.regions)
        verdict = self._verdicts.get(key)
        if verdict is None and not any(map(type_fault, types)):
            verdict = self._verdicts[key] = judge(operation, operator, known)
        return verdict

    def _report_illegal_types(self, place: Place, values: Sequence[Value]) -> None:
        """Report an illegal type where it first appears, but not again in each value computed from it."""
        faults = {value: fault for value in values if (fault := type_fault(value.type))}
        excused = {fault.code for value, fault in faults.items() if value in self._blamed}
        for fault in faults.values():
            if fault.code not in excused:
                excused.add(fault.code)
                self._ledger.report(place, fault)
        self._blamed.update(faults)

    def _check_variable_or_custom(self, operation: Operation) -> None:
        if operation.name == "tosa.custom":
            domain, name = (clip(str(operation.attributes[key])) for key in ("domain_name", "operator_name"))
            message = f"{name!r} of domain {domain!r} is defined outside TOSA, so it cannot be checked or run"
            problem = Problem(Code.UNSUPPORTED_OPERATOR, message, severity="unsupported")
            self._ledger.report(operation, problem)
        elif operation.name != "tosa.variable":
            self._symbols.check_variable_use(operation)
            if operation.name == "tosa.variable_write" and self._function is None:
                message = "this is outside any function, so nothing says when it takes effect"
                remedy = "move it into a function, or give the variable an initial value"
                raise Problem(Code.UNSUPPORTED_OPERATOR, message, remedy, severity="unsupported")
        elif self._function is None:
            self._symbols.declare_variable(operation)
        else:
            # This suppresses errors at its uses.
            self._ledger.is_new("variable", operation.attributes["name"])
            raise Problem(Code.VARIABLE_DECLARATION, "a variable must be declared outside any function")

    def _warn(self, operation: Operation, operator: Operator) -> None:
        if operator.successor and self._ledger.is_new(Code.DEPRECATED):
            self._ledger.report(operation, deprecation(operator, self._model))
        if operator.name == "tosa.row_gather" and self._ledger.is_new(Code.DEPRECATED, operator.name):
            self._ledger.report(operation, newer_draft.row_gather_warning())
        if (
            newer_draft.has_bare_mx_type(operation)
            and self._ledger.is_new(Code.DEPRECATED, "bare MX types")
            # Deprecated operators take such tensors, and their warning covers both.
            and not deprecated_uses(self._model)
        ):
            self._ledger.report(operation, newer_draft.bare_mx_type_warning())
        for name in operation.annotations:
            if "." not in name and self._ledger.is_new("attribute", name, operator.name):
                problem = unknown_attribute(name, operator)
                if self._ledger.is_new(problem.message):
                    self._ledger.report(operation, problem)

    def _report_unknown_operator(self, operation: Operation) -> None:
        name = operation.name
        if _is_foreign(operation):
            message = "this is not a TOSA operator, and other dialects are not supported"
            remedy = "use tosa.const" if name == "arith.constant" else None
            if self._ledger.is_new("operator", name):
                raise Problem(Code.OTHER_DIALECT, message, remedy, severity="unsupported")
            return
        raise Problem(Code.UNKNOWN_OPERATOR, "TOSA has no such operator", _suggestion(clip(name)))

    def _check_terminator(self, operation: Operation, expected: str | None) -> None:
        if operation.name != expected:
            where = (
                "a function" if operation.name == _RETURN else "a region of tosa.cond_if or tosa.while_loop"
            )
            raise Problem(Code.TERMINATOR, f"this can only be the last operation of {where}")
        if operation.results or operation.regions:
            raise Problem(Code.TERMINATOR, "this takes operands only, and has no results or regions")
        if expected == _RETURN and self._function is not None:
            found, wanted = (
                [v.type for v in operation.operands],
                [port.type for port in self._function.outputs],
            )
            if found != wanted:
                message = f"this gives {spell_all(found)}, but the function declares {spell_all(wanted)}"
                raise Problem(Code.RETURN_TYPE, message)

    def _check_signature(self, function: Function) -> None:
        if function.body is None:
            if not function.private:
                raise Problem(Code.FUNCTION_SIGNATURE, "a function without a body must be private")
            if is_printer(function):
                return
        elif any(_is_foreign(each) and each.name not in _EXPORTER_LEFTOVERS for each in function.body.walk()):
            return  # This is not a TOSA graph, so TOSA's rules for types do not apply.
        blamed = {value.type for value in self._blamed}
        types = dict.fromkeys(port.type for port in (*function.inputs, *function.outputs))
        needs = [need for type_ in types if type_ not in blamed for need in _port_needs(type_)]
        self._ledger.needs.append((function, tuple(needs)))


def _port_needs(type_: Type) -> list[Need]:
    if not isinstance(type_, TensorType) or type_.shape is None:
        remedy = "give the rank, with ? for each unknown dimension" if isinstance(type_, TensorType) else None
        message = f"arguments and results must be ranked tensors, not {clip(spell(type_))}"
        raise Problem(Code.FUNCTION_SIGNATURE, message, remedy)
    if fault := type_fault(type_):
        raise fault
    dynamic = [need_of("a ? dimension in a signature", DRAFT)] if None in type_.shape else []
    return [*dynamic, *type_needs(type_)]


@lru_cache
def _suggestion(name: str) -> str | None:
    known = [each.removeprefix("tosa.") for each in operator_names()]
    meant = get_close_matches(name.removeprefix("tosa."), known, 1)
    return f"did you mean tosa.{meant[0]}?" if meant else None


def _is_foreign(operation: Operation) -> bool:
    return not operation.name.startswith("tosa.") and operation.name not in (_RETURN, _CALL)


def _constant_in(operation: Operation) -> Known:
    """Return the value of an `arith.constant`, so that the rules treat it like a `tosa.const`."""
    value = operation.annotations.get("value")
    fits = isinstance(value, Constant) and [value.type] == [each.type for each in operation.results]
    return cast(Constant, value) if fits else Unread.CONSTANT


def _without_weights(operator: Operator, known: list[Known]) -> list[Known]:
    """Return `known` with only the constants that a rule may read.

    Weights become `Unread.CONSTANT`, so they are never decoded, and do not affect the cache of verdicts.
    """
    if not any(isinstance(each, Constant) for each in known):
        return known
    kept = list(known)
    # Positions are matched from the end, because a variable-length list comes before the parameters.
    arguments = dict(zip(range(len(known) - 1, -1, -1), reversed(operator.inputs), strict=False))
    for position, constant in enumerate(known):
        if not isinstance(constant, Constant):
            continue
        argument, size = arguments.get(position), constant.type.size or 0
        if argument is not None and argument.constant_under and size == 1:
            kept[position] = constant if constant.unavailable else constant.values
        elif (
            operator.name != "tosa.scatter"
            or position != 1
            or constant.unavailable
            or size > MAX_CHECKED_INDICES
        ):
            kept[position] = Unread.CONSTANT
    return kept
