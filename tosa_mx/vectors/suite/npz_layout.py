"""Stores a case as MLIR text, with its tensors in npz files."""

from collections.abc import Sequence
from pathlib import Path

from tosa_mx.numerics import Tensor
from tosa_mx.tensor_files import Wanted, read_npz, write_npz
from tosa_mx.text import write_text
from tosa_mx.vectors.suite.cases import Case
from tosa_mx.vectors.suite.forms import CastForm, Form
from tosa_mx.vectors.suite.layout import Layout, Role, operand_role, side_of
from tosa_mx.vectors.suite.models import nvvm_text


class NpzLayout(Layout):
    name = "npz"
    results_file = "outputs.npz"

    def holds(self, case: Case) -> bool:
        return True

    def file_names(self, form: Form | None) -> set[str]:
        tensors = (f"{operand_role(form)}.npz", "expected.npz") if form else ()
        model = ["model.mlir"] if form is None or form.has_model else []
        return {*model, "inputs.npz", *tensors}

    def read(self, folder: Path, role: Role, form: Form) -> Sequence[Tensor]:
        ports = form.ports(side_of(role)).items()
        wanted = [Wanted((name, f"arr_{index}"), type_) for index, (name, type_) in enumerate(ports)]
        return form.from_ports(side_of(role), read_npz(folder / f"{role}.npz", wanted))

    def write(self, folder: Path, role: Role, form: Form, tensors: Sequence[Tensor]) -> None:
        write_npz(folder / f"{role}.npz", form.to_ports(side_of(role), tensors))

    def write_description(self, folder: Path, case: Case, form: Form, operands: Sequence[Tensor]) -> None:
        if not form.has_model:
            return
        if form.constant:  # an empty file lets one command run every case
            write_npz(folder / "inputs.npz", {})
        if isinstance(form, CastForm) and case.target is None:
            text = nvvm_text(form.conversion)
        else:
            text = write_text(form.model(case.target, operands))
        (folder / "model.mlir").write_bytes(f"// {case.name}: {case.purpose}\n{text}".encode())
