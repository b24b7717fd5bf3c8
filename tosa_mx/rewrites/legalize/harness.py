"""Turns the values that MLIR's test programs print, with `printMemrefF32` and the like, into outputs."""

from dataclasses import replace

from tosa_mx.checker import is_printer
from tosa_mx.ir import Function, Model, Operation, Port, Value, called_names
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, Pass, is_ranked


class Harness(Pass):
    def module(self, model: Model) -> Model:
        self._printers = {each.name for each in model.functions if is_printer(each)}
        if printers := self._printers:
            # A function that is called is left alone, or its callers would need the new outputs too.
            called = called_names(model)
            functions = (each if each.name in called else self.function(each) for each in model.functions)
            model = replace(model, functions=tuple(functions))
            unused = printers - called_names(model)
            model = replace(
                model, functions=tuple(each for each in model.functions if each.name not in unused)
            )
        return replace(model, modules=tuple(map(self.module, model.modules)))

    def function(self, function: Function) -> Function:
        if not function.body or [each.name for each in function.body.operations[-1:]] != ["func.return"]:
            return function
        self._printed: list[Value] = []
        function = super().function(function)
        return replace(function, outputs=(*function.outputs, *(Port(each.type) for each in self._printed)))

    def enters(self, operation: Operation) -> bool:
        return False  # a region may print any number of times

    def legalize(self, operation: Operation, emitter: Emitter) -> bool:
        if operation.name == "func.return":
            emitter.keep(replace(operation, operands=(*operation.operands, *self._printed)))
            return True
        if operation.name == "tosa.identity" and not is_ranked(*operation.results):
            emitter.builder.expendable.add(operation)
        if operation.callee not in self._printers or len(operation.operands) != 1 or operation.results:
            return False
        (value,) = operation.operands
        writer = emitter.builder.writers.get(value.name)
        if writer in emitter.builder.expendable and writer.name == "tosa.identity" and writer.operands:
            value = writer.operands[0]
        self._printed.append(value)
        emitter.record(Change.PRINTED)
        return True
