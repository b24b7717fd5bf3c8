"""The cases of the dot products."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tosa_mx.designs import Design, Shape, accumulators_of
from tosa_mx.designs.accumulator import Accumulator, DotOperands, DotProduct, dot_products, expected
from tosa_mx.numerics import Tensor
from tosa_mx.spec import Target
from tosa_mx.vectors.dot_stimulus import DotStimulus, dot_stimuli
from tosa_mx.vectors.suite.models import Graph, dot_graph_of
from tosa_mx.vectors.suite.targets import allows, smallest_target


class DotForm(NamedTuple):
    """What it takes to read and judge a case, apart from its data."""

    product: DotProduct
    height: int
    width: int
    length: int
    test_set: int | None = None  # its number in the specification

    @property
    def result_shape(self) -> Shape:
        return 1, self.height, self.width

    @property
    def graph(self) -> Graph:
        return dot_graph_of(self.product, self.height, self.width, self.length)


@dataclass(frozen=True)
class DotVectors:
    """A case with two operands, and their product as a design sums it."""

    product: DotProduct
    stimulus: DotStimulus
    accumulator: Accumulator

    @cached_property
    def name(self) -> str:
        return f"{self.product.name}-{self.stimulus.name}"

    @property
    def purpose(self) -> str:
        return self.stimulus.purpose

    def tensors(self, seed: int) -> tuple[DotOperands, Tensor]:
        """The operands, and the expected result."""
        operands = self.stimulus.operands(self.product, seed)
        return operands, expected(self.accumulator, self.product, operands)

    def form(self, operands: DotOperands) -> DotForm:
        _, height, width = operands.result_shape
        return DotForm(self.product, height, width, operands.length, self.stimulus.test_set)

    @property
    def target(self) -> Target:
        """The smallest that runs it."""
        return smallest_target(self.product)

    def suits(self, target: Target) -> bool:
        return allows(target, self.product)


def dot_cases_of(product: DotProduct, design: Design) -> list[DotVectors]:
    accumulator = accumulators_of(design).of(product)
    return [DotVectors(product, stimulus, accumulator) for stimulus in dot_stimuli(product)]


def dot_cases(design: Design) -> list[DotVectors]:
    return [case for product in dot_products().values() for case in dot_cases_of(product, design)]
