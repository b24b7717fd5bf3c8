"""Inlines every call into the entry function, since a flatbuffer has no calls."""

from dataclasses import replace

from tosa_mx.checker import byte_size
from tosa_mx.ir import Constant, FreshNames, Function, Model, Operation, Region, Value, called_names
from tosa_mx.rewrites.walk import RegionBuilder, Rewrite
from tosa_mx.support.diagnostics import Diagnostic, clip
from tosa_mx.support.errors import USE_TEXT, UsageError, cannot_convert
from tosa_mx.support.limits import MAX_SHARED_BYTES, MAX_SHARED_PARTS

_CONTROL_FLOW = ("tosa.cond_if", "tosa.while_loop")


def inline_calls(model: Model) -> tuple[Model, list[Diagnostic]]:
    """Return a model with only the entry function, and a warning that names the functions left out.

    The model must have been checked.
    """
    entry = _sole_entry(model)
    if entry is None or entry.body is None:
        return model, []  # the flatbuffer writer will say why it refuses this model
    inlined = replace(model, functions=(without_calls(entry, model),))
    if not (others := [f"@{each.name}" for each in model.functions if each is not entry]):
        return inlined, []
    message = f"a flatbuffer has no place for {clip(', '.join(others), 200)}; any calls are inlined"
    return inlined, [model.source.diagnostic(None, "omitted", message, severity="warning")]


def without_calls(function: Function, module: Model) -> Function:
    """Return a function of `module` with the body of each function that it calls in place of the call."""
    return _Inliner(module, function).function(function)


def _sole_entry(model: Model) -> Function | None:
    """Return the entry function, or None if there is not exactly one, since inlining would lose the rest."""
    defined = [function for function in model.functions if function.body]
    called = called_names(model)
    roots = [function for function in defined if function.name == "main" or function.name not in called]
    entries = [function for function in roots if function.name == "main" or not function.private] or roots
    return entries[0] if len(entries) == 1 else None


class _Inliner(Rewrite):
    def __init__(self, model: Model, entry: Function) -> None:
        super().__init__(model.source)
        self._bodies = {function.name: function.body for function in model.functions}
        self._callers = [entry.name]  # ends with the function that is being copied
        self._inlined: set[str] = set()
        self._repeated_parts = self._repeated_bytes = 0

    def definition(self, value: Value, names: FreshNames) -> Value:
        is_in_entry = len(self._callers) == 1
        return value if is_in_entry else Value(names.fresh(f"{self._callers[-1]}.{value.name}"), value.type)

    def enters(self, operation: Operation) -> bool:
        # The regions of another dialect's operation have not been checked, and the writer refuses it anyway.
        return operation.name in _CONTROL_FLOW

    def operation(self, operation: Operation, builder: RegionBuilder) -> None:
        if (callee := operation.callee) is None:
            builder.keep(operation)
            return
        body = self._body(callee)
        given = {
            argument.name: value for argument, value in zip(body.arguments, operation.operands, strict=True)
        }
        self._callers.append(callee)
        *copies, end = self.region(
            Region((), body.operations), builder.names, given, builder.depth + 1
        ).operations
        self._callers.pop()
        for copy in copies:
            builder.keep(copy)
        builder.replace_results(end.operands)

    def _body(self, callee: str) -> Region:
        body = self._bodies[callee]
        if body is None or body.operations[-1].name != "func.return":
            raise cannot_convert(f"@{clip(callee)} has no TOSA body to put in place of the call", USE_TEXT)
        if callee in self._callers:
            raise cannot_convert(f"@{clip(callee)} reaches itself, so it cannot be inlined", USE_TEXT)
        if callee in self._inlined:
            self._count_repeated(body)
        self._inlined.add(callee)
        return body

    def _count_repeated(self, body: Region) -> None:
        """Count a further copy of a body, and raise an error if the copies pass the limits.

        If each function calls the next twice, a small model grows exponentially when it is inlined.
        """
        for operation in body.walk():
            constants = (each for each in operation.attributes.values() if isinstance(each, Constant))
            self._repeated_bytes += sum(byte_size(constant.type) for constant in constants)
            self._repeated_parts += 1 + len(operation.operands) + len(operation.results)
        if self._repeated_parts > MAX_SHARED_PARTS or self._repeated_bytes > MAX_SHARED_BYTES:
            raise UsageError(
                f"inlining the calls would repeat over {MAX_SHARED_PARTS:,} operators and tensors, "
                f"or {MAX_SHARED_BYTES:,} bytes of constants; {USE_TEXT}"
            )
