"""The pass that removes the MX types, and the deprecated operators, from a model.

It leaves operators on plain types that may still need TOSA 1.1, such as MATMUL_T, for a later pass.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from tosa_mx.formats import F32, I8, MX, BlockFormat, FloatFormat, NumberFormat
from tosa_mx.ir import (
    SCALE_SUFFIX,
    TENSOR_NAME,
    Constant,
    FreshNames,
    Function,
    Operation,
    Port,
    Region,
    Value,
    element_of,
    input_names,
    output_names,
    stored_type,
)
from tosa_mx.lowering.casts import (
    decode_codes,
    dequantise,
    encode_fp8,
    quantise,
    round_for_cast,
    store_scales,
)
from tosa_mx.lowering.emitter import Emitter, Pass, cannot_lower, shape_of
from tosa_mx.lowering.forms import FP8, Forms, from_constant, from_stored, has_mx_type, moved
from tosa_mx.lowering.operators import PRODUCTS
from tosa_mx.port_marks import marks_for, stored_types
from tosa_mx.rewrites import RegionBuilder
from tosa_mx.support.diagnostics import Source, clip

_MOVES = {
    *("concat", "gather", "identity", "reshape", "resize", "reverse", "row_gather", "scatter", "slice"),
    *("tile", "transpose"),
}
# These pass values into or out of a function or a region.
_BOUNDARIES = ("func.call", "func.return", "tosa.cond_if", "tosa.while_loop", "tosa.yield")
# This operation exists only inside the pass. It defines an MX argument from the arguments that replace it.
_ARGUMENT = "func.func"


class Blocks(Pass):
    def __init__(self, source: Source, scale_rule: str) -> None:
        super().__init__(source)
        self._scale_rule = scale_rule
        self._forms_in: Callable[[RegionBuilder], dict[str, Forms]] = cache(lambda _: {})
        self._offset: int | None = None  # of the function that is being lowered

    def function(self, function: Function) -> Function:
        self._offset = function.offset
        names = [names[0] for names in input_names(function)] if function.body else []
        return replace(
            super().function(function),
            inputs=_stored_ports(function.inputs, names),
            outputs=_stored_ports(function.outputs, output_names(function)),
        )

    def region(
        self,
        region: Region,
        names: FreshNames,
        substitutes: dict[str, Value],
        depth: int,
        outer: RegionBuilder | None = None,
    ) -> Region:
        stored = {each: _stored_values(each, names) for each in region.arguments}
        prologue = [
            Operation(_ARGUMENT, stored[each], (each,), offset=self._offset)
            for each in filter(has_mx_type, region.arguments)
        ]
        arguments = tuple(value for values in stored.values() for value in values)
        region = Region(arguments, (*prologue, *region.operations))
        return super().region(region, names, substitutes, depth, outer)

    def lower(self, operation: Operation, emitter: Emitter) -> bool:
        name = operation.name.removeprefix("tosa.")
        values = (*operation.operands, *operation.results)
        is_mx = any(map(has_mx_type, values))
        if operation.name == _ARGUMENT:
            self._argument(operation, emitter)
        elif operation.name in _BOUNDARIES and is_mx:
            self._boundary(operation, emitter)
        elif name == "const" and (is_mx or element_of(values[0]) in FP8):
            return self._constant(operation, emitter)
        elif name in _MOVES and (is_mx or self._is_decoded_fp8(operation, emitter)):
            data = (each for each in operation.operands if element_of(each) == element_of(values[-1]))
            sources = {each: self._forms(each, emitter) for each in data}
            self._record(values[-1], moved(emitter, operation, sources), emitter)
        elif name in ("reshape_block_scaled", "row_gather_block_scaled"):
            self._move_planes(operation, emitter)
        elif name == "cast_to_block_scaled" or (name == "cast" and has_mx_type(values[-1])):
            self._cast_to_blocks(operation, emitter)
        elif name == "cast_from_block_scaled" or (name == "cast" and is_mx):
            self._cast_from_blocks(operation, emitter)
        elif name == "compose_block_scaled":
            self._compose(operation, emitter)
        elif name == "decompose_block_scaled":
            self._decompose(operation, emitter)
        elif name in ("matmul_t_block_scaled", "conv2d_block_scaled"):
            self._deprecated_product(operation, emitter)
        elif (name in PRODUCTS or name == "dim") and is_mx:
            operands = (
                self._decoded(emitter, each) if has_mx_type(each) else each for each in operation.operands
            )
            emitter.keep(replace(operation, operands=tuple(operands)))
        elif is_mx:
            value = next(filter(has_mx_type, values))
            raise cannot_lower(f"nothing in TOSA 1.0 is known to do the same on {clip(str(value.type))}")
        else:
            return False
        return True

    def _record(self, value: Value, forms: Forms, emitter: Emitter) -> None:
        self._forms_in(emitter.builder)[value.name] = forms

    def _forms(self, value: Value, emitter: Emitter) -> Forms:
        """Return the forms of an MX tensor, or of a plain tensor that is used as one."""
        return self._forms_in(emitter.builder).get(value.name) or Forms(emitter.cast(value, F32), (value,))

    def _decoded(self, emitter: Emitter, data: Value, scales: Value | None = None) -> Value:
        """Return the f32 values of a block-scaled tensor, or of a deprecated pair of data and scales."""
        numbers = self._forms(data, emitter).numbers
        if scales is None:
            return numbers
        return dequantise(emitter, numbers, self._forms(scales, emitter).numbers, _block_of(data).size)

    def _is_decoded_fp8(self, move: Operation, emitter: Emitter) -> bool:
        """Return whether an operator only moves fp8 codes whose numbers are known, so needs no fp8 type."""
        is_static = all(stored_type(each.type).static_shape for each in move.results)
        only_moves = move.name != "tosa.resize"
        return is_static and only_moves and move.operands[0].name in self._forms_in(emitter.builder)

    def _constant(self, operation: Operation, emitter: Emitter) -> bool:
        (result,), constant = operation.results, operation.attributes["values"]
        assert isinstance(constant, Constant)
        if has_mx_type(result) or not constant.unavailable:
            self._record(result, from_constant(emitter, result, constant), emitter)
        return has_mx_type(result)

    def _argument(self, operation: Operation, emitter: Emitter) -> None:
        (argument,), stored = operation.results, operation.operands
        if emitter.builder.outer is None:
            stored = tuple(_marked(stored, argument, emitter))
        self._record(argument, from_stored(emitter, argument, stored), emitter)

    def _boundary(self, operation: Operation, emitter: Emitter) -> None:
        operands: list[Value] = []
        for operand in operation.operands:
            stored = self._forms(operand, emitter).stored if has_mx_type(operand) else (operand,)
            is_port = operation.name == "func.return" and has_mx_type(operand)
            operands += _marked(stored, operand, emitter) if is_port else stored
        results = {each: _stored_values(each, emitter.builder.names) for each in operation.results}
        flat = tuple(value for values in results.values() for value in values)
        emitter.keep(replace(operation, operands=tuple(operands), results=flat))
        for result in filter(has_mx_type, results):
            self._record(result, from_stored(emitter, result, results[result]), emitter)

    def _move_planes(self, operation: Operation, emitter: Emitter) -> None:
        """Lower a deprecated operator that moves data, and perhaps its scales, as one move for each."""
        name = operation.name.removeprefix("tosa.").removesuffix("_block_scaled")
        count = len(operation.results)
        for plane, result in zip(operation.operands, operation.results, strict=False):
            rest = [emitter.shape(shape_of(result))] if name == "reshape" else operation.operands[count:]
            move = replace(emitter.operation(name, [plane, *rest]), results=(result,))
            if not self.lower(move, emitter):
                emitter.keep(move)

    def _cast_to_blocks(self, operation: Operation, emitter: Emitter) -> None:
        data, *deprecated_scales = operation.results
        block = _block_of(data)
        elements, codes, scale_bytes = quantise(emitter, operation.operands[0], block, self._scale_rule)
        codes, scales = emitter.cast(codes, I8), store_scales(emitter, scale_bytes)
        if deprecated_scales:
            self._record_pair(operation, Forms(elements, (codes,)), Forms(scale_bytes, (scales,)), emitter)
        else:
            numbers = dequantise(emitter, elements, scale_bytes, block.size)
            self._record(data, Forms(numbers, (codes, scales)), emitter)

    def _record_pair(self, operation: Operation, data: Forms, scales: Forms, emitter: Emitter) -> None:
        """Record the results of an operator that gives data and scales apart. fp8 data keeps its type."""
        data_result, scales_result = operation.results
        if not has_mx_type(data_result):
            emitter.keep_if_used(replace(emitter.operation("cast", [data.numbers]), results=(data_result,)))
            data = Forms(data.numbers, (data_result,))
        self._record(data_result, data, emitter)
        self._record(scales_result, scales, emitter)

    def _compose(self, operation: Operation, emitter: Emitter) -> None:
        data, scales = (self._forms(each, emitter) for each in operation.operands)
        (codes,) = data.stored
        if isinstance(format := element_of(codes), FloatFormat):
            codes = encode_fp8(emitter, data.numbers, format)
        numbers = self._decoded(emitter, *operation.operands)
        self._record(operation.results[0], Forms(numbers, (codes, *scales.stored)), emitter)

    def _decompose(self, operation: Operation, emitter: Emitter) -> None:
        (joined,) = operation.operands
        block, (codes, scales) = _block_of(joined), self._forms(joined, emitter).stored
        data = Forms(decode_codes(emitter, codes, block.value), (codes,))
        scale_bytes = decode_codes(emitter, scales, block.scale)
        self._record_pair(operation, data, Forms(scale_bytes, (scales,)), emitter)

    def _cast_from_blocks(self, operation: Operation, emitter: Emitter) -> None:
        (result,), numbers = operation.results, self._decoded(emitter, *operation.operands)
        if isinstance(format := element_of(result), FloatFormat) and format in FP8:
            numbers = round_for_cast(emitter, numbers, format)
        emitter.define(result, numbers)

    def _deprecated_product(self, operation: Operation, emitter: Emitter) -> None:
        factors = [self._decoded(emitter, *operation.operands[first : first + 2]) for first in (0, 2)]
        zero_points = [emitter.number(0, 1)] * 2
        if operation.name == "tosa.matmul_t_block_scaled":
            product = emitter.operation("matmul_t", [*factors, *zero_points])
        else:
            bias, *shapes = operation.operands[4:]
            roles = zip(("pad", "stride", "dilation"), shapes, strict=True)
            window = {role: emitter.integers_in(shape, role) for role, shape in roles}
            product = emitter.operation("conv2d", [*factors, bias, *zero_points], acc_type=F32, **window)
        emitter.keep(replace(product, results=operation.results))


def _block_of(data: Value) -> BlockFormat:
    """Return the block format of a block-scaled tensor, or of the data of a deprecated pair."""
    element = element_of(data)
    assert isinstance(element, BlockFormat | NumberFormat)
    return element if isinstance(element, BlockFormat) else MX[element]


def _stored_values(value: Value, names: FreshNames) -> tuple[Value, ...]:
    """Return the values that replace an argument or a result. The codes keep its name."""
    if not has_mx_type(value):
        return (value,)
    codes, *scales = stored_types(stored_type(value.type))
    scales_name = value.name.replace("#", "_") + SCALE_SUFFIX
    return Value(value.name, codes), *(Value(names.fresh(scales_name), each) for each in scales)


def _stored_ports(ports: Sequence[Port], names: Sequence[str]) -> tuple[Port, ...]:
    """Return the ports that replace these. If any is an MX tensor, each states the name that it had."""
    lowered: list[Port] = []
    needs_names = bool(names) and any(map(has_mx_type, ports))
    for position, port in enumerate(ports):
        types = stored_types(stored_type(port.type)) if has_mx_type(port) else (port.type,)
        for type_, suffix in zip(types, ("", SCALE_SUFFIX), strict=False):
            name = {TENSOR_NAME: names[position] + suffix} if needs_names else {}
            lowered.append(Port(type_, {**port.annotations, **name}))
    return tuple(lowered)


def _marked(stored: Iterable[Value], original: Value, emitter: Emitter) -> Iterator[Value]:
    """Pass the stored form of a function's input or output through the operations that mark its type."""
    element = element_of(original)
    assert isinstance(element, BlockFormat | NumberFormat)
    for value, mark in zip(stored, marks_for(element), strict=True):
        marked = emitter.add_copy(replace(emitter.operation("identity", [value]), location=mark), value.type)
        emitter.builder.expendable.remove(emitter.builder.writers[marked.name])
        yield marked
