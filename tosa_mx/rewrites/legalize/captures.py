"""Passes outer values into the regions of `cond_if` and `while_loop`.

MLIR lets a region capture the values around it, but TOSA requires them to be arguments.
"""

from collections.abc import Iterator
from dataclasses import replace

from tosa_mx.ir import CONSTANTS, FreshNames, Operation, Region, TensorType, Value, defined_names
from tosa_mx.rewrites.legalize.changes import Change
from tosa_mx.rewrites.legalize.emitter import Emitter, Pass
from tosa_mx.rewrites.walk import RegionBuilder, Rewrite


class Captures(Pass):
    """Inner regions are rewritten first, so a value from further out is passed in one level at a time."""

    def legalize(self, operation: Operation, emitter: Emitter) -> bool:
        if operation.name not in ("tosa.cond_if", "tosa.while_loop") or len(operation.regions) != 2:
            return False
        if any(not each.operations or each.operations[-1].name != "tosa.yield" for each in operation.regions):
            return False
        builder = emitter.builder
        captured = dict.fromkeys(value for region in operation.regions for value in _free_values(region))
        # A constant is copied instead, as a zero point or a shape must come straight from one.
        constants = {value: writer for value in captured if (writer := _constant_writer(value, builder))}
        passed = [value for value in captured if value not in constants]
        if not captured or not all(_can_be_passed(value, builder) for value in passed):
            return False
        first, second = (self._isolated(each, passed, constants, builder) for each in operation.regions)
        results = operation.results
        if operation.name == "tosa.while_loop":  # a loop must yield and return every value that it takes
            *steps, end = second.operations
            unchanged = second.arguments[len(second.arguments) - len(passed) :]
            second = Region(second.arguments, (*steps, replace(end, operands=(*end.operands, *unchanged))))
            results += tuple(_fresh_copy(value, builder.names) for value in passed)
        operands = (*operation.operands, *passed)
        emitter.keep(replace(operation, operands=operands, results=results, regions=(first, second)))
        emitter.record(Change.CAPTURE)
        return True

    def _isolated(
        self, region: Region, passed: list[Value], constants: dict[Value, Operation], builder: RegionBuilder
    ) -> Region:
        """Return the region with `passed` as further arguments, and a copy of each constant that it uses."""
        used = set(_free_values(region))
        inner = {value: _fresh_copy(value, builder.names) for value in (*passed, *constants)}
        copies = [
            replace(each, results=(inner[value],)) for value, each in constants.items() if value in used
        ]
        substitutes = {value.name: new for value, new in inner.items() if value in used}
        region = Rewrite(self.source).region(region, builder.names, substitutes, builder.depth + 1)
        return Region((*region.arguments, *map(inner.__getitem__, passed)), (*copies, *region.operations))


def _free_values(region: Region) -> Iterator[Value]:
    defined = set(defined_names(region))
    return (value for operation in region.walk() for value in operation.operands if value.name not in defined)


def _scopes(builder: RegionBuilder | None) -> Iterator[RegionBuilder]:
    while builder:
        yield builder
        builder = builder.outer


def _writer(value: Value, builder: RegionBuilder) -> Operation | None:
    writers = (scope.writers.get(value.name) for scope in _scopes(builder))
    return next((each for each in writers if each and value in each.results), None)


def _constant_writer(value: Value, builder: RegionBuilder) -> Operation | None:
    writer = _writer(value, builder)
    return writer if writer and writer.name in CONSTANTS and not writer.operands else None


def _can_be_passed(value: Value, builder: RegionBuilder) -> bool:
    is_argument = any(value in scope.original.arguments for scope in _scopes(builder))
    return isinstance(value.type, TensorType) and (is_argument or _writer(value, builder) is not None)


def _fresh_copy(value: Value, names: FreshNames) -> Value:
    return Value(names.fresh(f"outer_{value.name}".replace("#", "_")), value.type)
