"""The interface of a layout, which is a way to store one case in files."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from tosa_mx.designs import Side
from tosa_mx.numerics import Tensor
from tosa_mx.vectors.suite.cases import Case
from tosa_mx.vectors.suite.forms import Form

# The role of a tensor in a case. "outputs" are what the unit gave. "constants" repeat the operands that
# are inside the model, so that `verify` need not read models.
Role = Literal["inputs", "constants", "expected", "outputs"]


class Layout(ABC):
    name: str
    results_file: str  # the name of the file in which a unit leaves its result

    @abstractmethod
    def holds(self, case: Case) -> bool:
        """Return whether this layout can store the case."""

    @abstractmethod
    def file_names(self, form: Form | None) -> set[str]:
        """Return the name of every file that is written for a case. The form is None for a refusal."""

    @abstractmethod
    def read(self, folder: Path, role: Role, form: Form) -> Sequence[Tensor]:
        """Read a case's operands or its results, according to the role."""

    @abstractmethod
    def write(self, folder: Path, role: Role, form: Form, tensors: Sequence[Tensor]) -> None:
        """Write a case's operands or its results, according to the role."""

    @abstractmethod
    def write_description(self, folder: Path, case: Case, form: Form, operands: Sequence[Tensor]) -> None:
        """Write what a bench needs besides the tensors, such as the model."""


def operand_role(form: Form) -> Role:
    return "constants" if form.constant else "inputs"


def side_of(role: Role) -> Side:
    return "operand" if role in ("inputs", "constants") else "result"
