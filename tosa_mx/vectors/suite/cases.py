"""The cases of each conversion, and the list of every case."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tosa_mx.checker import overridden
from tosa_mx.designs import CastKind, Conversion, Design, accumulators_of, choices_of, conversions
from tosa_mx.designs.accumulator import DotOperands, DotProduct, expected
from tosa_mx.designs.converter import convert
from tosa_mx.numerics import Tensor
from tosa_mx.spec import Target
from tosa_mx.vectors.dot_stimulus import DotStimulus, dot_stimuli
from tosa_mx.vectors.stimulus import Stimulus, stimuli
from tosa_mx.vectors.suite.forms import CastForm, DotForm, ValidForm, is_in_tosa
from tosa_mx.vectors.suite.refusals import RefusalCase, refusals
from tosa_mx.vectors.suite.targets import allows, smallest_target


@dataclass(frozen=True)
class ValidCase:
    """A case that has operands and an expected result."""

    conversion: Conversion | DotProduct
    stimulus: Stimulus | DotStimulus
    design: Design
    version: str | None = None  # for the model to declare, in place of the lowest that runs it

    @cached_property
    def name(self) -> str:
        return f"{self.conversion.name}-{self.stimulus.name}"

    @property
    def purpose(self) -> str:
        return self.stimulus.purpose

    def tensors(self, seed: int) -> tuple[Sequence[Tensor], Tensor]:
        """Return the operands and the expected result."""
        operands: Sequence[Tensor]
        if isinstance(self.stimulus, DotStimulus):
            assert isinstance(self.conversion, DotProduct)
            rows = self.stimulus.operands(self.conversion, seed)
            operands = rows.cut(self.conversion.length).filled().tensors()
        else:
            assert isinstance(self.conversion, Conversion)
            operands = [self.stimulus.operand(self.conversion, seed)]
        return operands, result_of(self.design, self.conversion, operands)

    def form(self, operands: Sequence[Tensor], result: Tensor) -> ValidForm:
        if isinstance(self.conversion, Conversion):
            return CastForm(self.conversion, result.shape, self._is_constant)
        assert isinstance(self.stimulus, DotStimulus)
        a, b = operands[:2]
        length = self.conversion.length or a.shape[-1]
        return DotForm(self.conversion, result.shape, length, self.stimulus.test_set, a.shape[0] > b.shape[0])

    @property
    def is_tosa(self) -> bool:
        """Whether a TOSA model can express the case."""
        if isinstance(self.conversion, DotProduct):
            return is_in_tosa(self.conversion)
        return self.conversion.kind is not CastKind.NVVM

    @property
    def target(self) -> Target | None:
        """The smallest target that runs the case's model, if that is a TOSA model."""
        if not self.is_tosa:
            return None
        smallest = smallest_target(self.conversion, self._is_constant)
        return overridden(smallest, Target(spec_version=self.version))

    def suits(self, target: Target) -> bool:
        """Return whether an implementation of the target must run the case."""
        return not self.is_tosa or allows(target, self.conversion, self._is_constant)

    @property
    def _is_constant(self) -> bool:
        return isinstance(self.stimulus, Stimulus) and self.stimulus.constant


Case = ValidCase | RefusalCase


def result_of(design: Design, conversion: Conversion | DotProduct, operands: Sequence[Tensor]) -> Tensor:
    """Return the result that the design gives for these operands."""
    if isinstance(conversion, DotProduct):
        rows = DotOperands(*operands).cut(conversion.length)
        return expected(accumulators_of(design).of(conversion), conversion, rows)
    return convert(choices_of(design, conversion), conversion, *operands)


def cases_of(conversion: Conversion | DotProduct, design: Design) -> list[ValidCase]:
    """Return the cases of one conversion, including those that the design's own choices need."""
    if isinstance(conversion, DotProduct):
        tables = accumulators_of(design)
        dots = dot_stimuli(conversion, tables.of(conversion), tables.is_open(conversion))
        return [ValidCase(conversion, each, design) for each in dots]
    choices = choices_of(design, conversion)
    return [ValidCase(conversion, each, design) for each in stimuli(conversion, choices)]


@lru_cache(maxsize=4)
def all_cases(design: Design, products: tuple[DotProduct, ...]) -> tuple[Case, ...]:
    """Return every case. `products` are the dot products, with the ports that the unit has."""
    casts = [case for cast in conversions().values() for case in cases_of(cast, design)]
    dots = [case for product in products for case in cases_of(product, design)]
    return (*casts, *refusals(), *dots)
