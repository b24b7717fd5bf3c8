"""A case as MLIR text, with its tensors in npz files."""

from pathlib import Path

from tosa_mx.designs import CastKind, Conversion, Shape
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.numerics import Tensor
from tosa_mx.tensor_files import (
    Wanted,
    read_npz,
    write_npz,
)
from tosa_mx.text import write_text
from tosa_mx.vectors.suite.cases import Case, Vectors
from tosa_mx.vectors.suite.dot_cases import DotForm, DotVectors
from tosa_mx.vectors.suite.layout import Layout, Role, case_model, named_ports, side_of
from tosa_mx.vectors.suite.models import nvvm_text
from tosa_mx.vectors.suite.refusals import RefusalCase


class NpzLayout(Layout):
    name = "npz"
    dot_files = frozenset({"model.mlir", "inputs.npz", "expected.npz"})

    def holds(self, case: Case) -> bool:
        return True

    def files(self, conversion: Conversion | None, shape: Shape, constant: bool) -> set[str]:
        vectors = () if conversion is None else (f"{self.operand_role(constant)}.npz", "expected.npz")
        return {"model.mlir", "inputs.npz", *vectors}

    def path(self, folder: Path, role: Role) -> Path:
        return folder / f"{role}.npz"

    def read(self, folder: Path, role: Role, conversion: Conversion, shape: Shape) -> Tensor:
        ports = conversion.ports(side_of(role), shape).items()
        wanted = [Wanted((name, f"arr_{index}"), type_) for index, (name, type_) in enumerate(ports)]
        return conversion.join(side_of(role), read_npz(self.path(folder, role), wanted))

    def write(self, folder: Path, role: Role, conversion: Conversion, tensor: Tensor) -> None:
        write_npz(self.path(folder, role), named_ports(conversion, role, tensor))

    def write_vectors(self, folder: Path, case: Vectors, operand: Tensor, expected: Tensor) -> None:
        super().write_vectors(folder, case, operand, expected)
        if case.stimulus.constant:
            write_npz(self.path(folder, "inputs"), {})
        is_nvvm = case.conversion.kind is CastKind.NVVM
        text = nvvm_text(case.conversion) if is_nvvm else write_text(case_model(case, operand))
        _write_model(folder, case, text)

    def write_refusal(self, folder: Path, case: RefusalCase) -> None:
        write_npz(self.path(folder, "inputs"), case.inputs)
        _write_model(folder, case, write_text(case.graph.model(case.target)))

    def write_dot(self, folder: Path, case: DotVectors, operands: DotOperands) -> None:
        graph = case.form(operands).graph
        write_npz(folder / "inputs.npz", dict(zip(graph.inputs, operands, strict=True)))
        _write_model(folder, case, write_text(graph.model(case.target)))

    def read_dot(self, folder: Path, form: DotForm) -> DotOperands:
        wanted = [Wanted((name,), type_) for name, type_ in form.graph.inputs.items()]
        return DotOperands(*read_npz(folder / "inputs.npz", wanted))


def _write_model(folder: Path, case: Case, text: str) -> None:
    (folder / "model.mlir").write_bytes(f"// {case.name}: {case.purpose}\n{text}".encode())
