"""Converts a flatbuffer's blocks of named tensors to functions in SSA form.

A variable tensor becomes a `tosa.variable`, which is read before each use and written after each operator
that produces it. A graph that no `cond_if` or `while_loop` names becomes a function.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tosa_mx.flatbuffer.operators import (
    attribute_fields,
    attributes_of,
    describe,
    in_dataflow_order,
    location_of,
)
from tosa_mx.flatbuffer.problems import malformed
from tosa_mx.flatbuffer.records import Buffer
from tosa_mx.flatbuffer.schema import ATTRIBUTE_TABLES, UNKNOWN_SIZE, Record
from tosa_mx.flatbuffer.tensors import has_data, read_constant, trim_zero_points, type_of
from tosa_mx.ir import TENSOR_NAME, Attribute, Function, Operation, Port, Region, TensorType, Value
from tosa_mx.spec import operator
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import OVER_LIMIT, Problem
from tosa_mx.support.limits import MAX_NESTING

_COPIES = ("IDENTITY", "VARIABLE_READ", "VARIABLE_WRITE")


@dataclass
class _Scope:
    """A block that is being read."""

    graph: str
    outer: "_Scope | None"
    tensors: dict[str, tuple[Record, Value]] = field(default_factory=dict)
    operations: list[Operation] = field(default_factory=list)

    def find(self, name: str) -> tuple[Record, Value] | None:
        scope: _Scope | None = self
        while scope and name not in scope.tensors:
            scope = scope.outer
        return scope.tensors[name] if scope else None


class GraphReader:
    """Builds the IR's functions and variables from a flatbuffer's regions.

    In a flatbuffer, a variable is a tensor that any operator can read or write. Each such access becomes an
    explicit `tosa.variable_read` or `tosa.variable_write`.
    """

    def __init__(self, regions: Sequence[Record], buffer: Buffer) -> None:
        self.variables: dict[str, Operation] = {}
        self.warnings: list[Problem] = []
        self.marked_rules: set[str] = set()  # the scale rules that locations name
        self._buffer = buffer
        self._blocks = _blocks_by_name(regions)
        self._tensor_names = {tensor["name"] for block in self._blocks.values() for tensor in _tensors(block)}
        self._fresh_name_count = 0
        self._read: set[str] = set()
        self._open: set[str] = set()

    def functions(self) -> Iterator[Function]:
        """Yield a function for the first graph, which is the entry, and each that no operator refers to."""
        referenced = {
            name
            for block in self._blocks.values()
            for stored in block["operators"]
            for name in _graphs_of(stored)
        }
        for index, (name, block) in enumerate(self._blocks.items()):
            if index == 0 or name not in referenced:
                body = self._region(name, None)
                inputs = _ports(block["inputs"], body.arguments)
                outputs = _ports(block["outputs"], body.operations[-1].operands)
                yield Function(name or "main", inputs, outputs, body)
        for name in self._blocks:
            # Only a cycle of graphs refers to this one, and reading it reports the cycle.
            if name not in self._read:
                self._region(name, None)

    def _region(self, graph: str, outer: _Scope | None) -> Region:
        block = self._enter(graph)
        scope = _Scope(graph, outer)
        for tensor in _tensors(block):
            self._declare(tensor, scope)
        self.warnings += trim_zero_points(block)
        arguments, writes = self._definitions(block["inputs"], scope, None)
        scope.operations += writes
        written = (scope.find(name) for stored in block["operators"] for name in stored["outputs"])
        variables = {tensor["name"] for tensor, _ in filter(None, written) if tensor.get("variable")}
        for stored in in_dataflow_order(block["operators"], variables.union(block["inputs"])):
            regions = []
            # Recurse directly from here, so that each level of nesting uses only one stack frame.
            for name in _graphs_of(stored):
                if name not in self._blocks:
                    raise malformed(
                        f"{describe(stored)} names the graph {quoted(name)}, which the file lacks"
                    )
                regions.append(self._region(name, scope))
            self._operator(stored, tuple(regions), scope)
        end = Operation(
            "tosa.yield" if outer else "func.return", self._uses(block["outputs"], scope, None), ()
        )
        self._open.remove(graph)
        return Region(arguments, (*scope.operations, end))

    def _enter(self, graph: str) -> Record:
        block = self._blocks[graph]
        if graph in self._open:
            raise malformed(f"the graph {quoted(graph)} contains itself")
        if len(self._open) > MAX_NESTING:
            raise Problem(OVER_LIMIT, f"graphs are nested more than {MAX_NESTING} deep")
        if graph in self._read:
            lists = [block[key] for key in ("operators", "tensors", "shapes", "inputs", "outputs")]
            lists += [stored[key] for stored in block["operators"] for key in ("inputs", "outputs")]
            lists += [tensor["shape"] for tensor in block["tensors"]]
            self._buffer.count_shared(1 + sum(map(len, lists)))
        self._open.add(graph)
        self._read.add(graph)
        return block

    def _declare(self, tensor: Record, scope: _Scope) -> None:
        name, type_ = tensor["name"], type_of(tensor)
        if name in scope.tensors:
            raise malformed(f"the graph {quoted(scope.graph)} declares the tensor {quoted(name)} twice")
        if tensor.get("variable"):
            self._declare_variable(tensor)
        elif scope.outer and scope.outer.find(name):
            name = self._fresh(name)  # In SSA form, a region cannot shadow an outer name.
        scope.tensors[tensor["name"]] = tensor, Value(name, type_)

    def _declare_variable(self, tensor: Record) -> None:
        """Declare a variable, unless an earlier block did. Each block repeats those that it uses."""
        name, type_ = _variable_name(tensor), type_of(tensor)
        if not isinstance(type_, TensorType) or type_.shape is None:
            raise malformed(f"the variable {quoted(name)} is not a tensor of known rank")
        if name not in self.variables:
            shape = tuple(UNKNOWN_SIZE if size is None else size for size in type_.shape)
            attributes: dict[str, Attribute] = {"name": name, "var_shape": shape, "type": type_.element}
            if has_data(tensor):
                attributes["initial_value"] = read_constant(tensor, self._buffer)
            own_name = {} if tensor["name"] == name else {TENSOR_NAME: tensor["name"]}  # for desc.json
            self.variables[name] = Operation("tosa.variable", (), (), attributes, annotations=own_name)

    def _operator(self, stored: Record, regions: tuple[Region, ...], scope: _Scope) -> None:
        if stored["op"] not in ATTRIBUTE_TABLES:
            raise malformed(f"{describe(stored)} has the code {stored['op']}, which is none of TOSA's")
        if stored["op"] == "VARIABLE" or self._read_variable_copy(stored, scope):
            return
        name = f"tosa.{stored['op'].lower()}"
        operands = self._uses(stored["inputs"], scope, stored)
        results, writes = self._definitions(stored["outputs"], scope, stored)
        attributes = attributes_of(name, stored, operands + results, self._buffer)
        if stored["op"] in ("CONST", "CONST_SHAPE") and results:
            attributes["values"] = read_constant(_find(stored["outputs"][0], scope, stored)[0], self._buffer)
        operation = Operation(name, operands, results, attributes, regions, location=self._location(stored))
        scope.operations += [operation, *writes]

    def _location(self, stored: Record) -> str | None:
        return location_of(stored, self.marked_rules)

    def _read_variable_copy(self, stored: Record, scope: _Scope) -> bool:
        """If the operator only copies to or from a variable, add that one access and return True."""
        if stored["op"] not in _COPIES or len(stored["inputs"]) != 1 or len(stored["outputs"]) != 1:
            return False
        source, target = (_find(stored[key][0], scope, stored) for key in ("inputs", "outputs"))
        if target[0].get("variable"):
            (value,) = self._uses(stored["inputs"], scope, stored)
            scope.operations.append(_write(target[0], value, self._location(stored)))
        elif source[0].get("variable"):
            scope.operations.append(_read(source[0], target[1], self._location(stored)))
        else:
            return False
        return True

    def _uses(self, names: Iterable[str], scope: _Scope, user: Record | None) -> tuple[Value, ...]:
        values = []
        for name in names:
            tensor, value = _find(name, scope, user)
            if tensor.get("variable"):
                value = value._replace(name=self._fresh(name))
                scope.operations.append(_read(tensor, value))
            values.append(value)
        return tuple(values)

    def _definitions(
        self, names: Iterable[str], scope: _Scope, user: Record | None
    ) -> tuple[tuple[Value, ...], list[Operation]]:
        """Return the values that `names` define, and a write for each of them that is a variable."""
        values, writes = [], []
        for name in names:
            tensor, value = _find(name, scope, user)
            if tensor.get("variable"):
                value = value._replace(name=self._fresh(name))
                writes.append(_write(tensor, value))
            values.append(value)
        return tuple(values), writes

    def _fresh(self, name: str) -> str:
        while True:
            self._fresh_name_count += 1
            if (fresh := f"{name[:200]}.{self._fresh_name_count}") not in self._tensor_names:
                return fresh


def _blocks_by_name(regions: Sequence[Record]) -> dict[str, Record]:
    """Return each graph's block by the graph's name.

    A region's first block takes the region's name. Early files keep all their graphs in one region, so any
    further block keeps its own name.
    """
    blocks = {}
    for region in regions:
        for index, block in enumerate(region["blocks"]):
            name = block["name"] if index else region["name"]
            if name in blocks:
                raise malformed(f"two graphs are named {quoted(name)}")
            blocks[name] = block
    if not blocks:
        raise malformed("the file holds no graph")
    return blocks


def _tensors(block: Record) -> list[Record]:
    return [*block["tensors"], *block["shapes"]]


def _graphs_of(stored: Record) -> list[str]:
    if stored["op"] not in ("COND_IF", "WHILE_LOOP"):
        return []
    fields = attribute_fields(stored)
    return [fields[argument.name] for argument in operator(f"tosa.{stored['op'].lower()}").attributes]


def _find(name: str, scope: _Scope, user: Record | None) -> tuple[Record, Value]:
    if found := scope.find(name):
        return found
    subject = describe(user) if user else f"the graph {quoted(scope.graph)}"
    raise malformed(f"{subject} names the tensor {quoted(name)}, which is not declared")


def _ports(names: Sequence[str], values: Sequence[Value]) -> tuple[Port, ...]:
    return tuple(Port(value.type, {TENSOR_NAME: name}) for name, value in zip(names, values, strict=True))


def _variable_name(tensor: Record) -> str:
    return str(tensor["variable_name"] or tensor["name"])


def _read(variable: Record, value: Value, location: str | None = None) -> Operation:
    return Operation(
        "tosa.variable_read", (), (value,), {"name": _variable_name(variable)}, location=location
    )


def _write(variable: Record, value: Value, location: str | None = None) -> Operation:
    return Operation(
        "tosa.variable_write", (value,), (), {"name": _variable_name(variable)}, location=location
    )
