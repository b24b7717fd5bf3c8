"""Builds the model of a case, which has a single operation."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import CastKind, Conversion, Shape
from tosa_mx.formats import BlockFormat
from tosa_mx.ir import (
    TARGET_ENVIRONMENT,
    Attributes,
    Function,
    Model,
    OpaqueType,
    Operation,
    Port,
    Region,
    TargetEnvironment,
    TensorType,
    Value,
)
from tosa_mx.numerics import Tensor, constant_of
from tosa_mx.spec import Target
from tosa_mx.support.diagnostics import Source


class Graph(NamedTuple):
    """One operation, with its operands and results under the names that they have in files."""

    operator: str
    attributes: Attributes
    inputs: Mapping[str, TensorType]
    outputs: Mapping[str, TensorType]
    zero_points: Sequence[Tensor] = ()  # constant operands that follow the inputs

    def model(self, target: Target | None = None, constants: Sequence[Tensor] = ()) -> Model:
        """Return the model. If `constants` are given, they are the operands, and it has no input."""
        operands = tuple(Value(name, type_) for name, type_ in self.inputs.items())
        results = tuple(Value(name, type_) for name, type_ in self.outputs.items())
        if constants:
            operands = tuple(Value(f"constant{index}", value.type) for index, value in enumerate(operands))
        zeros = tuple(Value(f"zero_point{index}", each.type) for index, each in enumerate(self.zero_points))
        defined = zip(operands + zeros if constants else zeros, (*constants, *self.zero_points), strict=True)
        operations = [
            *(
                Operation("tosa.const", (), (value,), {"values": constant_of(each)})
                for value, each in defined
            ),
            Operation(self.operator, operands + zeros, results, self.attributes),
            Operation("func.return", results, ()),
        ]
        arguments = () if constants else operands
        inputs, outputs = (tuple(Port(value.type) for value in values) for values in (arguments, results))
        main = Function("main", inputs, outputs, Region(arguments, tuple(operations)))
        annotations = {} if target is None else {TARGET_ENVIRONMENT: _environment(target)}
        return Model(Source("<generated>"), (main,), annotations=annotations)

    def zero_inputs(self) -> Sequence[Tensor]:
        return [_zeros(type_) for type_ in self.inputs.values()]


def cast_graph(conversion: Conversion, shape: Shape) -> Graph:
    ports = conversion.ports("operand", shape), conversion.ports("result", shape)
    if conversion.deprecated:
        direction = "to" if conversion.kind is CastKind.ENCODE else "from"
        attributes = {"block_size": f"BLOCK_SIZE_{conversion.block.size}"}
        return Graph(f"tosa.cast_{direction}_block_scaled", attributes, *ports)
    return Graph("tosa.cast", {"input_unsigned": conversion.unsigned}, *ports)


def nvvm_text(conversion: Conversion) -> str:
    """Return the model of an NVVM conversion. It takes scalars, so it converts one `a` and one `b`."""
    bits, word = conversion.result.bits, f"i{2 * conversion.lane_bits('result')}"
    modes = ["relu = true"] if conversion.relu else []
    if bits == 8:  # the narrower types have no other mode
        modes += ["rnd = #nvvm.fp_rnd_mode<rn>", "sat = #nvvm.sat_mode<satfinite>"]
    attributes = f" {{{', '.join(modes)}}}" if modes else ""
    return (
        f"llvm.func @main(%a: f32, %b: f32) -> {word} {{\n"
        f"  %out0 = nvvm.convert.f32x2.to.f{bits}x2 %a, %b{attributes} : {word} ({conversion.result})\n"
        f"  llvm.return %out0 : {word}\n}}\n"
    )


def _environment(target: Target) -> TargetEnvironment:
    assert target.spec_version is not None and target.level is not None
    return TargetEnvironment(
        target.spec_version, target.level, target.profiles or (), target.extensions or ()
    )


def _zeros(type_: TensorType) -> Tensor:
    shape, element = type_.static_shape, type_.element
    assert shape is not None and not isinstance(element, OpaqueType)
    if not isinstance(element, BlockFormat):
        return Tensor(element, np.zeros(shape, element.storage))
    scales = np.zeros((*shape[:-1], *(size // element.size for size in shape[-1:])), np.uint8)
    return Tensor(element, np.zeros(shape, np.uint8), scales)
