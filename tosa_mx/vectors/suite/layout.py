"""What a layout is: a way to keep one case in files."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal

from tosa_mx.designs import Conversion, Shape, Side
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.ir import Model
from tosa_mx.numerics import Tensor
from tosa_mx.vectors.suite.cases import Case, Vectors
from tosa_mx.vectors.suite.dot_cases import DotForm, DotVectors
from tosa_mx.vectors.suite.models import graph_of
from tosa_mx.vectors.suite.refusals import RefusalCase

# `constants` repeats an operand that is inside the model, so that `verify` need not read models.
Role = Literal["inputs", "constants", "expected", "outputs"]


class Layout(ABC):
    name: str
    dot_files: frozenset[str]  # the names of all that it writes for a dot product

    @abstractmethod
    def holds(self, case: Case) -> bool: ...

    @abstractmethod
    def files(self, conversion: Conversion | None, shape: Shape, constant: bool) -> set[str]:
        """The names of all that it writes for a case. A refusal has no conversion."""

    @abstractmethod
    def path(self, folder: Path, role: Role) -> Path:
        """The file of a role, or its first."""

    @abstractmethod
    def read(self, folder: Path, role: Role, conversion: Conversion, shape: Shape) -> Tensor: ...

    @abstractmethod
    def write(self, folder: Path, role: Role, conversion: Conversion, tensor: Tensor) -> None: ...

    @abstractmethod
    def read_dot(self, folder: Path, form: DotForm) -> DotOperands: ...

    @abstractmethod
    def write_dot(self, folder: Path, case: DotVectors, operands: DotOperands) -> None:
        """All but the result, which is stored as a cast's is."""

    def operand_role(self, constant: bool) -> Role:
        return "constants" if constant else "inputs"

    def write_vectors(self, folder: Path, case: Vectors, operand: Tensor, expected: Tensor) -> None:
        self.write(folder, self.operand_role(case.stimulus.constant), case.conversion, operand)
        self.write(folder, "expected", case.conversion, expected)

    def write_refusal(self, folder: Path, case: RefusalCase) -> None:
        raise AssertionError(f"the {self.name} layout holds no {case.name}")


def side_of(role: Role) -> Side:
    return "operand" if role in ("inputs", "constants") else "result"


def named_ports(conversion: Conversion, role: Role, tensor: Tensor) -> dict[str, Tensor]:
    side = side_of(role)
    return dict(zip(conversion.ports(side, tensor.shape), conversion.split(side, tensor), strict=True))


def case_model(case: Vectors, operand: Tensor) -> Model:
    constants = case.conversion.split("operand", operand) if case.stimulus.constant else ()
    return graph_of(case.conversion, operand.shape).model(case.target, constants)
