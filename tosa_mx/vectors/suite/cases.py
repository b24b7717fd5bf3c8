"""The cases of the conversions, and the list of every case."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from tosa_mx.checker import overridden
from tosa_mx.designs import CastKind, Conversion, Design, choices_of, conversions
from tosa_mx.designs.converter import TOSA, Choices, convert
from tosa_mx.numerics import Tensor
from tosa_mx.spec import Target
from tosa_mx.vectors.stimulus import Stimulus, stimuli
from tosa_mx.vectors.suite.dot_cases import DotVectors, dot_cases
from tosa_mx.vectors.suite.refusals import RefusalCase, refusals
from tosa_mx.vectors.suite.targets import allows, smallest_target


@dataclass(frozen=True)
class Vectors:
    """A case with an operand and an expected result."""

    conversion: Conversion
    stimulus: Stimulus
    choices: Choices = TOSA
    version: str | None = None  # for the model to declare, in place of the lowest that runs it

    @cached_property
    def name(self) -> str:
        return f"{self.conversion.name}-{self.stimulus.name}"

    @property
    def purpose(self) -> str:
        return self.stimulus.purpose

    def tensors(self, seed: int) -> tuple[Tensor, Tensor]:
        """The operand, and the expected result."""
        operand = self.stimulus.operand(self.conversion, seed)
        return operand, convert(self.choices, self.conversion, operand)

    @property
    def target(self) -> Target | None:
        """The smallest that runs it."""
        if self.conversion.kind is CastKind.NVVM:
            return None
        smallest = smallest_target(self.conversion, self.stimulus.constant)
        return overridden(smallest, Target(spec_version=self.version))

    def suits(self, target: Target) -> bool:
        is_nvvm = self.conversion.kind is CastKind.NVVM
        return is_nvvm or allows(target, self.conversion, self.stimulus.constant)


Case = Vectors | DotVectors | RefusalCase


def cases_of(conversion: Conversion, design: Design) -> list[Vectors]:
    choices = choices_of(design, conversion)
    return [Vectors(conversion, stimulus, choices) for stimulus in stimuli(conversion, choices)]


@lru_cache(maxsize=4)
def all_cases(design: Design) -> tuple[Case, ...]:
    vectors = [case for conversion in conversions().values() for case in cases_of(conversion, design)]
    return (*vectors, *refusals(), *dot_cases(design))
