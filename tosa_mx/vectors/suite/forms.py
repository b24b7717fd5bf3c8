"""The form of a case: the names and types of its operands and results, without their data.

The layouts and the Python bench know a case only through its form, so they treat casts and dot
products alike. A new kind of case needs only a new form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from tosa_mx.checker import check
from tosa_mx.designs import LANE_COUNT, Conversion, Shape, Side, block_count
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.formats import F32, BlockFormat, NumberFormat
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

    @property
    def has_model(self) -> bool:
        """Whether a model can express the case."""
        return True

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
    broadcasts: bool = False  # whether one arg1 serves the whole of a batch above 1

    @property
    def graph(self) -> Graph:
        product, (batch, height, width) = self.conversion, self.shape
        a, b = product.elements
        stored = block_count(self.length) * LANE_COUNT if product.has_scales else self.length
        inputs = {
            "arg0": TensorType((batch, height, stored), a),
            "arg1": TensorType((self._batch_of_arg1, width, stored), b),
        }
        result = TensorType(self.shape, product.result)
        inputs |= {"arg2": result} if product.has_addend else {}
        formats = (F32, F32) if product.has_scales else (product.a, product.b)
        zero_points = [Tensor(format, np.zeros(1, format.storage)) for format in formats]
        return Graph("tosa.matmul_t", {}, inputs, {"out0": result}, zero_points)

    @property
    def has_model(self) -> bool:
        return is_in_tosa(self.conversion)

    @property
    def limits(self) -> DotLimits:
        """The limits that the specification puts on the errors. An addend counts as a bias does."""
        product = self.conversion
        return dot_limits(product.elements, product.result, self.length, has_bias=product.has_addend)

    def bench_sizes(self) -> dict[str, int]:
        batch, height, width = self.shape
        sizes = {"rows of arg0": height, "rows of arg1": width}
        if self.conversion.has_scales:
            sizes["blocks in a row"] = block_count(self.length)
        else:
            sizes["elements in a row"] = self.length
        if self.conversion.has_batch:
            sizes |= {"batch of arg0": batch, "batch of arg1": self._batch_of_arg1}
        return sizes

    def manifest_fields(self) -> dict[str, object]:
        product = self.conversion
        flags = {
            "fixed_length": product.length is not None,
            "addend": product.has_addend,
            "batch": product.has_batch,
            "broadcast": self.broadcasts,
        }
        sizes = {"shape": self.shape, "length": self.length, "test_set": self.test_set}
        return {"dot_product": product.name, **sizes, **{key: True for key in flags if flags[key]}}

    @property
    def _batch_of_arg1(self) -> int:
        return 1 if self.broadcasts else self.shape[0]


@cache
def is_in_tosa(product: DotProduct) -> bool:
    """Return whether MATMUL_T computes the dot product. An ADD after it would round a second time."""
    if product.has_addend or (product.has_scales and (product.length or 0) % LANE_COUNT):
        return False
    return product.is_basic or check(DotForm(product, (1, 1, 1), LANE_COUNT).graph.model()).ok


ValidForm = CastForm | DotForm
