"""The form of a case: the names and types of its operands and results, without their data.

The layouts and the Python bench know a case only through its form, so they treat casts and dot
products alike. A new kind of case needs only a new form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tosa_mx.designs import LANE_COUNT, Conversion, Shape, Side
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.formats import F32, MX, BlockFormat, NumberFormat
from tosa_mx.ir import Model, TensorType
from tosa_mx.numerics import Tensor
from tosa_mx.precision import DotLimits, dot_limits
from tosa_mx.spec import Target
from tosa_mx.vectors.suite.models import Graph, cast_graph


class WordFormat(NamedTuple):
    """How a tensor is cut into the words of a hex file."""

    shape: Shape
    element: NumberFormat | BlockFormat
    lanes: int  # the number of elements in a word
    lane_bits: int  # the room that each of them takes

    @property
    def bits(self) -> int:
        scale_bits = self.element.scale.bits if isinstance(self.element, BlockFormat) else 0
        return self.lanes * self.lane_bits + scale_bits

    @property
    def is_packed(self) -> bool:
        return self.lanes > 1 and self.lane_bits < 8


class Form:
    """An operation and its ports. A port is an operand or a result, under the name that it has in files."""

    constant = False  # whether the operands are constants in the model

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @property
    def graph(self) -> Graph:
        return self._graph

    def ports(self, side: Side) -> Mapping[str, TensorType]:
        return self.graph.inputs if side == "operand" else self.graph.outputs

    def to_ports(self, side: Side, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        """Return the tensor at each port, given the case's operands or its results."""
        return dict(zip(self.ports(side), tensors, strict=True))

    def from_ports(self, side: Side, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return the case's operands or its results, given the tensor at each port."""
        return tensors

    def model(self, target: Target | None, operands: Sequence[Tensor]) -> Model:
        constants = self.to_ports("operand", operands) if self.constant else {}
        return self.graph.model(target, list(constants.values()))

    def for_function(self) -> "Form":
        """Return the form whose ports are the arguments and the result of a Python function."""
        return self

    def word_formats(self, side: Side) -> dict[str, WordFormat]:
        """Return the words of each operand or result, under the name of its hex file."""
        formats = {}
        for name, type_ in self.ports(side).items():
            shape, element = type_.static_shape, type_.element
            assert shape is not None and isinstance(element, NumberFormat | BlockFormat)
            if isinstance(element, BlockFormat):
                formats[name] = WordFormat(shape, element, element.size, element.value.bits)
            else:
                formats[name] = WordFormat(shape, element, 1, element.bits)
        return formats

    def bench_sizes(self) -> dict[str, int]:
        """Return the sizes that an RTL bench needs besides the words, under their descriptions."""
        return {}


@dataclass(frozen=True)
class CastForm(Form):
    """A cast has one operand and one result, but the deprecated casts and NVVM spread them over ports."""

    conversion: Conversion
    shape: Shape
    constant: bool = False

    @property
    def graph(self) -> Graph:
        return cast_graph(self.conversion, self.shape)

    def to_ports(self, side: Side, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        return super().to_ports(side, self.conversion.split(side, *tensors))

    def from_ports(self, side: Side, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        return [self.conversion.join(side, tensors)]

    def for_function(self) -> Form:
        # A function keeps values and scales together, even for a deprecated cast.
        return replace(self, conversion=replace(self.conversion, deprecated=False))

    def word_formats(self, side: Side) -> dict[str, WordFormat]:
        cast = self.conversion
        return {"inputs": WordFormat(self.shape, cast.element(side), cast.lanes, cast.lane_bits(side))}

    def manifest_fields(self) -> dict[str, object]:
        return {"conversion": self.conversion.name, "shape": self.shape, "constant": self.constant}


@dataclass(frozen=True)
class DotForm(Form):
    conversion: DotProduct
    shape: Shape  # of the result: the batch, the rows of arg0, and the rows of arg1
    length: int  # the number of elements in a row
    test_set: int | None = None  # its number in the specification

    @property
    def graph(self) -> Graph:
        product, (batch, height, width) = self.conversion, self.shape
        inputs = {
            "arg0": TensorType((batch, height, self.length), MX[product.a]),
            "arg1": TensorType((batch, width, self.length), MX[product.b]),
        }
        outputs = {"out0": TensorType(self.shape, product.result)}
        zero_point = Tensor(F32, np.zeros(1, np.float32))
        return Graph("tosa.matmul_t", {}, inputs, outputs, (zero_point, zero_point))

    @property
    def limits(self) -> DotLimits:
        """The limits that the specification puts on the errors."""
        product = self.conversion
        return dot_limits([MX[product.a], MX[product.b]], product.result, self.length)

    def bench_sizes(self) -> dict[str, int]:
        _, height, width = self.shape
        return {"rows of arg0": height, "rows of arg1": width, "blocks in a row": self.length // LANE_COUNT}

    def manifest_fields(self) -> dict[str, object]:
        name = self.conversion.name
        return {"dot_product": name, "shape": self.shape, "length": self.length, "test_set": self.test_set}


ValidForm = CastForm | DotForm
