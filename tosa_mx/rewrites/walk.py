"""The traversal that every rewrite shares, and the removal of the dead code that a rewrite leaves."""

from collections.abc import Iterable
from dataclasses import replace

from tosa_mx.ir import (
    Constant,
    FreshNames,
    Function,
    Model,
    Operation,
    Region,
    Type,
    Value,
    defined_names,
    locate,
    used_names,
)
from tosa_mx.support.diagnostics import Source
from tosa_mx.support.errors import USE_TEXT, Problem, UnsupportedError, UsageError
from tosa_mx.support.limits import MAX_NESTING


class RegionBuilder:
    """Collects the operations of the region that replaces `original`."""

    def __init__(
        self, original: Region, names: FreshNames, substitutes: dict[str, Value], depth: int
    ) -> None:
        self.original, self.names, self.depth = original, names, depth
        self.outer: RegionBuilder | None = None  # the builder of the enclosing region
        self.old_results: tuple[Value, ...] = ()  # the results of the operation that is being rewritten
        self.writers: dict[str, Operation] = {}  # the defining operation of each value so far, by name
        self.expendable: set[Operation] = set()  # these are dropped if nothing uses their results
        # The replacement for each old value, by name. Enclosing regions share this dictionary.
        self._substitutes = substitutes
        self._operations: list[Operation] = []

    def keep(self, operation: Operation) -> None:
        self._operations.append(operation)
        self.writers |= dict.fromkeys((value.name for value in operation.results), operation)

    def add(self, template: Operation, name: str, type_: Type) -> Value:
        """Append a copy of `template` with one new result, and return that result. The copy is expendable."""
        result = Value(self.names.fresh(name), type_)
        self.keep(operation := replace(template, results=(result,)))
        self.expendable.add(operation)
        return result

    def replace_results(self, values: Iterable[Value]) -> None:
        """Replace all uses of the current operation's results with `values`."""
        self.substitute(self.old_results, values)

    def substitute(self, old: Iterable[Value], new: Iterable[Value]) -> None:
        for value, other in zip(old, new, strict=True):
            if other == value:
                self._substitutes.pop(value.name, None)  # an earlier region may have had the name too
            else:
                self._substitutes[value.name] = other

    def constant(self, value: Value) -> Constant | None:
        writer = self.writers.get(value.name)
        values = writer.attributes.get("values") if writer else None
        return values if isinstance(values, Constant) else None

    def live_operations(self) -> tuple[Operation, ...]:
        """Return the operations, less the unused expendable ones. The user's own dead code stays."""
        kept: list[Operation] = []
        used: set[str] = set()
        for operation in reversed(self._operations):
            if operation not in self.expendable or any(value.name in used for value in operation.results):
                kept.append(operation)
                used |= used_names(Region((), (operation,)))
        return tuple(reversed(kept))


class Rewrite:
    """The base class of a pass, which overrides `operation`, and `definition` to rename or retype values."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def operation(self, operation: Operation, builder: RegionBuilder) -> None:
        """Give the builder the replacement for an operation.

        Its operands and regions are already rewritten. A `Problem` raised here is reported at the operation.
        """
        builder.keep(operation)

    def definition(self, value: Value, names: FreshNames) -> Value:
        """Return the replacement for an argument or a result. All its uses are updated to match."""
        return value

    def enters(self, operation: Operation) -> bool:
        """Return whether to rewrite the regions of an operation."""
        return True

    def module(self, model: Model) -> Model:
        return replace(
            model,
            functions=tuple(map(self.function, model.functions)),
            operations=self._outermost(Region((), model.operations)).operations,
            modules=tuple(map(self.module, model.modules)),
        )

    def function(self, function: Function) -> Function:
        return replace(function, body=self._outermost(function.body)) if function.body else function

    def region(
        self,
        region: Region,
        names: FreshNames,
        substitutes: dict[str, Value],
        depth: int,
        outer: RegionBuilder | None = None,
    ) -> Region:
        def define(values: tuple[Value, ...]) -> tuple[Value, ...]:
            new = tuple(self.definition(value, names) for value in values)
            builder.substitute(values, new)
            return new

        if depth > MAX_NESTING:
            raise UsageError(f"calls and regions are nested more than {MAX_NESTING} deep; {USE_TEXT}")
        builder = RegionBuilder(region, names, substitutes, depth)
        builder.outer = outer
        arguments = define(region.arguments)
        for old in region.operations:
            operands = tuple(substitutes.get(value.name, value) for value in old.operands)
            regions = list(old.regions)
            if self.enters(old):
                # A comprehension here would cost a second Python stack frame for each level of nesting.
                for index, inner in enumerate(regions):
                    regions[index] = self.region(inner, names, substitutes, depth + 1, builder)
            builder.old_results, results = old.results, define(old.results)
            is_same = not regions and (operands, results) == (old.operands, old.results)
            new = old if is_same else replace(old, operands=operands, results=results, regions=tuple(regions))
            try:
                self.operation(new, builder)
            except Problem as problem:
                raise UnsupportedError([locate(problem, self.source, old)]) from None
        return Region(arguments, builder.live_operations())

    def _outermost(self, region: Region) -> Region:
        return self.region(region, FreshNames(defined_names(region)), {}, 0)
