"""Describes the inputs of a function, and which of them have to be made up."""

from collections.abc import Mapping

from tosa_mx.formats import BlockFormat, NumberFormat
from tosa_mx.interpreter.random_inputs.draws import Shape
from tosa_mx.interpreter.random_inputs.uses import Dimension, Uses
from tosa_mx.ir import Function, Model, OpaqueType, input_names, stored_type
from tosa_mx.numerics import Tensor
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError

Sizes = Mapping[Dimension, int]


class Inputs:
    """Holds what every search needs to know about the inputs of one function."""

    def __init__(self, model: Model, function: Function, given: Mapping[int, Tensor]) -> None:
        self.model, self.function, self.given = model, function, given
        self.names = [names[0] for names in input_names(function)]
        self.types = [stored_type(port.type) for port in function.inputs]
        self.uses = Uses(function)
        self.elements = {at: self._element(at) for at in range(len(self.types)) if at not in given}
        self.dimensions = [each for index in self.elements for each in self.open_dimensions(index)]

    def open_dimensions(self, index: int) -> list[Dimension]:
        """Return the dimensions of an input that are declared as `?`."""
        return [(index, axis) for axis, size in enumerate(self.types[index].shape or ()) if size is None]

    def shape(self, index: int, sizes: Sizes) -> Shape:
        """Return the shape of an input under these sizes, rounded up to whole blocks."""
        element, declared = self.elements[index], self.types[index].shape or ()
        shape = [sizes[index, axis] if size is None else size for axis, size in enumerate(declared)]
        if isinstance(element, BlockFormat):
            shape[-1] = element.padded(shape[-1])
        return tuple(shape)

    def _element(self, index: int) -> NumberFormat | BlockFormat:
        element = self.types[index].element
        if isinstance(element, OpaqueType):
            raise UsageError(f"cannot make up numbers for {quoted(self.names[index])}, a {element}")
        return element
