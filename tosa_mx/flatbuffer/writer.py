"""Writes a model as a `.tosa` flatbuffer. The same model always gives the same bytes.

i4, fp4 and fp6 are packed, and data beyond a flatbuffer's 2 GiB goes after its end. A value that is returned
under a second name is copied by an `identity`, so bare scales, fp4, fp6 and mxint8, which have no such
operator, are refused there.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tosa_mx.flatbuffer import schema
from tosa_mx.flatbuffer.record_writer import check_record, encode
from tosa_mx.flatbuffer.schema import Record
from tosa_mx.flatbuffer.tensors import to_stored
from tosa_mx.formats import INDEX, BlockFormat
from tosa_mx.ir import (
    BARE_MX_TYPES,
    SCALE_RULE,
    TARGET_ENVIRONMENT,
    TENSOR_NAME,
    Attribute,
    Constant,
    Element,
    FreshNames,
    Function,
    Model,
    Operation,
    Region,
    Scalar,
    ShapeType,
    TargetEnvironment,
    TensorType,
    Type,
    Value,
    all_operations,
    block_shape,
    carries_scale_rule,
    codes_in,
    element_of,
    locate,
    location_literal,
    marked_location,
    recorded_scale_rule,
    variable_type,
)
from tosa_mx.spec import Argument, operator
from tosa_mx.support.diagnostics import Diagnostic, clip, plural, quoted
from tosa_mx.support.errors import USE_TEXT, Problem, UnsupportedError, UsageError, cannot_convert
from tosa_mx.support.limits import MAX_TENSOR_BYTES

_MAIN = "main"
_CASES = {ours: theirs for theirs, ours in schema.RENAMED_CASES.items()}
_OPS = {f"tosa.{op.lower()}": op for op in schema.ATTRIBUTE_TABLES}
_FIRST_READER = (2026, 8, 0)  # the first tosa-tools that reads a file from a later one


def write_flatbuffer(model: Model) -> bytes:
    writer = _GraphWriter(recorded_scale_rule(model))
    try:
        writer.module(model)
    except Problem as problem:
        raise UnsupportedError([locate(problem, model.source, writer.current)]) from None
    return encode({"version": _version(model), "regions": writer.regions, **_compatibility(writer.regions)})


def omissions(model: Model) -> Iterator[Diagnostic]:
    """Yield a warning for each thing that `write_flatbuffer` leaves out. None of them affects a result."""
    (function,) = model.functions
    keys = {*model.annotations, *function.annotations} - {schema.VERSION_ANNOTATION}
    for port in (*function.inputs, *function.outputs):
        keys |= port.annotations.keys() - {TENSOR_NAME}
    operations = list(all_operations(model))
    for operation in operations:
        keys |= operation.annotations.keys() - ({TENSOR_NAME} if operation.name == "tosa.variable" else set())
    if any(map(carries_scale_rule, operations)):
        keys.discard(SCALE_RULE)
    lost = [f"the {plural('attribute', len(keys))} {', '.join(map(clip, sorted(keys)))}"] if keys else []
    declared = {str(each.attributes["name"]) for each in operations if each.name == "tosa.variable"}
    lost += [f"the unused variable @{clip(name)}" for name in sorted(declared - _used_variables(operations))]
    if model.name is not None:
        lost.append(f"the module's name @{clip(model.name)}")
    if function.name != _MAIN:
        lost.append(f"the function's name @{clip(function.name)}; its graph is {_MAIN!r}")
    for what in lost:
        message = f"a flatbuffer has no place for {what}"
        yield model.source.diagnostic(None, "omitted", message, severity="warning")


class _GraphWriter:
    """Builds the records of a model's graphs.

    Tensor names are made unique in the whole file, because Arm's model looks them up across graphs.
    """

    def __init__(self, scale_rule: str | None) -> None:
        self._scale_rule = scale_rule
        self.regions: list[Record] = []
        self.current: Operation | None = None
        self._graph_names = FreshNames()
        self._tensor_names = FreshNames()
        self._variables: dict[str, Record] = {}
        self._splat_bytes = 0

    def module(self, model: Model) -> None:
        if model.modules:
            message = "a flatbuffer holds no nested module"
            raise cannot_convert(message, f"move its function up, or {USE_TEXT}")
        if len(model.functions) != 1 or (body := model.functions[0].body) is None:
            remedy = f"keep one function that no other calls, or {USE_TEXT}"
            raise cannot_convert("a flatbuffer holds one function with a body", remedy)
        input_names, output_names = _port_names(model.functions[0], body)
        self._tensor_names = FreshNames([*input_names, *output_names])
        for operation in model.operations:
            self.current = operation
            if operation.name != "tosa.variable":
                raise cannot_convert("a flatbuffer holds only variables outside its function", USE_TEXT)
        for operation in all_operations(model):
            if operation.name == "tosa.variable":
                self.current = operation
                self._variable(operation)
        self.current = None
        self._main(body, input_names, output_names)

    def _main(self, body: Region, input_names: list[str], output_names: list[str]) -> None:
        """Write the main graph.

        A tensor has only one name, so a value that is returned under a second name is copied with IDENTITY.
        """
        names = {value.name: name for value, name in zip(body.arguments, input_names, strict=True)}
        values = dict(zip(input_names, body.arguments, strict=True))
        copies = []
        for value, name in zip(body.operations[-1].operands, output_names, strict=True):
            if names.setdefault(value.name, name) != name and name not in values:
                copies.append((value, name))
            if values.setdefault(name, value).name != value.name:
                raise cannot_convert(f"two tensors are named {quoted(name)}", f"change a {TENSOR_NAME}")
        block = self._graph(self._graph_names.fresh(_MAIN), body, names)
        for value, name in copies:
            if element_of(value) in BARE_MX_TYPES:
                message = f"%{clip(value.name)} must be copied to be the output {quoted(name)}"
                raise cannot_convert(f"{message}, and tosa.identity takes no {element_of(value)}", USE_TEXT)
            _declare(block, _tensor(name, value.type))
            block["operators"].append(_operator("IDENTITY", {}, [names[value.name]], [name], ""))
        block["outputs"] = output_names

    def _graph(self, graph: str, region: Region, reserved: dict[str, str]) -> Record:
        """Write a region as a graph, and return its block.

        `reserved` maps the names of values to the tensor names that are already chosen for them.
        """
        if not region.operations or region.operations[-1].name not in ("func.return", "tosa.yield"):
            raise cannot_convert("a graph in a flatbuffer must end by giving its results")
        block: Record = {"name": graph, "operators": [], "tensors": [], "shapes": []}
        # Arm's model rejects a graph that declares a variable that it does not use.
        used = _used_variables(region.operations)
        block["tensors"] += [dict(tensor) for name, tensor in self._variables.items() if name in used]
        self.regions.append({"name": graph, "blocks": [block]})
        names: dict[str, str] = {}

        def define(value: Value, constant: Attribute | None = None) -> str:
            name = reserved[value.name] if value.name in reserved else self._tensor_names.fresh(value.name)
            names[value.name] = name
            _declare(block, self._tensor_with_data(name, value.type, constant))
            return name

        block["inputs"] = list(map(define, region.arguments))
        for operation in region.operations:
            self.current = operation
            if missing := [value.name for value in operation.operands if value.name not in names]:
                message = f"%{clip(missing[0])} is not defined in this region, as a flatbuffer requires"
                raise cannot_convert(message, "pass it in as an operand")
            inputs = [names[value.name] for value in operation.operands]
            if operation is region.operations[-1]:
                block["outputs"] = inputs
            elif operation.name != "tosa.variable":
                op, fields = _op_of(operation), _attribute_fields(operation)
                outputs = [define(value, operation.attributes.get("values")) for value in operation.results]
                if op in ("VARIABLE_READ", "VARIABLE_WRITE"):
                    (inputs if op == "VARIABLE_READ" else outputs).append(self._variable_tensor(operation))
                    op = "IDENTITY"  # Arm's tools write this, and their model runs no other form.
                for argument, inner in zip(_regions_of(operation), operation.regions, strict=False):
                    fields[argument.name] = self._graph_names.fresh(argument.name)
                    self._graph(fields[argument.name], inner, {})
                block["operators"].append(_operator(op, fields, inputs, outputs, self._location(operation)))
        return block

    def _location(self, operation: Operation) -> str:
        if self._scale_rule and carries_scale_rule(operation):
            return marked_location(operation.location, self._scale_rule)
        return _location_text(operation.location)

    def _variable(self, operation: Operation) -> None:
        name, value = str(operation.attributes.get("name")), operation.attributes.get("initial_value")
        if name in self._variables:
            raise cannot_convert(f"@{clip(name)} is declared twice")
        tensor_name = self._tensor_names.fresh(str(operation.annotations.get(TENSOR_NAME, name)))
        tensor = self._tensor_with_data(tensor_name, variable_type(operation.attributes), value)
        self._variables[name] = tensor | {"variable": True, "variable_name": name}

    def _variable_tensor(self, operation: Operation) -> str:
        name = str(operation.attributes.get("name"))
        if name not in self._variables:
            raise cannot_convert("its variable is not declared")
        return str(self._variables[name]["name"])

    def _tensor_with_data(self, name: str, type_: Type, constant: Attribute | None) -> Record:
        if constant is None or type_ == ShapeType(0):  # Older MLIR gives an empty shape one unused element.
            return _tensor(name, type_)
        if not isinstance(constant, Constant) or not _matches_type(constant, type_):
            raise cannot_convert(f"a flatbuffer cannot hold data that is not of its tensor's type, {type_}")
        tensor = _tensor(name, type_ if isinstance(type_, ShapeType) else constant.type)
        codes, count = codes_in(constant), constant.type.size or 0
        if len(codes) == constant.format.code_bytes:
            self._splat_bytes += len(codes) * count
            if self._splat_bytes > MAX_TENSOR_BYTES:
                raise UsageError(
                    f"a flatbuffer stores every element of a splat, here over the limit of "
                    f"{MAX_TENSOR_BYTES:,} bytes; {USE_TEXT}"
                )
            codes = bytes(codes) * count
        return tensor | {"data": to_stored(codes, constant.format), "scale_data": constant.scales}


def _port_names(function: Function, body: Region) -> tuple[list[str], list[str]]:
    """Return the names of the input and output tensors. They are the keys that `run` uses for its arrays."""
    inputs = [
        port.tensor_name or value.name for port, value in zip(function.inputs, body.arguments, strict=True)
    ]
    outputs = [port.tensor_name or f"out{index}" for index, port in enumerate(function.outputs)]
    if len(set(inputs)) < len(inputs):
        raise cannot_convert("two inputs have the same name", f"change a {TENSOR_NAME}")
    if not body.operations or len(body.operations[-1].operands) != len(outputs):
        raise cannot_convert("the function does not return what its signature says")
    return inputs, outputs


def _used_variables(operations: Iterable[Operation]) -> set[str]:
    accesses = (each for each in operations if each.name in ("tosa.variable_read", "tosa.variable_write"))
    return {str(access.attributes.get("name")) for access in accesses}


def _matches_type(constant: Constant, type_: Type) -> bool:
    if isinstance(type_, ShapeType):
        return constant.type.element is INDEX and constant.type.size == type_.length
    return (
        isinstance(type_, TensorType)
        and type_.element == constant.type.element
        and type_.static_shape in (None, constant.type.shape)
    )


def _declare(block: Record, tensor: Record) -> None:
    block["shapes" if "rank" in tensor else "tensors"].append(tensor)


def _tensor(name: str, type_: Type) -> Record:
    if isinstance(type_, ShapeType):
        return check_record("TosaShape", {"name": name, "rank": type_.length})
    if not isinstance(type_, TensorType):
        raise cannot_convert(f"a flatbuffer has no type for {clip(str(type_))}", USE_TEXT)
    shape = tuple(schema.UNKNOWN_SIZE if size is None else size for size in type_.shape or ())
    tensor = {"name": name, "shape": shape, "is_unranked": type_.shape is None}
    element = type_.element
    if isinstance(element, BlockFormat):
        tensor |= {"scale_type": _dtype(element.scale), "block_shape": block_shape(element)}
        element = element.value
    return check_record("TosaTensor", tensor | {"type": _dtype(element)})


def _dtype(element: object) -> str:
    if not isinstance(element, Element) or element not in schema.DTYPE_OF_FORMAT:
        raise cannot_convert(f"a flatbuffer has no type for {clip(str(element))}", USE_TEXT)
    return schema.DTYPE_OF_FORMAT[element]


def _op_of(operation: Operation) -> str:
    if operation.name not in _OPS:
        raise cannot_convert("a flatbuffer holds only the operators of the TOSA specification", USE_TEXT)
    if len(operation.regions) != len(_regions_of(operation)):
        raise cannot_convert(
            f"it has {len(operation.regions)} regions, and must have {len(_regions_of(operation))}"
        )
    return _OPS[operation.name]


def _regions_of(operation: Operation) -> list[Argument]:
    return [argument for argument in operator(operation.name).attributes if argument.kind == "region"]


def _attribute_fields(operation: Operation) -> Record:
    table = schema.ATTRIBUTE_TABLES[_OPS[operation.name]]
    types = {field.name: field.type for field in schema.fields(table)}
    fields: Record = {}
    for argument in operator(operation.name).attributes:
        if argument.name not in types or argument.kind == "region":
            continue
        match argument.kind, operation.attributes.get(argument.name):
            case "enum", str() as case:
                fields[argument.name] = _CASES.get(case, case)
            case "type", element if element is not None:
                fields[argument.name] = _dtype(element)
            case "string", str() as text:
                is_bytes = types[argument.name] == "[ubyte]"
                fields[argument.name] = text.encode(errors="surrogateescape") if is_bytes else text
            case "scalar", Scalar(format, code) if next(map(element_of, operation.operands), None) is format:
                fields[argument.name] = code.to_bytes(schema.ALIGNMENT, "little")
            case ("int" | "bool", int() as value) | ("ints", tuple() as value):
                fields[argument.name] = value
            case _:
                raise cannot_convert(
                    f"its {argument.name} is missing, or of a type that a flatbuffer cannot hold"
                )
    return check_record(table, fields)


def _operator(op: str, fields: Record, inputs: list[str], outputs: list[str], location: str) -> Record:
    return {
        "op": op,
        "attribute_type": schema.UNIONS["Attribute"].index(schema.ATTRIBUTE_TABLES[op]) + 1,
        "attribute": fields,
        "inputs": inputs,
        "outputs": outputs,
        "location": {"text": location},
    }


def _location_text(place: str | None) -> str:
    """Return a location as the text to store.

    This is MLIR's syntax, which Arm's tools read. A location that would need escapes in that syntax, such as
    an exporter's JSON, is stored unchanged.
    """
    if place is None:
        return ""
    spelled = location_literal(place)
    return place if "\\" in spelled else spelled


def _version(model: Model) -> Record:
    """Return the version to record: 1.0 if the model states that, or else 1.1 draft, as Arm's tools do."""
    target = model.annotations.get(TARGET_ENVIRONMENT)
    read_as = model.annotations.get(schema.VERSION_ANNOTATION)
    stated = target.spec_version if isinstance(target, TargetEnvironment) else read_as
    is_draft = not (isinstance(stated, str) and stated.startswith("1.0"))
    return {"_major": 1, "_minor": int(is_draft), "_patch": 0, "_draft": is_draft}


def _compatibility(regions: list[Record]) -> Record:
    """Return the fields that tell Arm's tools which of their releases can read the file."""
    blocks = [region["blocks"][0] for region in regions]
    operators = [stored for block in blocks for stored in block["operators"]]
    features = 0
    if any("block_shape" in tensor for block in blocks for tensor in block["tensors"]):
        features |= schema.feature_bit("MXFP")
    casts_unsigned = any(each["op"] == "CAST" and each["attribute"]["input_unsigned"] for each in operators)
    if casts_unsigned:
        features |= schema.feature_bit("CAST_INPUT_UNSIGNED")
    is_recent = casts_unsigned or any(stored["op"] == "ARGMIN" for stored in operators)
    parts = ("_major", "_minor", "_micro")
    oldest = dict(zip(parts, schema.RELEASE if is_recent else _FIRST_READER, strict=True))
    return {
        "software_version": dict(zip(parts, schema.RELEASE, strict=True)),
        "compatibility": {"min_reader_version": oldest, "features": features},
    }
