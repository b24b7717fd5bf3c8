"""A module's functions and variables, and the operations that name them."""

from graphlib import CycleError, TopologicalSorter

from tosa_mx.checker.codes import Code
from tosa_mx.checker.ledger import Ledger
from tosa_mx.checker.needs import spell_all
from tosa_mx.ir import Function, Model, Operation, Place, TensorType, variable_type
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import Problem


def is_printer(function: Function) -> bool:
    """Return whether this declares a function such as `printMemrefF32`.

    MLIR's runner supplies these, and the models in MLIR's bug reports call them.
    """
    return function.name.startswith(("printMemref", "print_memref")) and not (
        function.body or function.outputs
    )


class Symbols:
    def __init__(self, model: Model, ledger: Ledger) -> None:
        self._ledger = ledger
        self._declared: dict[str, Place] = {}
        self._calls: dict[str, dict[str, Operation]] = {}  # by caller, then callee
        self._variable_types: dict[str, TensorType] = {}
        places: list[tuple[object, Place]] = [(each.name, each) for each in model.functions]
        places += [(each.name, each) for each in model.modules]
        places += [(op.attributes.get("name"), op) for op in model.operations if op.name == "tosa.variable"]
        for name, place in sorted(places, key=lambda entry: entry[1].offset or 0):
            if isinstance(name, str) and self._declared.setdefault(name, place) is not place:
                ledger.report(place, Problem(Code.DUPLICATE_SYMBOL, f"the name {quoted(name)} is taken"))

    def check_call(self, call: Operation, caller: Function | None) -> None:
        name = call.attributes.get("callee")
        if not isinstance(name, str):
            raise Problem(Code.MISSING_ATTRIBUTE, "callee is missing (a function's name, such as @main)")
        callee = self._declared.get(name)
        if not isinstance(callee, Function):
            raise Problem(Code.UNDEFINED_FUNCTION, f"this module has no function @{clip(name)}")
        if caller is not None:
            self._calls.setdefault(caller.name, {}).setdefault(name, call)
        for verb, ports, values in (
            ("takes", callee.inputs, call.operands),
            ("returns", callee.outputs, call.results),
        ):
            wanted, found = [port.type for port in ports], [value.type for value in values]
            if wanted != found:
                message = f"@{clip(name)} {verb} {spell_all(wanted)}, but the call has {spell_all(found)}"
                raise Problem(Code.CALL_TYPE, message)
        if callee.body is None and self._ledger.is_new(callee):
            message = f"@{clip(name)} has no body, so what it does cannot be checked"
            raise Problem(Code.EXTERNAL_FUNCTION, message, severity="unsupported")

    def check_recursion(self) -> None:
        """Report a cycle of calls. Call this after every call has been checked."""
        try:
            TopologicalSorter(self._calls).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            message = f"a TOSA graph has no cycles, but {clip(' calls '.join(f'@{n}' for n in cycle), 200)}"
            problem = Problem(Code.RECURSIVE_CALL, message, "use tosa.while_loop")
            self._ledger.report(self._calls[cycle[0]][cycle[1]], problem)

    def declare_variable(self, variable: Operation) -> None:
        """Record a variable's type. The declaration must already fit its signature."""
        self._variable_types.setdefault(str(variable.attributes["name"]), variable_type(variable.attributes))

    def check_variable_use(self, use: Operation) -> None:
        """Check a read or a write against the variable's declaration. It must already fit its signature."""
        name = str(use.attributes["name"])
        variable = self._declared.get(name)
        if not isinstance(variable, Operation) or (variable.offset or 0) > (use.offset or 0):
            if self._ledger.is_new("variable", name):
                raise Problem(Code.VARIABLE_DECLARATION, f"no variable @{clip(name)} is declared before this")
            return
        ((_, found),) = use.operands or use.results
        declared = self._variable_types.get(name, found)  # An invalid declaration was already reported.
        if found != declared:
            raise Problem(Code.VARIABLE_TYPE, f"@{clip(name)} is declared as {declared}, not as {found}")
